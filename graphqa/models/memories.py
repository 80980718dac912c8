"""What NOIC can read: path sequences, or the states of an R-GCN over either graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch_geometric.data import Batch
from torch_geometric.utils import scatter

from graphqa.example import Example
from graphqa.models.base import Calls, Trace
from graphqa.models.tensors import padded
from graphqa.nn import NOIC, CliqueEdges, GatedCliqueConv, GatedRGCNConv
from graphqa.storage.layout import ENTITY_EDGES, Layout
from graphqa.text.spans import span_members

_CONCEPT_FEATURES = 4  # the columns of `concept_x`
_PATH_CONCEPTS = 5  # and of `path_concept`


@dataclass
class Memory:
    """Slots for NOIC, and the states of the graph's nodes that stand somewhere in the context."""

    slots: Tensor  # [batch, slots, slot_channels]
    mask: Tensor  # [batch, slots]
    states: Tensor  # [places, channels]
    graph: Tensor  # [places]
    position: Tensor | None  # [places, 2], a span of that graph's sequence, if it has one

    def at_tokens(self, length: int) -> Tensor:
        """`[batch, length, channels]`: the mean state of what each token mentions."""
        assert self.position is not None
        place, token = span_members(*self.position.unbind(1))
        size = len(self.slots) * length
        spread = scatter(self.states[place], self.graph[place] * length + token, 0, size, "mean")
        return spread.unflatten(0, (len(self.slots), length))


def join(memories: Sequence[Memory]) -> tuple[Tensor, Tensor]:
    """All slots and their mask. Each kind has channels of its own, and so its own part of W."""
    total, start, slots = sum(memory.slots.size(2) for memory in memories), 0, []
    for memory in memories:
        end = start + memory.slots.size(2)
        slots.append(pad(memory.slots, (start, total - end)))
        start = end
    return torch.cat(slots, dim=1), torch.cat([memory.mask for memory in memories], dim=1)


class PathMemory(nn.Module):
    """The paper's: a path is its concepts' and relations' vectors, concatenated and padded."""

    def __init__(self, layout: Layout, word_channels: int, channels: int, grounded: bool) -> None:
        super().__init__()
        self.slot_channels = (2 * _PATH_CONCEPTS - 1) * word_channels
        self.relations = nn.Embedding(len(layout.concept_relations), word_channels)
        self.to_concepts = None
        if grounded:
            self.to_concepts = nn.Linear(self.slot_channels, _PATH_CONCEPTS * channels)

    def forward(self, batch: Batch, concepts: Tensor) -> Memory:
        steps = batch.path_type >= 0  # [paths, 4]
        real = pad(steps, (1, 0), value=True)  # [paths, 5]
        words = concepts[batch.path_concept] * real[..., None]
        relations = self.relations(batch.path_type.clamp(min=0)) * steps[..., None]
        paths = torch.cat([words, relations], dim=1).flatten(1)  # [paths, slot_channels]
        if self.to_concepts is not None:
            seen = self.to_concepts(paths).relu().unflatten(1, (_PATH_CONCEPTS, -1))
            concepts = scatter(seen[real], batch.path_concept[real], 0, len(concepts), "mean")
        return _concept_memory(batch, *padded(paths, batch.num_paths), concepts)


class ConceptMemory(nn.Module):
    """The concepts of the selected paths, after a gated R-GCN over the relations between them."""

    def __init__(self, layout: Layout, word_channels: int, channels: int, hops: int) -> None:
        super().__init__()
        self.slot_channels, self.hops = channels, hops
        self.input = nn.Linear(word_channels + _CONCEPT_FEATURES, channels)
        self.conv = GatedRGCNConv(channels, len(layout.concept_relations), mean_per_relation=True)

    def forward(self, batch: Batch, concepts: Tensor) -> Memory:
        states = self.input(torch.cat([concepts, batch.concept_x], dim=1))
        for _ in range(self.hops):
            states = self.conv(states, batch.concept_edge_index, batch.concept_edge_type)
        return _concept_memory(batch, *padded(states, batch.num_concepts), states)


class EntityMemory(nn.Module):
    """The mentions, after BAG's gated R-GCN."""

    def __init__(self, layout: Layout, vector_channels: int, channels: int, hops: int) -> None:
        super().__init__()
        self.slot_channels, self.hops = channels, hops
        self.places = len(layout.place_features)
        self.input = nn.Linear(vector_channels + self.places + 1, channels)
        self.conv = GatedCliqueConv(channels, 2, mean_per_relation=True)

    def forward(self, batch: Batch, mentions: Tensor) -> Memory:
        place = batch.place[:, : self.places]
        states = self.input(torch.cat([mentions, place, batch.anchor[:, None]], dim=1))
        relations = CliqueEdges(ENTITY_EDGES[:2]).relations(batch)
        for _ in range(self.hops):
            states = self.conv(states, relations)
        return Memory(
            *padded(states, batch.ptr.diff()), states, batch.batch, getattr(batch, "position", None)
        )


class Enrichment(nn.Module):
    """R-GCN states enter a pretrained encoder's output through a gate that starts shut."""

    def __init__(self, layout: Layout, model_channels: int, channels: int, hops: int) -> None:
        super().__init__()
        self.entities = EntityMemory(layout, model_channels, channels, hops)
        self.concepts = None
        if layout.concept_relations:
            self.concepts = ConceptMemory(layout, model_channels, channels, hops)
        kinds = 1 if self.concepts is None else 2
        self.noic = NOIC(model_channels, kinds * channels, start_shut=True)

    def forward(
        self, batch: Batch, examples: Sequence[Example], embed: Any, states: Tensor
    ) -> Tensor:
        texts = [[document.content for document in example.documents] for example in examples]
        nodes = zip(batch.batch.tolist(), batch.doc.tolist(), batch.span.tolist(), strict=True)
        mentions = [texts[graph][doc][start:end] for graph, doc, (start, end) in nodes]
        memories = [self.entities(batch, embed(mentions))]
        if self.concepts is not None:
            concepts = [name.replace("_", " ") for names in batch.concepts for name in names]
            memories.append(self.concepts(batch, embed(concepts)))
        return self.noic(states, *join(memories))


def gate_trace(calls: Calls, batch: Batch, kinds: list[str]) -> Trace:
    if not calls:
        return Trace()
    intakes, attentions = zip(*(noic.explain(*inputs) for noic, inputs in calls), strict=True)
    attention = torch.cat(attentions).mean((0, 1)).tolist()
    found = Trace(gates=[float(intake.abs().mean()) for intake in intakes])
    for kind in kinds:
        size = batch.num_nodes if kind == "entities" else int(batch[f"num_{kind}"])
        found.slots[kind], attention = attention[:size], attention[max(size, 1) :]
    return found


def _concept_memory(batch: Batch, slots: Tensor, mask: Tensor, states: Tensor) -> Memory:
    graph = torch.repeat_interleave(batch.num_places)
    return Memory(
        slots, mask, states[batch.place_concept], graph, getattr(batch, "place_position", None)
    )
