"""A decoder-only model, spoken to through its chat template."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from graphqa.errors import GraphQAError
from graphqa.readers.base import NO_ANSWER, Prompt, Reading, without_thoughts
from graphqa.readers.local import LocalReader
from graphqa.registry import register_reader
from graphqa.text.pretrained import using_transformers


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
        self._longest_answer = min(settings.max_answer_tokens, self.positions // 2)
        self.longest_prompt = self.positions - self._longest_answer
        self.tokenizer.split_special_tokens = False  # the template writes them as text
        added = self.tokenizer.added_tokens_decoder.values()
        self._marks = [t.content for t in added if t.special or t.content.startswith("<")]
        # Its makers' settings suit chatting: a penalty on repeats, say, would punish copying.
        given = self.model.generation_config
        self.model.generation_config = type(given)(
            eos_token_id=given.eos_token_id,
            pad_token_id=given.pad_token_id,
            max_new_tokens=self._longest_answer,
            return_dict_in_generate=True,
            output_scores=True,
        )

    def read(self, prompts: Sequence[Prompt]) -> list[Reading]:
        return [self._reply(prompt.text) for prompt in prompts]

    @using_transformers()
    def _reply(self, prompt: str) -> Reading:
        ids = self._row(self.prompt_ids(prompt))
        output = self.model.generate(ids, attention_mask=torch.ones_like(ids))
        written = output.sequences[0, ids.size(1) :].tolist()
        cut = written[-1] not in self.endings
        # Thoughts go first, since their marks may be among the special tokens.
        answer = without_thoughts(self.tokenizer.decode(written if cut else written[:-1]))
        if cut and not answer and "<think>" in self.tokenizer.decode(written):
            raise GraphQAError(
                f"'{self.settings.model}' spent all {len(written):,} tokens on thinking, and gave "
                "no answer. Raise --set max_answer_tokens=N."
            )
        for mark in self._marks:
            answer = answer.replace(mark, "")
        likelihood = torch.cat(output.scores).log_softmax(1).amax(1).sum()
        return Reading(answer.strip(), probability=float(likelihood.exp()), cut=cut)

    @using_transformers()
    @torch.no_grad()
    def doubt(self, prompts: Sequence[Prompt]) -> list[float | None]:
        rows = (self.prompt_ids(self.declining_text(prompt)) for prompt in prompts)
        replies = [self.token_ids(word, False) for word in (NO_ANSWER, NO_ANSWER.capitalize())]
        return [sum(self._probability(row, reply) for reply in replies) for row in rows]

    def _probability(self, prompt: list[int], reply: list[int]) -> float:
        logits = self.model(self._row(prompt + reply[:-1]), logits_to_keep=len(reply)).logits
        return float(logits[0].float().log_softmax(1)[range(len(reply)), reply].sum().exp())

    def prompt_ids(self, prompt: str) -> list[int]:
        for mark in self._marks:  # a document that quotes one must not end the turn
            prompt = prompt.replace(mark, f"{mark[0]} {mark[1:]}")
        chat = self.tokenizer.apply_chat_template(
            self.settings.message(prompt),
            add_generation_prompt=True,
            tokenize=False,
            enable_thinking=False,
        )
        if chat.rstrip().endswith("<think>"):  # it thinks whatever it is told, so it has thought
            chat += "\n</think>\n\n"
        return self.token_ids(chat, False)

    def _row(self, ids: list[int]) -> Tensor:
        return torch.tensor([ids], device=self.model.device)
