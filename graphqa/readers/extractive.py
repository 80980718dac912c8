"""A model that points at the answer's span, such as RoBERTa trained on SQuAD 2."""

from collections.abc import Sequence
from typing import Any

import torch

from graphqa.errors import GraphQAError
from graphqa.readers.base import Prompt, Reading
from graphqa.readers.local import LocalReader
from graphqa.registry import register_reader
from graphqa.text.pretrained import using_transformers

_SPARE_POSITIONS = 4  # for the marks between the question and the passages


@register_reader("extractive")
class ExtractiveReader(LocalReader):
    """It only copies, so it cannot say yes or no."""

    auto_class = "AutoModelForQuestionAnswering"

    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        if not self.tokenizer.is_fast:
            raise GraphQAError(
                f"The tokenizer of '{settings.model}' keeps no offsets, so a span cannot be "
                "copied. Name another with --set model=NAME."
            )
        self.longest_prompt = self.positions - _SPARE_POSITIONS

    def read(self, prompts: Sequence[Prompt]) -> list[Reading]:
        return [self._point(prompt)[0] for prompt in prompts]

    def doubt(self, prompts: Sequence[Prompt]) -> list[float | None]:
        return [self._point(prompt)[1] for prompt in prompts]

    @using_transformers()
    @torch.no_grad()
    def _point(self, prompt: Prompt) -> tuple[Reading, float]:
        """The best span, and the probability of the empty one at the first token against it."""
        context = " ".join(prompt.passages)
        inputs = self.tokenizer(
            prompt.question, context, return_offsets_mapping=True, return_tensors="pt"
        )
        offsets = inputs.pop("offset_mapping")[0].tolist()
        inside = [at for at, part in enumerate(inputs.sequence_ids()) if part == 1]
        if not inside:
            return Reading(""), 1.0
        output = self.model(**inputs.to(self.model.device))
        starts, ends = output.start_logits[0].float().cpu(), output.end_logits[0].float().cpu()
        places = torch.tensor(inside)
        lengths = places - places[:, None] + 1  # [first token, last token]
        fits = (lengths > 0) & (lengths <= self.settings.max_answer_tokens)
        scores = (starts[inside, None] + ends[inside]).masked_fill(~fits, -torch.inf)
        first, last = divmod(int(scores.argmax()), len(inside))
        answer = context[offsets[inside[first]][0] : offsets[inside[last]][1]].strip()
        reading = Reading(answer, probability=float(scores.flatten().softmax(0).max()))
        return reading, float((starts[0] + ends[0] - scores.max()).sigmoid())
