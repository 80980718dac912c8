"""MHPGM (Bauer, Wang and Bansal, 2018) writes an answer. With a memory, it is MHPGM + NOIC."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch_geometric.data import Batch

from graphqa.example import Example, Prediction
from graphqa.models.base import Highlight, Model, Statistics, Trace, recorded_calls, require
from graphqa.models.memories import (
    ConceptMemory,
    EntityMemory,
    Memory,
    PathMemory,
    gate_trace,
    join,
)
from graphqa.models.mhpgm.beam_search import Written, beam_search
from graphqa.models.mhpgm.inputs import NUM_MATCH_FEATURES, Inputs, Text, pad_inputs
from graphqa.models.mhpgm.settings import MhpgmSettings
from graphqa.models.mhpgm.vocabulary import (
    END,
    START,
    UNKNOWN,
    Vocabulary,
    answer_words,
    frequent_words,
)
from graphqa.models.tensors import WordVectors
from graphqa.nn import NOIC, BiAttention, BiLSTM, DecoderState, PointerGenerator, SelfAttention
from graphqa.nn.steering import steered
from graphqa.registry import register_model
from graphqa.storage.layout import Layout
from graphqa.text.spans import span_means

logger = logging.getLogger(__name__)

_ANSWERS_AT_ONCE = 16
_WORD_DEVIATION = 0.3  # about that of the frozen vectors


class ReasoningCell(nn.Module):
    def __init__(
        self, in_channels: int, query_channels: int, memory_channels: int, settings: MhpgmSettings
    ) -> None:
        super().__init__()
        self.read_context = BiLSTM(in_channels, settings.lstm_channels)
        self.read_query = BiLSTM(query_channels, settings.lstm_channels)
        self.attention = BiAttention(2 * settings.lstm_channels)
        self.out_channels = in_channels if settings.narrow else self.attention.out_channels
        self.narrow = None
        if settings.narrow:
            self.narrow = nn.Linear(self.attention.out_channels, in_channels)
        self.noic = NOIC(self.out_channels, memory_channels) if memory_channels else None
        self.dropout = _ChannelDropout(settings.dropout)

    def forward(
        self, c: Tensor, query: Tensor, inputs: Inputs, memory: tuple[Tensor, Tensor] | None
    ) -> Tensor:
        mask, query_mask = inputs.context.mask, inputs.query.mask
        u = self.read_context(self.dropout(c), mask)  # [batch, length, 2 * lstm]
        v = self.read_query(self.dropout(query), query_mask)  # [batch, query_length, 2 * lstm]
        attended = self.attention(u, v, mask, query_mask)  # [batch, length, 8 * lstm]
        c = attended if self.narrow is None else c + self.narrow(attended)
        return c if self.noic is None or memory is None else self.noic(c, *memory)


@register_model("mhpgm")
class Mhpgm(Model):
    settings_type = MhpgmSettings
    needs_edges = False
    needs_parts = ("evidence",)

    def __init__(
        self, settings: MhpgmSettings, layout: Layout, statistics: Statistics, evidence: Any = None
    ) -> None:
        super().__init__(settings, layout, statistics)
        self._weigh = evidence
        require(layout.sequence, "contexts as sequences", "--recipe noic or --recipe mhpgm")
        self.vocabulary = Vocabulary(statistics["words"])
        self.embedding = nn.Embedding(len(self.vocabulary), settings.word_channels)
        nn.init.normal_(self.embedding.weight, std=_WORD_DEVIATION)
        self.vectors = WordVectors(layout, settings.use_contextual)
        self.vector_dropout = _ChannelDropout(settings.vector_dropout)
        width = settings.word_channels + self.vectors.out_channels
        self.narrow: nn.Module = nn.Identity()
        if settings.narrow:
            self.narrow = nn.Linear(width, 2 * settings.lstm_channels)
            width = 2 * settings.lstm_channels
        self.clues = (
            nn.Linear(NUM_MATCH_FEATURES, width, bias=False) if settings.use_clues else None
        )

        memories = dict(self._make_memories(layout, statistics))
        self.memories = nn.ModuleDict(memories)
        memory_channels = sum(memory.slot_channels for memory in memories.values())
        self.ground = None
        if settings.ground_memory and self.memories:
            self.ground = nn.Linear(len(self.memories) * settings.graph_channels, width, bias=False)

        self.first_state = nn.Linear(2 * width, settings.decoder_channels)
        self.cells, query_channels = nn.ModuleList(), width
        for _ in range(settings.cells):
            self.cells.append(
                cell := ReasoningCell(width, query_channels, memory_channels, settings)
            )
            width = cell.out_channels
        self.self_attention = None
        if settings.self_attention:
            self.self_attention = SelfAttention(width, settings.lstm_channels, settings.dropout)
        self.decoder = PointerGenerator(
            width,
            settings.word_channels,
            settings.decoder_channels,
            len(self.vocabulary),
            settings.attention_channels,
            squash_switch=settings.squash_switch,
            track_copies=settings.track_copies,
        )
        self._pretrained_channels = layout.word_channels or layout.contextual_channels
        self.unseen_concepts = None
        if "concept_vector" in layout.channels and self.memories.keys() - {"entities"}:
            self.unseen_concepts = nn.Linear(
                layout.channels["concept_vector"], settings.word_channels
            )

    @classmethod
    def gather_statistics(cls, settings: MhpgmSettings, examples: Iterable[Example]) -> Statistics:
        statistics = {"several_documents": False, "answers_cut": 0}

        def noting(examples: Iterable[Example]) -> Iterator[Example]:
            for example in examples:
                statistics["several_documents"] |= len(example.documents) > 1
                lengths = [len(answer_words(answer)) for answer in example.answers]
                statistics["answers_cut"] += sum(n > settings.max_answer_tokens for n in lengths)
                yield example

        words = frequent_words(noting(examples), settings.min_count, settings.min_contexts)
        if statistics["answers_cut"]:
            logger.info("Cut %d training answers at max_answer_tokens.", statistics["answers_cut"])
        return {"words": words, **statistics}

    def forward(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        inputs, state = self.encode(batch, examples)
        ranked = [self.settings.rank_candidates and bool(e.candidates) for e in examples]
        answers = [
            e.choices if rank else e.answers for e, rank in zip(examples, ranked, strict=True)
        ]
        scored = self.log_likelihoods(inputs, state, answers, self.settings.max_answer_tokens)
        losses = []
        for own, rank, label in zip(scored, ranked, batch.y, strict=True):
            if rank:
                losses.append(-own.log_softmax(0)[label])
            else:
                losses.append(
                    -own.mean() if self.settings.references == "each" else -own.logsumexp(0)
                )
        return torch.stack(losses)

    def predict(self, batch: Batch, examples: Sequence[Example]) -> list[Prediction]:
        inputs, state = self.encode(batch, examples)
        scored = self.log_likelihoods(inputs, state, [example.choices for example in examples])
        written = []
        if not all(example.candidates for example in examples):
            with steered(self, self._bias(inputs, examples)):
                written = self.write(state)
        return [
            Prediction.from_choices(example, scored[i].softmax(0).tolist())
            if example.candidates
            else Prediction(
                example.id, inputs.contexts[i].decode(written[i].ids, written[i].sources)
            )
            for i, example in enumerate(examples)
        ]

    def trace(self, batch: Batch, example: Example, answer: str) -> Trace:
        with recorded_calls(self, NOIC) as calls:
            inputs, state = self.encode(batch, [example])
        context, words = inputs.contexts[0], answer_words(answer)
        found = gate_trace(calls, batch, list(self.memories))
        bias = self._bias(inputs, [example])
        if bias is not None and not example.candidates:
            found.prior = self._weigh(example).prior
        weights, previous = torch.zeros_like(state.source[0, 0]), START
        for word, id in zip(words, context.encode(words), strict=True):
            with steered(self, bias):
                step = self.decoder.step(state, self.embed(state.ids.new_tensor([[previous]])))
            attention = step.attention[0, 0]
            copied = step.copy_probability[0, 0] * attention[state.ids[0] == id].sum()
            found.copied.append((word, float(copied / step.log_probs[0, 0, id].exp().clamp(1e-30))))
            weights, previous = weights.maximum(attention), id
            state = step.state.after(state.ids.new_tensor([[id]]))
        found.text = [
            Highlight(doc, start, end, weight)
            for (doc, start, end), weight in zip(context.places, weights.tolist(), strict=False)
        ]
        return found

    def encode(self, batch: Batch, examples: Sequence[Example]) -> tuple[Inputs, DecoderState]:
        settings = self.settings
        inputs = pad_inputs(
            batch, examples, self.vocabulary, settings.use_clues, settings.focus_tokens
        )
        self.counts["contexts_focused"] += int(
            (inputs.context.mask.sum(1) < batch.context_length).sum()
        )
        c, query = self.embed_text(inputs.context), self.embed_text(inputs.query)
        if self.clues is not None:
            c = c + self.clues(inputs.matches)
        memories = self.recall(batch)
        if self.ground is not None:
            length = max(int(batch.context_length.max()), 1)
            states = torch.cat([memory.at_tokens(length) for memory in memories], dim=2)
            c = c + self.ground(states.take_along_dim(inputs.positions[..., None], dim=1))

        memory = join(memories) if memories else None
        for cell in self.cells:
            c = cell(c, query, inputs, memory)  # [batch, length, width]
        if self.self_attention is not None:
            c = self.self_attention(c, inputs.context.mask)

        # The question's first word and its mean say what kind of answer to begin.
        asked = inputs.query.mask[..., None]
        summary = torch.cat([query[:, 0], (query * asked).sum(1) / asked.sum(1)], dim=1)
        hidden = self.first_state(summary).tanh()
        return inputs, self.decoder.start(c, inputs.context.ids, inputs.context.mask, hidden)

    def embed(self, ids: Tensor) -> Tensor:
        return self.embedding(ids.masked_fill(ids >= len(self.vocabulary), UNKNOWN))

    def embed_text(self, text: Text) -> Tensor:
        frozen = self.vectors(text.vectors.flatten(0, 1)).unflatten(0, text.ids.shape)
        return self.narrow(torch.cat([self.embed(text.ids), self.vector_dropout(frozen)], dim=2))

    def recall(self, batch: Batch) -> list[Memory]:
        concepts = self.embed_concepts(batch) if self.memories.keys() - {"entities"} else None
        return [
            memory(batch, self.vectors(batch.x) if kind == "entities" else concepts)
            for kind, memory in self.memories.items()
        ]

    def embed_concepts(self, batch: Batch) -> Tensor:
        """A concept such as `ice_cream` is the mean of its words, if the vocabulary has them all.

        Any other is read from its pretrained vector, where the graphs have those.
        """
        phrases = [name.split("_") for names in batch.concepts for name in names]
        ids = [self.vocabulary.ids.get(word, UNKNOWN) for words in phrases for word in words]
        lengths = batch.num_concepts.new_tensor([len(words) for words in phrases])
        ends, words = lengths.cumsum(0), lengths.new_tensor(ids)
        means = span_means(self.embedding(words), ends - lengths, ends)
        unseen = span_means((words == UNKNOWN).float()[:, None], ends - lengths, ends) > 0
        if self.unseen_concepts is None:
            self.counts["concepts hold a word that is read as <unknown>"] += int(unseen.sum())
            return means
        return torch.where(unseen, self.unseen_concepts(batch.concept_vector), means)

    def log_likelihoods(
        self,
        inputs: Inputs,
        state: DecoderState,
        answers: Sequence[Sequence[str]],
        limit: int | None = None,
    ) -> list[Tensor]:
        """For each example, that of each of its answers, the end mark included."""
        most, parts = max(map(len, answers)), [state.keys.new_zeros(len(answers), 0).float()]
        for start in range(0, most, _ANSWERS_AT_ONCE):
            slots = range(start, min(start + _ANSWERS_AT_ONCE, most))
            rows = [
                [START, *context.encode(answer_words(own[slot])[:limit]), END]
                if slot < len(own)
                else [START]
                for context, own in zip(inputs.contexts, answers, strict=True)
                for slot in slots
            ]
            table = pad_sequence([torch.tensor(row) for row in rows], True, padding_value=-1)
            table = table.unflatten(0, (len(answers), -1)).to(state.ids.device)
            ids, mask = table.clamp(min=0), table[..., 1:] >= 0  # [batch, answers, steps]
            parts.append(self.decoder(state, self.embed(ids[..., :-1]), ids[..., 1:], mask).sum(2))
        return [row[: len(own)] for row, own in zip(torch.cat(parts, 1), answers, strict=True)]

    def write(self, state: DecoderState) -> list[Written]:
        return beam_search(
            self.decoder,
            self.embed,
            state,
            beams=self.settings.beams,
            max_words=self.settings.max_answer_tokens,
            length_penalty=self.settings.length_penalty,
        )

    def _bias(self, inputs: Inputs, examples: Sequence[Example]) -> Tensor | None:
        """`[batch, length]`: what the evidence network's prior adds to the decoder's attention."""
        if not self.settings.steering:
            return None
        bias = torch.zeros(inputs.context.mask.shape)
        for row, context, example in zip(bias, inputs.contexts, examples, strict=True):
            if context.places and not example.candidates:
                by_character = cache(self._weigh(example).bias)
                values = [by_character(doc)[end - 1] for doc, _, end in context.places]
                row[: len(values)] = row.new_tensor(values)
        return self.settings.steering * bias.to(inputs.context.mask.device)

    @torch.no_grad()
    def initialize(self, open_builder: Callable[[], Any]) -> None:
        """Words start from their pretrained vectors, and unseen concepts in the same space."""
        if not (self.settings.pretrained_words and self._pretrained_channels):
            return
        vectors = open_builder().name_vectors([*self.vocabulary.ids])[
            :, : self._pretrained_channels
        ]
        found = vectors.any(1)  # GloVe gives zeros for a word that it lacks
        if missing := int((~found).sum()):
            logger.info("%d words have no pretrained vector, and start at random.", missing)
        if not found.any():
            return
        weight, bias = _resizing(vectors[found], self.settings.word_channels)
        ids = torch.tensor([*self.vocabulary.ids.values()])
        self.embedding.weight[ids[found]] = nn.functional.linear(vectors[found], weight, bias)
        if self.unseen_concepts is not None:
            self.unseen_concepts.weight[:, : vectors.size(1)] = weight
            self.unseen_concepts.bias[:] = bias

    @classmethod
    def reads_paths(cls, settings: MhpgmSettings) -> bool:
        return bool({*settings.memory} - {"entities"})

    def _make_memories(self, layout: Layout, statistics: Statistics) -> Iterator[tuple[str, Any]]:
        settings, kinds = self.settings, set[str](self.settings.memory)
        words, channels = settings.word_channels, settings.graph_channels
        if "auto" in kinds:
            at_hand = {
                "concepts": layout.concept_relations,
                "entities": layout.entity_graph and statistics["several_documents"],
            }
            kinds |= {kind for kind, present in at_hand.items() if present}
            if kinds == {"auto"}:
                logger.info("NOIC has no graph to read. Build the graphs with --conceptnet.")
        if kinds & {"paths", "concepts"}:
            require(layout.concept_relations, "commonsense paths", "--conceptnet INDEX")
        if "paths" in kinds:
            yield "paths", PathMemory(layout, words, channels, settings.ground_memory)
        if "concepts" in kinds:
            yield "concepts", ConceptMemory(layout, words, channels, settings.hops)
        if "entities" in kinds:
            require(layout.entity_graph, "entity graphs", "--set entity_graph=true")
            yield (
                "entities",
                EntityMemory(layout, self.vectors.out_channels, channels, settings.hops),
            )


def _resizing(vectors: Tensor, channels: int) -> tuple[Tensor, Tensor]:
    """The weight and bias that pad narrow vectors, or keep wide ones' principal components."""
    if vectors.size(1) <= channels:
        return torch.eye(channels, vectors.size(1)), torch.zeros(channels)
    variances, directions = torch.linalg.eigh(vectors.T.cov(correction=0))  # ascending
    deviation = variances[-channels:].mean().clamp(min=1e-4).sqrt()
    weight = directions[:, -channels:].T * _WORD_DEVIATION / deviation
    return weight, -weight @ vectors.mean(0)


class _ChannelDropout(nn.Dropout):
    """Drops the same channels all along a sequence: drawing a mask for each token is slow."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p):
            return input
        return input * super().forward(input.new_ones(len(input), 1, input.size(2)))
