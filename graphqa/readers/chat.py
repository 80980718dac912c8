"""A decoder-only model, spoken to through its chat template."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from graphqa.errors import GraphQAError
from graphqa.readers.base import NO_ANSWER, Prompt, Reading, without_thoughts
from graphqa.readers.local import LocalReader
from graphqa.registry import register_reader


@register_reader("chat")
class ChatReader(LocalReader):
    auto_class = "AutoModelForCausalLM"

    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        if not self.tokenizer.chat_template:
            raise GraphQAError(
                f"'{settings.model}' has no chat template, so it would continue the text and not "
                "answer. Name its instruction-tuned version with --set model=NAME."
            )
        # The answer takes up positions too.
        self._longest_answer = min(settings.max_answer_tokens, self._positions // 2)
        self.longest_prompt = self._positions - self._longest_answer
        self._marks = [t.content for t in self.tokenizer.added_tokens_decoder.values() if t.special]

    @torch.no_grad()
    def read(self, prompts: Sequence[Prompt]) -> list[Reading]:
        readings = []
        for prompt in prompts:
            ids = self._row(self._prompt_ids(prompt.text))
            [(written, probability, cut)] = self._generate(
                self._longest_answer, input_ids=ids, attention_mask=torch.ones_like(ids)
            )
            answer = without_thoughts(self.tokenizer.decode(written, skip_special_tokens=True))
            readings.append(Reading(answer, probability=probability, cut=cut))
        return readings

    @torch.no_grad()
    def doubt(self, prompts: Sequence[Prompt]) -> list[float | None]:
        rows = (self._prompt_ids(self.declining_text(prompt)) for prompt in prompts)
        replies = [self._ids(word, False) for word in (NO_ANSWER, NO_ANSWER.capitalize())]
        return [sum(self._probability(row, reply) for reply in replies) for row in rows]

    def _probability(self, prompt: list[int], reply: list[int]) -> float:
        logits = self.model(self._row(prompt + reply[:-1]), logits_to_keep=len(reply)).logits
        return float(logits[0].float().log_softmax(1)[range(len(reply)), reply].sum().exp())

    def _prompt_ids(self, prompt: str) -> list[int]:
        for mark in self._marks:  # a document that quotes one must not end the turn
            prompt = prompt.replace(mark, f"{mark[0]} {mark[1:]}")
        chat = self.tokenizer.apply_chat_template(
            self.settings.message(prompt),
            add_generation_prompt=True,
            tokenize=False,
            enable_thinking=False,
        )
        return self._ids(chat, False)

    def _row(self, ids: list[int]) -> Tensor:
        return torch.tensor([ids], device=self.model.device)
