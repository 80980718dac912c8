"""The settings of graphqa's own readers. They share them, so that `auto` can be any of them."""

from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from graphqa.readers.base import ReaderSettings

Weights = Literal["auto", "fp32", "bf16", "int8"]

_SERVERS_DEFAULTS = {"max_tokens": 5000, "max_answer_tokens": 512}  # some 3,000 words in


class LanguageModelSettings(ReaderSettings):
    adjustable = ReaderSettings.adjustable | {
        "weights",
        "compare_apart",
        "steering",
        "instruction",
        "timeout",
        "retries",
        "concurrent_requests",
    }

    weights: Weights = "auto"
    """The precision that a local model reads in. auto is the fastest that the processor has."""
    compare_apart: bool = True
    """A sequence-to-sequence model reads apart the two things that a question compares."""
    steering: NonNegativeFloat = 0.0
    """The strength of the evidence graph's prior on such a model's decoder; 0 turns it off."""
    instruction: str = (
        "Reply with the answer alone: a name, a number, yes or no, or a few words. "
        "If a list or steps are asked for, give all of them."
    )
    """What a chat model or a server is told before the prompt."""
    timeout: PositiveFloat = 120
    """With --set endpoint=URL, the seconds to wait for that server."""
    retries: NonNegativeInt = 2
    """How often a request is repeated when the server is busy, fails or is too slow."""
    concurrent_requests: PositiveInt = 1
    """How many questions of a batch the server is sent at once."""
    # No manifest holds these two, because they are never dumped.
    endpoint: str = Field(default="", exclude=True)
    seal: Any = Field(default=None, exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _check_endpoint(cls, given: dict[str, Any]) -> dict[str, Any]:
        """An endpoint is taken only as a change to a recipe that is loaded already.

        Such a change inherits the seal, which no file can hold.
        """
        if not given.get("endpoint"):
            return given | {"seal": cls}
        if given.get("seal") is not cls:
            raise ValueError(
                "it names an endpoint, and only you can say where your documents are sent. "
                "Remove that line, and pass --set endpoint=URL if you trust the server"
            )
        address = urlsplit(str(given["endpoint"]))
        if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
            raise ValueError("the endpoint must be a URL such as http://localhost:11434/v1")
        if "model" not in given:
            raise ValueError("an endpoint also needs the name of its model: --set model=NAME")
        return _SERVERS_DEFAULTS | given

    def message(self, prompt: str, instruction: str | None = None) -> list[Any]:
        """A chat of one turn. Some models' templates refuse a system message."""
        told = self.instruction if instruction is None else instruction
        return [{"role": "user", "content": f"{told}\n\n{prompt}".lstrip()}]
