"""A sequence-to-sequence reader, such as Flan-T5, its encoder and decoder called apart."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from graphqa.errors import GraphQAError
from graphqa.nn.steering import steered
from graphqa.readers.base import NO_ANSWER, Prompt, Reading
from graphqa.readers.comparisons import compared
from graphqa.readers.local import LocalReader
from graphqa.registry import register_reader
from graphqa.text.pretrained import using_transformers

Enrich = Callable[[Tensor], Tensor]

_CANDIDATES_AT_ONCE = 32
_PADDING = -100  # the label that transformers takes for none


@register_reader("seq2seq")
class Seq2SeqReader(LocalReader):
    """Frozen, but for LoRA adapters if they are added."""

    auto_class = "AutoModelForSeq2SeqLM"

    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        self.channels: int = self.model.config.hidden_size
        # transformers is renaming it, model by model.
        renamed = "cache" in signature(self.model.forward).parameters
        self._cache_argument = "cache" if renamed else "past_key_values"

    @using_transformers()
    @torch.no_grad()
    def read(self, prompts: Sequence[Prompt], enrich: Enrich | None = None) -> list[Reading]:
        states, mask = self.encode(prompts, enrich)
        readings = {}
        for i, prompt in enumerate(prompts):
            if prompt.candidates:
                with steered(self.model, self._bias([prompt], int(mask[i].sum()))):
                    scores = self.rank(states[i, mask[i]], prompt.candidates)
                best = prompt.candidates[int(scores.argmax())]
                readings[i] = Reading(best, scores.tolist(), float(scores.softmax(0).max()))
        if rest := [i for i in range(len(prompts)) if i not in readings]:
            bias = self._bias([prompts[i] for i in rest], states.size(1))
            written = self._write(states[rest], mask[rest], bias)
            for i, (ids, probability, cut) in zip(rest, written, strict=True):
                answer = self.restore(prompts[i].text, ids)
                readings[i] = Reading(answer, probability=probability, cut=cut)
        if self.settings.compare_apart:
            readings = {i: compared(self, prompts[i], own) for i, own in readings.items()}
        return [readings[i] for i in range(len(prompts))]

    @torch.no_grad()
    def doubt(self, prompts: Sequence[Prompt]) -> list[float | None]:
        declining = [replace(prompt, text=self.declining_text(prompt)) for prompt in prompts]
        return (-self.loss(declining, [NO_ANSWER] * len(prompts))).exp().tolist()

    @using_transformers()
    def loss(
        self, prompts: Sequence[Prompt], answers: Sequence[str], enrich: Enrich | None = None
    ) -> Tensor:
        return -self.log_likelihoods(*self.encode(prompts, enrich), answers)

    def add_lora(self, rank: int) -> None:
        from peft import LoraConfig, inject_adapter_in_model

        self.model.float()  # the adapters take the type of their layers
        try:
            inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank), self.model)
        except ValueError as error:
            raise GraphQAError(f"LoRA does not know this model ({error}).") from error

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
        rows = [self.token_ids(prompt.text) for prompt in prompts]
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
        labels = self._labels(answers)
        logits = self._decode(states, mask, cache, labels=labels)  # each kind shifts them its way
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

        first = _empty_cache()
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
        known, offsets = self.token_ids(prompt), self.token_spans(prompt, marks=True)
        for start in range(len(known) - len(ids) + 1 if ids and self.tokenizer.is_fast else 0):
            if known[start : start + len(ids)] == ids:
                return prompt[offsets[start][0] : offsets[start + len(ids) - 1][1]].strip()
        decoded: str = self.tokenizer.decode(ids, skip_special_tokens=True).strip()
        letters = [letter for letter in decoded if letter.isascii() and letter.isalnum()]
        if decoded in prompt or len(letters) < 3:
            return decoded
        between = "[^A-Za-z0-9]{0,4}"
        found = re.search(rf"\b[^\W\x00-\x7f]?{between.join(letters)}[^\W\x00-\x7f]?\b", prompt)
        return found[0] if found else decoded

    @using_transformers()
    def attention(
        self, prompt: Prompt, answer: str, enrich: Enrich | None = None
    ) -> list[tuple[int, int, float]]:
        """The span of each token of the prompt, and the most that the answer attends to it."""
        states, _ = self.encode([prompt], enrich)
        fused = self.model.config._attn_implementation
        self.model.set_attn_implementation("eager")  # the fused kernels keep no weights
        try:
            with steered(self.model, self._bias([prompt], states.size(1))):
                output = self.model(
                    encoder_outputs=_wrapped(states),
                    labels=self._labels([answer]),
                    output_attentions=True,
                )
        finally:
            self.model.set_attn_implementation(fused)
        weights = output.cross_attentions[-1][0].mean(0).amax(0).tolist()
        spans = self.token_spans(prompt.text, marks=True)
        return [(start, end, weight) for (start, end), weight in zip(spans, weights, strict=False)]

    def _bias(self, prompts: Sequence[Prompt], length: int) -> Tensor | None:
        """`[prompts, length]`. A token takes the bias of its last character."""
        if not self.settings.steering or all(prompt.bias is None for prompt in prompts):
            return None
        bias = torch.zeros(len(prompts), length)
        for row, prompt in zip(bias, prompts, strict=True):
            if prompt.bias is not None:
                spans = self.token_spans(prompt.text, marks=True)[:length]
                values = [prompt.bias[end - 1] if start < end else 0 for start, end in spans]
                row[: len(spans)] = row.new_tensor(values)
        return self.settings.steering * bias.to(self.model.device)

    def _write(
        self, states: Tensor, mask: Tensor, bias: Tensor | None = None
    ) -> list[tuple[list[int], float, bool]]:
        """Each greedy answer's tokens, its probability, and whether it was cut.

        `generate` would carry finished answers along until the longest ends, and would follow the
        model's own settings, such as a penalty on repeats, which punishes copying.
        """
        config = self.model.generation_config
        start = config.decoder_start_token_id
        opening = [config.bos_token_id if start is None else start, config.forced_bos_token_id]
        ids = self._pad([[id for id in opening if id is not None]] * len(states))
        rows, cache = torch.arange(len(states), device=ids.device), _empty_cache()
        written: list[list[int]] = [[] for _ in states]
        likelihoods = states.new_zeros(len(states), dtype=torch.float)
        with ExitStack() as steering:
            steering.enter_context(steered(self.model, bias))
            for _ in range(min(self.settings.max_answer_tokens, self.positions - ids.size(1))):
                logits = self._decode(states, mask, cache, decoder_input_ids=ids)
                best, ids = logits[:, -1:].float().log_softmax(2).max(2)
                likelihoods[rows] += best[:, 0]
                for row, id in zip(rows.tolist(), ids[:, 0].tolist(), strict=True):
                    written[row].append(id)
                going = [at for at, id in enumerate(ids[:, 0].tolist()) if id not in self.endings]
                if not going:
                    break
                if len(going) < len(rows):
                    cache.batch_select_indices(rows.new_tensor(going))
                    rows, ids, states, mask = rows[going], ids[going], states[going], mask[going]
                    steering.close()
                    steering.enter_context(
                        steered(self.model, bias if bias is None else bias[rows])
                    )
        marks = {*self.tokenizer.all_special_ids, *self.endings} - {self.tokenizer.unk_token_id}
        return [
            ([id for id in answer if id not in marks], probability, answer[-1] not in self.endings)
            for answer, probability in zip(written, likelihoods.exp().tolist(), strict=True)
        ]

    def _decode(self, states: Tensor, mask: Tensor | None, cache: Any, **inputs: Tensor) -> Tensor:
        return self.model(
            encoder_outputs=_wrapped(states),
            attention_mask=None if mask is None else mask.long(),
            use_cache=cache is not None,
            **{self._cache_argument: cache},
            **inputs,
        ).logits

    def _labels(self, answers: Sequence[str]) -> Tensor:
        rows = [self.token_ids(answer) for answer in answers]
        for answer, row in zip(answers, rows, strict=True):
            if len(row) > self.positions:
                raise GraphQAError(
                    f"The answer {answer!r:.60} is longer than the {self.positions:,} tokens that "
                    "the model takes. Shorten it, or name another model."
                )
        return self._pad(rows)

    def _pad(self, rows: Sequence[list[int]]) -> Tensor:
        tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_value=_PADDING).to(self.model.device)


def _empty_cache() -> Any:
    from transformers import DynamicCache, EncoderDecoderCache

    return EncoderDecoderCache(DynamicCache(), DynamicCache())


def _wrapped(states: Tensor) -> Any:
    from transformers.modeling_outputs import BaseModelOutput

    return BaseModelOutput(last_hidden_state=states)
