"""Where examples come from, which of them make up each step, and loading them."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import torch
from torch_geometric.data import Batch, Data

from graphqa.datasets.examples import Examples
from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.graphs.builder import GraphBuilder
from graphqa.graphs.dataset import GraphDataset, GraphList, Graphs, with_edges

Questions = Iterable[Example] | Graphs


@dataclass(frozen=True)
class Loaded:
    batch: Batch
    examples: list[Example]

    def without_gold(self) -> "Loaded":
        batch = copy(self.batch)
        if isinstance(batch.y, torch.Tensor):
            batch.y = torch.full_like(batch.y, -1)
        return Loaded(batch, [example.without_gold() for example in self.examples])


@dataclass(frozen=True)
class Loader:
    """Takes graphs from how they are kept to how a model reads them.

    Attributes:
        source: Its transform and its choice of edges are applied.
        builder: Completes stored graphs, if their store holds only a part of each.
    """

    source: Any
    device: torch.device
    edges: bool = False
    builder: GraphBuilder | None = None

    def __len__(self) -> int:
        return len(self.source)

    def graphs(self, positions: Sequence[int]) -> tuple[list[Data], list[Example]]:
        graphs = [self.source.stored(position) for position in positions]
        examples = [self.source.example(position) for position in positions]
        if (builder := self.builder) and (builder.completes_on_load or "x" not in graphs[0]):
            graphs = builder.completed(graphs, [example.without_gold() for example in examples])
            for example, graph in zip(examples, graphs, strict=True):
                graph.y = builder.label(example, graph)
        return self.transformed(graphs), examples

    def transformed(self, graphs: list[Data]) -> list[Data]:
        transform = getattr(self.source, "transform", None)
        if self.edges or (transform and self.source.edges):
            complement = getattr(self.source, "complement", False)
            graphs = [with_edges(graph, complement) for graph in graphs]
        return [*map(transform, graphs)] if transform else graphs

    def collate(self, graphs: list[Data], examples: Sequence[Example]) -> Loaded:
        batch = Batch.from_data_list(graphs)
        return Loaded(batch if self.device.type == "cpu" else batch.to(self.device), list(examples))

    def load(self, positions: Sequence[int]) -> Loaded:
        return self.collate(*self.graphs(positions))

    def load_all(self, batches: Iterable[Sequence[int]]) -> Iterator[Loaded]:
        """Loads each batch while the one before it is in use."""
        # An encoder shares its tokenizer with the model, and a transform its random numbers.
        if self.builder is not None or self.source.transform:
            yield from map(self.load, batches)
            return
        with ThreadPoolExecutor(1) as thread:
            loading = (thread.submit(self.load, batch) for batch in batches)
            for current, _ in pairwise(chain(loading, [None])):
                assert current is not None
                yield current.result()


def as_questions(given: Iterable[Example] | Iterable[Data]) -> Questions:
    if isinstance(given, GraphDataset | GraphList | Examples):
        return given
    items: list[Any] = list(given)  # they are read twice
    return GraphList(items) if items and isinstance(items[0], Data) else items


def examples_of(source: Questions) -> Iterable[Example]:
    return map(source.example, range(len(source))) if isinstance(source, Graphs) else source


def name_of(source: Questions) -> str:
    if isinstance(source, Graphs):
        return source.name
    return str(source) if isinstance(source, Examples) else "The input"


def has_examples(source: Questions) -> bool:
    """False for a user's bare graphs, whose examples are blanks."""
    return not isinstance(source, GraphList) or source.has_examples


def count_usable(source: Questions, objection: Callable[[Example], str]) -> int:
    """Counts the examples, and refuses before any slow work if one lacks what is needed."""
    count = 0
    for example in examples_of(source):
        if has_examples(source) and (cause := objection(example)):
            raise GraphQAError(f"{name_of(source)}, example {example.id}: {cause}")
        count += 1
    return count


def hold_out(dataset: Graphs, share: float, seed: int) -> tuple[list[int], list[int]]:
    """Positions to train and to validate on. Questions about the same documents stay together."""
    groups: dict[int, list[int]] = {}
    for position in range(len(dataset)):
        groups.setdefault(hash(dataset.example(position).documents), []).append(position)
    parts = list(groups.values()) if len(groups) >= 10 else [[p] for p in range(len(dataset))]
    random.Random(seed).shuffle(parts)
    held = min(max(round(share * len(parts)), 1), len(parts) - 1) if share else 0
    train, valid = parts[held:], parts[:held]
    return sorted(p for part in train for p in part), sorted(p for part in valid for p in part)


def epoch_batches(lengths: Sequence[int], size: int, buckets: int, seed: str) -> list[list[int]]:
    generator = random.Random(seed)
    order = generator.sample(range(len(lengths)), len(lengths))
    batches = [
        batch
        for pool in in_batches(order, size * buckets)
        for batch in in_batches(sorted(pool, key=lengths.__getitem__), size)
    ]
    return generator.sample(batches, len(batches))


def in_batches(positions: Sequence[int], size: int) -> list[list[int]]:
    return [list(positions[start : start + size]) for start in range(0, len(positions), size)]


def text_length(example: Example) -> int:
    return sum(len(document.content) for document in example.documents)
