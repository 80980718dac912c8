"""What the readers share that run a model of the hub on this machine."""

import re
from functools import cached_property
from typing import Any, ClassVar, Self

from graphqa.errors import GraphQAError
from graphqa.readers.base import Prompt, Reader
from graphqa.readers.compact import load_compact
from graphqa.readers.settings import LanguageModelSettings
from graphqa.text.pretrained import using_transformers, weights_fingerprint

_WORD = re.compile(r"\s*\S+")
_NO_LIMIT = 1 << 30


class LocalReader(Reader):
    """A frozen model and its tokenizer."""

    settings_type = LanguageModelSettings
    auto_class: ClassVar[str]

    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        if settings.endpoint:
            raise GraphQAError("This kind of reader uses no endpoint. Pass --set reader=server.")
        self.tokenizer, self.model = load_compact(
            settings.model, self.auto_class, "model", settings.weights
        )
        # T5's positions are relative, so only its tokenizer names a length, which is no limit.
        config = self.model.config.get_text_config()
        self.positions = _NO_LIMIT
        for name in ("max_position_embeddings", "max_encoder_position_embeddings"):
            if positions := getattr(config, name, None):
                self.positions = min(positions, self.tokenizer.model_max_length)
        self.longest_prompt = self.positions

    @cached_property
    def fingerprint(self) -> str:  # type: ignore[override]
        return weights_fingerprint(self.model)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # dropout would make step 0 differ from the pretrained model

    def token_ends(self, text: str) -> list[int]:
        joining_space = [0] * (not self.tokenizer.is_fast)  # to ByT5 it is a token
        return joining_space + [end for _, end in self.token_spans(text)]

    def count_tokens(self, prompt: str) -> int:
        return len(self.prompt_ids(prompt))

    def prompt_ids(self, prompt: str) -> list[int]:
        return self.token_ids(prompt)

    @using_transformers()  # a call may change the settings of the tokenizer
    def token_ids(self, text: str, marks: bool = True) -> list[int]:
        return self.tokenizer(text, add_special_tokens=marks, verbose=False)["input_ids"]

    @using_transformers()
    def token_spans(self, text: str, marks: bool = False) -> list[tuple[int, int]]:
        """Where each token lies. The marks around a text have empty spans."""
        if self.tokenizer.is_fast:
            options = {"add_special_tokens": marks, "return_offsets_mapping": True}
            return self.tokenizer(text, verbose=False, **options)["offset_mapping"]
        # ByT5's and M2M100's keep no offsets, so a word's last token stands for all of it.
        spans = []
        for word in _WORD.finditer(text):
            spans += [(word.start(), word.start())] * (len(self.token_ids(word[0], False)) - 1)
            spans.append(word.span())
        before = (
            self.token_ids(text).index(self.token_ids(text, False)[0]) if marks and spans else 0
        )
        return [(0, 0)] * before + spans

    def declining_text(self, prompt: Prompt) -> str:
        """It is a little longer than the prompt, which may have filled the model's positions."""
        context = " ".join(prompt.passages)
        while context and (over := self.excess(prompt.declining_text(context))):
            context = context[: [0, *self.token_ends(context)[:-over]][-1]]
        return prompt.declining_text(context)

    @cached_property
    def endings(self) -> list[int]:
        endings = self.model.generation_config.eos_token_id
        return endings if isinstance(endings, list) else [endings]
