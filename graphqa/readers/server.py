"""Any server that speaks OpenAI's chat completions, such as Ollama, vLLM or llama.cpp."""

import logging
import os
import re
import socket
import ssl
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from graphqa.errors import GraphQAError
from graphqa.readers.base import NO_ANSWER, Prompt, Reader, Reading, without_thoughts
from graphqa.readers.settings import LanguageModelSettings
from graphqa.registry import register_reader

logger = logging.getLogger(__name__)

_KEY = "OPENAI_API_KEY"
_THINKING_TOKENS, _LEAST_CONTEXT = 4096, 2048
_TOO_LONG = re.compile(r"context|too long|too many tokens", re.IGNORECASE)
_CHECK_KEY = f"Put a key that it takes in the environment variable {_KEY}."
_CHECK_ADDRESS = "Check the model's name and the endpoint, which usually ends in /v1."
_ADVICE = {
    401: _CHECK_KEY,
    403: _CHECK_KEY,
    429: "Wait, raise --set retries=N, or lower --set concurrent_requests=N.",
}


@register_reader("server")
class ServerReader(Reader):
    """Tokens are counted roughly, since the server's tokenizer is not at hand."""

    settings_type = LanguageModelSettings

    def __init__(self, settings: Any) -> None:
        import openai

        super().__init__(settings)
        if not settings.endpoint:
            raise GraphQAError("Name the server that is to read: --set endpoint=URL.")
        self._key = os.environ.get(_KEY, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise GraphQAError(f"{_KEY} holds characters that no key has. Set it anew.")
        address = urlsplit(settings.endpoint)
        self._host = address.netloc.rpartition("@")[2]  # with no password
        # What the server's replies have shown that it needs. Ollama knows only the older name.
        self._limit_name, self._greedy, self._thinking_tokens = "max_tokens", True, 0
        direct: dict[str, Any] = {}
        if _is_this_machine(address.hostname):  # no proxy, but still the user's certificates
            direct = {"trust_env": False, "verify": ssl.create_default_context()}
        self._client = openai.OpenAI(
            base_url=settings.endpoint.rstrip("/").removesuffix("/chat/completions"),
            api_key=self._key or "none",
            timeout=settings.timeout,
            max_retries=settings.retries,
            # A redirect would take the documents to a server that the user never named.
            http_client=openai.DefaultHttpxClient(follow_redirects=False, **direct),
        )

    def read(self, prompts: Sequence[Prompt]) -> list[Reading]:
        return self.complete([prompt.text for prompt in prompts])

    def doubt(self, prompts: Sequence[Prompt]) -> list[float | None]:
        """Not every server tells its probabilities, so this is whether it declines: 1 or 0."""
        texts = [prompt.declining_text(" ".join(prompt.passages)) for prompt in prompts]
        return [float(NO_ANSWER in own.answer.lower()) for own in self.complete(texts)]

    def complete(self, prompts: Sequence[str], instruction: str | None = None) -> list[Reading]:
        """A reply to each, under this instruction or else that of the settings."""
        chats = [self.settings.message(prompt, instruction) for prompt in prompts]
        if self.settings.concurrent_requests == 1:  # and Ctrl-C waits for no thread
            return list(map(self._complete, chats))
        with ThreadPoolExecutor(self.settings.concurrent_requests) as threads:
            return list(threads.map(self._complete, chats))

    def _complete(self, messages: list[Any]) -> Reading:
        import openai

        settings = self.settings
        sent = limit_name, greedy, thinking = self._limit_name, self._greedy, self._thinking_tokens
        limit = settings.max_answer_tokens + thinking
        options: dict[str, Any] = {limit_name: limit} | ({"temperature": 0} if greedy else {})
        try:
            reply = self._client.chat.completions.create(
                model=settings.model, messages=messages, **options
            )
            choice = reply.choices[0]
            answer = without_thoughts(_text_of(choice.message.content))
            self._check_all_was_read(messages[0]["content"], reply.usage)
        except openai.APITimeoutError:
            cause = f"did not answer in {settings.timeout:g} s. Raise --set timeout=SECONDS."
        except openai.APIConnectionError as error:
            cause = f"cannot be reached ({error.__cause__}). Start it, or mend the endpoint."
        except openai.APIStatusError as error:
            cause = self._refusal(error.status_code, error.response.text)
            # OpenAI's reasoning models refuse both, one at a time.
            refused = error.response.text if error.status_code == 400 else ""
            if "max_completion_tokens" in refused:
                self._limit_name = "max_completion_tokens"
            if "temperature" in refused:
                self._greedy = False
        except (AttributeError, LookupError, TypeError, ValueError):  # the client checks no shape
            cause = f"sent a reply that holds no chat completion. {_CHECK_ADDRESS}"
        else:
            if choice.finish_reason == "content_filter" or choice.message.refusal:
                cause = "withheld its answer, by its content filter. Name another model."
            elif answer or choice.finish_reason != "length":
                return Reading(answer, cut=choice.finish_reason == "length")
            else:  # its thoughts may be in a field of their own, or hidden
                self._thinking_tokens = _THINKING_TOKENS
                cause = (
                    f"spent all {limit:,} tokens on thinking, and gave no answer. "
                    "Raise --set max_answer_tokens=N."
                )
        if sent != (self._limit_name, self._greedy, self._thinking_tokens):
            return self._complete(messages)
        raise GraphQAError(f"The server at {self._host} {cause}")

    def _check_all_was_read(self, message: str, usage: Any) -> None:
        """Ollama cuts a prompt to its context and still answers.

        A word is at least one token, and a context is usually a power of two.
        """
        read, words = getattr(usage, "prompt_tokens", None), len(message.split())
        if read and (read < words or (read >= _LEAST_CONTEXT and read.bit_count() == 1)):
            logger.warning(
                "The server at %s read only %d tokens of a prompt of %d words, so it cut the "
                "passages. Lower --set max_tokens=N, now %d, or widen its context.",
                *(self._host, read, words, self.max_tokens),
            )

    def _refusal(self, status: int, body: str) -> str:
        advice = _ADVICE.get(status, _CHECK_ADDRESS if status < 500 else "See its log.")
        if status == 413 or (status not in _ADVICE and _TOO_LONG.search(body)):
            advice = f"Lower --set max_tokens=N, now {self.max_tokens:,}, or widen its context."
        shown = " ".join((body.replace(self._key, "…") if self._key else body).split())
        return f"answered {status}: {shown[:300]!r}. {advice}"


def _text_of(content: Any) -> str:
    """Some servers send a list of parts, with the thoughts as one of them."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


def _is_this_machine(host: str) -> bool:
    """By its spelling alone, since behind a proxy a look-up may hang."""
    name = host.rstrip(".")
    if name.rpartition(".")[2] == "localhost" or name == socket.gethostname().lower():
        return True
    try:  # this also reads short forms, such as 127.1
        address = ip_address(socket.getaddrinfo(name, None, flags=socket.AI_NUMERICHOST)[0][4][0])
    except (OSError, ValueError):
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified
