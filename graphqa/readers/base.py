"""What every reader offers: it is given a question with its passages, and answers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Formatter
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveInt, field_validator
from torch import nn

from graphqa.example import Document
from graphqa.registry import Settings

NO_ANSWER = "unanswerable"

_DECLINING = (
    f'Read this and answer the question. If the question is unanswerable, say "{NO_ANSWER}".'
    "\n\n{context}\n\n{question}"
)
# Some chat templates open the block themselves, so the reply only closes it.
_THOUGHTS = re.compile(r"\A(?:.*?</think>|\s*<think>.*)", re.DOTALL)
_ROUGH_TOKEN = re.compile(r"[A-Za-z]{1,5}|\S")


class ReaderSettings(Settings):
    """The settings that every reader has."""

    adjustable = frozenset({"model", "prompt", "max_tokens", "max_answer_tokens"})

    model: str = "google/flan-t5-base"
    """A language model on the hub, a folder that holds one, or its name at an endpoint."""
    prompt: str = (
        "Answer the question from the text. Text: {context} Question: {question}{options} Answer:"
    )
    """What the model is given. {options} lists the candidates, if any."""
    max_tokens: int = Field(default=512, ge=64, le=131072)
    """The longest prompt."""
    max_answer_tokens: PositiveInt = 128
    """The longest answer that it writes."""

    @field_validator("model")
    @classmethod
    def _from_any_folder(cls, model: str) -> str:
        return str(Path(model).resolve()) if model and Path(model).is_dir() else model

    @field_validator("prompt")
    @classmethod
    def _has_both_places(cls, prompt: str) -> str:
        places = {name for _, name, _, _ in Formatter().parse(prompt)}
        if places - {None, "options"} != {"context", "question"}:
            raise ValueError("the prompt needs {context} and {question}, and may have {options}")
        return prompt


@dataclass(frozen=True)
class Prompt:
    """A question with as much of its passages as the reader has room for.

    Attributes:
        text: The `prompt` setting, filled in.
        passages: The text of each, in the order of their chain.
        candidates: The answers to choose from, if it is a choice.
        documents: Those that the passages come from, whole.
        bias: For each character of `text`, what to add to the logits of attention on it, before
            the setting `steering` scales that.
    """

    text: str
    question: str
    passages: tuple[str, ...]
    candidates: tuple[str, ...] = ()
    documents: tuple[Document, ...] = ()
    bias: np.ndarray | None = field(default=None, compare=False, repr=False)

    def declining_text(self, context: str) -> str:
        """The same question, with leave to say that the context does not answer it."""
        return _DECLINING.format(context=context, question=self.question)


@dataclass(frozen=True)
class Reading:
    """A reader's answer.

    Attributes:
        scores: The log-likelihood of each candidate, from a reader that ranks them.
        probability: That which the model gave to the whole answer, if it is known.
        cut: The answer was stopped at `max_answer_tokens`.
        compared: If the question compares two things, whether both facts were found.
    """

    answer: str
    scores: Sequence[float] | None = None
    probability: float | None = None
    cut: bool = False
    compared: bool | None = None


class Reader(nn.Module, ABC):
    """A language model that answers from passages.

    Args:
        settings: An instance of `settings_type`.

    Attributes:
        max_tokens: The longest prompt that it takes.
        fingerprint: Tells its weights from any others, so that a run can check them.
    """

    settings_type: ClassVar[type[ReaderSettings]] = ReaderSettings
    fingerprint: str = ""
    longest_prompt: int | None = None  # past which the model itself would fail

    def __init__(self, settings: Any) -> None:
        super().__init__()
        self.settings, self.max_tokens = settings, settings.max_tokens

    @abstractmethod
    def read(self, prompts: Sequence[Prompt]) -> list[Reading]:
        """An answer to each prompt."""

    def doubt(self, prompts: Sequence[Prompt]) -> list[float | None]:
        """The model's own probability that each prompt's passages hold no answer, if it has one."""
        return [None] * len(prompts)

    def token_ends(self, text: str) -> list[int]:
        """Where each of the text's tokens ends. The default errs towards too many."""
        return [token.end() for token in _ROUGH_TOKEN.finditer(text)]

    def count_tokens(self, prompt: str) -> int:
        """The length of a whole prompt, with any marks that the model puts around it."""
        return len(self.token_ends(prompt))

    def excess(self, prompt: str) -> int:
        """How many tokens the prompt has past the model's last position."""
        if self.longest_prompt is None:
            return 0
        return max(self.count_tokens(prompt) - self.longest_prompt, 0)


def without_thoughts(reply: str) -> str:
    """A reasoning model's reply, less what it says to itself first."""
    return _THOUGHTS.sub("", reply).strip()
