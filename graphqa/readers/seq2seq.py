"""A sequence-to-sequence reader, such as Flan-T5, its encoder and decoder called apart."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from inspect import signature
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from graphqa.errors import GraphQAError
from graphqa.readers.base import NO_ANSWER, Prompt, Reader, Reading
from graphqa.registry import register_reader
from graphqa.text.pretrained import load_pretrained, quiet_transformers, weights_fingerprint

Enrich = Callable[[Tensor], Tensor]

_CANDIDATES_AT_ONCE = 32
_PADDING = -100  # the label that transformers takes for none


@register_reader("seq2seq")
class Seq2SeqReader(Reader):
    """Frozen, but for LoRA adapters if they are added."""

    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        self.tokenizer, self.model = load_pretrained(
            settings.model, "AutoModelForSeq2SeqLM", "model"
        )
        self.channels: int = self.model.config.hidden_size
        # transformers is renaming it, model by model.
        renamed = "cache" in signature(self.model.forward).parameters
        self._cache_argument = "cache" if renamed else "past_key_values"

    @cached_property
    def fingerprint(self) -> str:  # type: ignore[override]
        return weights_fingerprint(self.model)

    def token_ends(self, text: str) -> list[int]:
        return [end for _, end in self._tokenize(text, add_special_tokens=False)["offset_mapping"]]

    def count_tokens(self, prompt: str) -> int:
        return len(self._tokenize(prompt)["input_ids"])

    @torch.no_grad()
    def read(self, prompts: Sequence[Prompt], enrich: Enrich | None = None) -> list[Reading]:
        with self._cast_once(), quiet_transformers():
            states, mask = self.encode(prompts, enrich)
            readings = {}
            for i, prompt in enumerate(prompts):
                if prompt.candidates:
                    scores = self.rank(states[i, mask[i]], prompt.candidates)
                    best = prompt.candidates[int(scores.argmax())]
                    readings[i] = Reading(best, scores.tolist(), float(scores.softmax(0).max()))
            if rest := [i for i in range(len(prompts)) if i not in readings]:
                written = self._write(states[rest], mask[rest])
                for i, (ids, probability, cut) in zip(rest, written, strict=True):
                    answer = self.restore(prompts[i].text, ids)
                    readings[i] = Reading(answer, probability=probability, cut=cut)
        return [readings[i] for i in range(len(prompts))]

    @torch.no_grad()
    def doubt(self, prompts: Sequence[Prompt]) -> list[float | None]:
        declining = [replace(prompt, text=prompt._declining_text) for prompt in prompts]
        return (-self.loss(declining, [NO_ANSWER] * len(prompts))).exp().tolist()

    def loss(
        self, prompts: Sequence[Prompt], answers: Sequence[str], enrich: Enrich | None = None
    ) -> Tensor:
        return -self.log_likelihoods(*self.encode(prompts, enrich), answers)

    def add_lora(self, rank: int) -> None:
        from peft import LoraConfig, inject_adapter_in_model

        try:
            inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank), self.model)
        except ValueError as error:
            raise GraphQAError(f"LoRA does not know this model ({error}).") from error

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # dropout would make step 0 differ from the pretrained model

    def embed(self, names: Sequence[str]) -> Tensor:
        """Each name's mean input embedding, scaled to unit variance."""
        table = self.model.get_input_embeddings().weight
        if not names:
            return table.new_zeros(0, table.size(1))
        ids = self._pad(self.tokenizer(list(names), add_special_tokens=False)["input_ids"])
        sums = (table[ids.clamp(min=0)] * (ids >= 0)[..., None]).sum(1)
        return nn.functional.layer_norm(sums, sums.shape[1:])

    def encode(
        self, prompts: Sequence[Prompt], enrich: Enrich | None = None
    ) -> tuple[Tensor, Tensor]:
        """The states `[batch, length, channels]` and their mask."""
        rows = [self._tokenize(prompt.text)["input_ids"] for prompt in prompts]
        # Alone, each prompt is large enough to keep a CPU busy, and none pays for padding.
        groups = [[ids] for ids in rows] if self.model.device.type == "cpu" else [rows]
        states: list[Tensor] = []
        for ids in map(self._pad, groups):
            mask = (ids >= 0).long()
            states += self.model.get_encoder()(ids.clamp(min=0), attention_mask=mask)[0]
        padded = pad_sequence(states, batch_first=True)
        return enrich(padded) if enrich else padded, self._pad(rows) >= 0

    def log_likelihoods(
        self, states: Tensor, mask: Tensor | None, answers: Sequence[str], cache: Any = None
    ) -> Tensor:
        """Of one answer for each row of `states`, its end token included."""
        labels = self._pad(self.tokenizer(text_target=list(answers))["input_ids"])
        logits = self.model(
            encoder_outputs=_wrapped(states),
            attention_mask=None if mask is None else mask.long(),
            decoder_input_ids=self.model.prepare_decoder_input_ids_from_labels(labels=labels),
            use_cache=cache is not None,
            **{self._cache_argument: cache},
        ).logits
        losses = nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), labels.flatten(), ignore_index=_PADDING, reduction="none"
        )
        return -losses.view_as(labels).sum(1)

    def rank(self, states: Tensor, candidates: Sequence[str]) -> Tensor:
        """The log-likelihood of each candidate after one prompt, `[length, channels]`.

        Projecting the prompt to cross-attention keys and values is most of a short answer's cost,
        so it is done once and shared.
        """
        from transformers import DynamicCache, EncoderDecoderCache

        first = EncoderDecoderCache(DynamicCache(), DynamicCache())
        self.log_likelihoods(states[None], None, [""], first)
        order = sorted(range(len(candidates)), key=lambda i: len(candidates[i]))
        scores = states.new_zeros(len(candidates), dtype=torch.float)
        for start in range(0, len(order), _CANDIDATES_AT_ONCE):
            part = order[start : start + _CANDIDATES_AT_ONCE]
            shared = DynamicCache(
                [(one.keys, one.values) for one in first.cross_attention_cache.layers]
            )
            for layer in shared.layers:
                layer.keys = layer.keys.expand(len(part), -1, -1, -1)
                layer.values = layer.values.expand(len(part), -1, -1, -1)
            scores[part] = self.log_likelihoods(
                states.expand(len(part), -1, -1),
                None,
                [candidates[i] for i in part],
                EncoderDecoderCache(DynamicCache(), shared),
            )
        return scores

    def restore(self, prompt: str, ids: list[int]) -> str:
        """The answer as the prompt spells it. A model's vocabulary may lack letters such as `ø`."""
        encoded = self._tokenize(prompt)
        known, offsets = encoded["input_ids"], encoded["offset_mapping"]
        for start in range(len(known) - len(ids) + 1 if ids else 0):
            if known[start : start + len(ids)] == ids:
                return prompt[offsets[start][0] : offsets[start + len(ids) - 1][1]].strip()
        decoded: str = self.tokenizer.decode(ids, skip_special_tokens=True).strip()
        letters = [letter for letter in decoded if letter.isascii() and letter.isalnum()]
        if decoded in prompt or len(letters) < 3:
            return decoded
        between = "[^A-Za-z0-9]{0,4}"
        found = re.search(rf"\b[^\W\x00-\x7f]?{between.join(letters)}[^\W\x00-\x7f]?\b", prompt)
        return found[0] if found else decoded

    def attention(
        self, prompt: Prompt, answer: str, enrich: Enrich | None = None
    ) -> list[tuple[int, int, float]]:
        """The span of each token of the prompt, and the most that the answer attends to it."""
        states, _ = self.encode([prompt], enrich)
        fused = self.model.config._attn_implementation
        self.model.set_attn_implementation("eager")  # the fused kernels keep no weights
        try:
            labels = self._pad(self.tokenizer(text_target=[answer])["input_ids"])
            output = self.model(
                encoder_outputs=_wrapped(states), labels=labels, output_attentions=True
            )
        finally:
            self.model.set_attn_implementation(fused)
        weights = output.cross_attentions[-1][0].mean(0).amax(0).tolist()
        spans = self._tokenize(prompt.text)["offset_mapping"]
        return [(start, end, weight) for (start, end), weight in zip(spans, weights, strict=True)]

    def _write(self, states: Tensor, mask: Tensor) -> Iterator[tuple[list[int], float, bool]]:
        """Each greedy answer's own tokens, its probability, and whether it was cut."""
        written = self.model.generate(
            encoder_outputs=_wrapped(states),
            attention_mask=mask.long(),
            max_new_tokens=self.settings.max_answer_tokens,
            min_length=0,
            do_sample=False,
            num_beams=1,
            return_dict_in_generate=True,
            output_scores=True,
        )
        marks = set(self.tokenizer.all_special_ids) - {self.tokenizer.unk_token_id}
        steps = torch.stack([step.log_softmax(1).amax(1) for step in written.scores], dim=1)
        end = self.tokenizer.eos_token_id
        for row, own in zip(written.sequences[:, 1:].tolist(), steps, strict=True):
            length = row.index(end) + 1 if end in row else len(row)
            ids = [id for id in row if id not in marks]
            yield ids, float(own[:length].sum().exp()), end not in row

    @contextmanager
    def _cast_once(self) -> Iterator[None]:
        """Autocast would cast frozen weights anew for each token, which costs more than it does."""
        device, table = self.model.device.type, self.model.get_input_embeddings().weight
        layers = self.model.modules() if torch.is_autocast_enabled(device) else ()
        weights = [layer.weight for layer in layers if isinstance(layer, nn.Linear)]
        exact = [(w, w.data) for w in weights if not (w.requires_grad or w is table)]
        try:
            for weight, data in exact:
                weight.data = data.to(torch.get_autocast_dtype(device))
            yield
        finally:
            for weight, data in exact:
                weight.data = data

    def _tokenize(self, text: str, **options: Any) -> Any:
        return self.tokenizer(text, return_offsets_mapping=True, verbose=False, **options)

    def _pad(self, rows: Sequence[list[int]]) -> Tensor:
        tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_value=_PADDING).to(self.model.device)


def _wrapped(states: Tensor) -> Any:
    from transformers.modeling_outputs import BaseModelOutput

    return BaseModelOutput(last_hidden_state=states)
