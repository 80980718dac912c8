"""Any server that speaks OpenAI's chat completions, such as Ollama, vLLM or llama.cpp."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

from graphqa.errors import GraphQAError
from graphqa.readers.base import NO_ANSWER, Prompt, Reader, Reading, without_thoughts
from graphqa.readers.settings import LanguageModelSettings
from graphqa.registry import register_reader

_KEY = "OPENAI_API_KEY"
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
        self._host = urlsplit(settings.endpoint).netloc.rpartition("@")[2]  # with no password
        self._client = openai.OpenAI(
            base_url=settings.endpoint.rstrip("/").removesuffix("/chat/completions"),
            api_key=self._key or "none",
            timeout=settings.timeout,
            max_retries=settings.retries,
            # A redirect would take the documents to a server that the user never named.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def read(self, prompts: Sequence[Prompt]) -> list[Reading]:
        return self._complete_all([prompt.text for prompt in prompts])

    def doubt(self, prompts: Sequence[Prompt]) -> list[float | None]:
        """Not every server tells its probabilities, so this is whether it declines: 1 or 0."""
        texts = [prompt.declining_text(" ".join(prompt.passages)) for prompt in prompts]
        return [float(NO_ANSWER in own.answer.lower()) for own in self._complete_all(texts)]

    def _complete_all(self, prompts: Sequence[str]) -> list[Reading]:
        if self.settings.concurrent_requests == 1:  # and Ctrl-C waits for no thread
            return list(map(self._complete, prompts))
        with ThreadPoolExecutor(self.settings.concurrent_requests) as threads:
            return list(threads.map(self._complete, prompts))

    def _complete(self, prompt: str) -> Reading:
        import openai

        settings = self.settings
        try:
            [choice, *_] = self._client.chat.completions.create(
                model=settings.model,
                messages=settings.message(prompt),
                max_tokens=settings.max_answer_tokens,
                temperature=0,
            ).choices
            answer = without_thoughts(choice.message.content or "")
        except openai.APITimeoutError:
            cause = f"did not answer in {settings.timeout:g} s. Raise --set timeout=SECONDS."
        except openai.APIConnectionError as error:
            cause = f"cannot be reached ({error.__cause__}). Start it, or mend the endpoint."
        except openai.APIStatusError as error:
            cause = self._refusal(error.status_code, error.response.text)
        except (AttributeError, TypeError, ValueError):  # the client checks no reply's shape
            cause = f"sent a reply that holds no chat completion. {_CHECK_ADDRESS}"
        else:
            return Reading(answer, cut=choice.finish_reason == "length")
        raise GraphQAError(f"The server at {self._host} {cause}")

    def _refusal(self, status: int, body: str) -> str:
        advice = _ADVICE.get(status, _CHECK_ADDRESS if status < 500 else "See its log.")
        if status == 413 or (status not in _ADVICE and _TOO_LONG.search(body)):
            advice = f"Lower --set max_tokens=N, now {self.max_tokens:,}, or widen its context."
        shown = " ".join((body.replace(self._key, "…") if self._key else body).split())
        return f"answered {status}: {shown[:300]!r}. {advice}"
