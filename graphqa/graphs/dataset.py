"""Graphs with their examples: a store as a PyG data set, or a user's own list."""

from bisect import bisect_right
from collections.abc import Sequence
from hashlib import sha256
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, Dataset

from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.graphs.builder import GraphBuilder, GraphConfig
from graphqa.graphs.question_graph import QuestionGraph, from_fields
from graphqa.graphs.store import StoreManifest
from graphqa.nn import CliqueEdges
from graphqa.registry import BUILDERS
from graphqa.storage.files import StrPath
from graphqa.storage.formats import STORE
from graphqa.storage.layout import ENTITY_EDGES
from graphqa.storage.migrations import migrated_graph
from graphqa.storage.shards import Shard, check_count

_ORIGIN = "_origin"


class GraphDataset(Dataset):
    """The graphs of a store, read from memory-mapped files. It slices and batches as PyG's do.

    Args:
        store: A folder that `build_graphs` wrote.
        edges: Spell an entity graph's group ids out as `edge_index` and `edge_type`: 0 for
            *within* a document, 1 for *cross*. The clique layers need neither.
        complement: Add type 2, which joins every pair that the others do not.
        transform: Applied to each graph as it is read, by `fit` and `Run.predict` too.
    """

    def __init__(
        self, store: StrPath, *, edges: bool = True, complement: bool = False, transform: Any = None
    ) -> None:
        super().__init__(transform=transform)
        self.folder = Path(store).resolve()
        self._manifest = STORE.read_manifest(Path(store), StoreManifest)
        self._fields = STORE.read_fields(Path(store))
        self.name, self.edges, self.complement = str(store), edges, complement
        self.config, self.recipe = self._manifest.graphs, self._manifest.recipe
        self._config_json = self.config.model_dump_json()
        sizes = (shard.counts["examples"] for shard in self._manifest.shards)
        self._starts = [0, *accumulate(sizes)]
        self._shards: dict[int, Shard] = {}
        self._builder: GraphBuilder | None = None
        for entry in self._manifest.shards:
            check_count(self.folder, entry)

    def len(self) -> int:
        return self._starts[-1]

    def get(self, idx: int) -> QuestionGraph:
        shard, position = self._locate(idx)
        graph = self._graph(shard, position)
        if (kind := BUILDERS.all().get(self.config.builder)) and kind.completes_on_load:
            graph = self._completed(graph, shard.example_json(position))
        # So that `fit` knows them in a list. PyG keeps such names out of the graph's fields, and
        # plain values are quick to make and let `torch.load` take the graph.
        setattr(graph, _ORIGIN, (shard.example_json(position), self._config_json, self.recipe))
        return with_edges(graph, self.complement) if self.edges else graph

    def example(self, idx: int) -> Example:
        """The question, documents, candidates and answers behind `self[idx]`."""
        shard, position = self._locate(int(self.indices()[idx]))
        return Example.model_validate_json(shard.example_json(position))

    def __getstate__(self) -> dict[str, Any]:
        # A loader's worker maps the shards anew instead of being sent copies of them.
        return {**self.__dict__, "_shards": {}, "_builder": None}

    def __copy__(self) -> "GraphDataset":
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)  # slices share the shards that are already checked
        return twin

    def stored(self, idx: int) -> Data:
        shard, position = self._locate(int(self.indices()[idx]))
        return self._graph(shard, position)

    def identity(self) -> object:
        return [shard.crc32 for shard in self._manifest.shards], list(self.indices())

    def _graph(self, shard: Shard, position: int) -> QuestionGraph:
        fields = migrated_graph(shard.fields(position), self._fields)
        return from_fields({name: torch.as_tensor(field) for name, field in fields.items()})

    def _completed(self, graph: Data, example_json: str | bytes) -> QuestionGraph:
        self._builder = self._builder or self.config.open(torch.device("cpu"))[0]
        example = Example.model_validate_json(example_json)
        [whole] = self._builder.completed([graph], [example.without_gold()])
        whole.y = self._builder.label(example, whole)
        return QuestionGraph(**whole.to_dict())

    def _locate(self, idx: int) -> tuple[Shard, int]:
        number = bisect_right(self._starts, idx) - 1
        if number not in self._shards:
            self._shards[number] = Shard(self.folder, self._manifest.shards[number])
        return self._shards[number], idx - self._starts[number]


class GraphList:
    """A user's graphs, with what training needs of a `GraphDataset`.

    A graph's example is its field `example`, or that of the store it came from, or else a blank.
    """

    transform, edges, complement, name = None, False, False, "The list of graphs"

    def __init__(self, graphs: Sequence[Data]) -> None:
        self._graphs = graphs
        origin = getattr(graphs[0], _ORIGIN, None) if len(graphs) else None
        self.config: GraphConfig | None = origin and GraphConfig.model_validate_json(origin[1])
        self.recipe: dict[str, Any] | None = origin and origin[2]
        self.has_examples = len(graphs) > 0 and bool(origin or "example" in graphs[0])

    def __len__(self) -> int:
        return len(self._graphs)

    def index_select(self, positions: Sequence[int]) -> "GraphList":
        return GraphList([self._graphs[position] for position in positions])

    def example(self, idx: int) -> Example:
        graph = self._graphs[idx]
        if "example" in graph:
            return graph.example
        if origin := getattr(graph, _ORIGIN, None):
            return Example.model_validate_json(origin[0])
        if self.has_examples:
            raise GraphQAError(f"Graph {idx} of the list has no `example`, and the first has one.")
        return Example(id=str(idx + 1), question="?", documents=())

    def stored(self, idx: int) -> Data:
        graph = self._graphs[idx].clone()
        del graph.example  # it holds the gold answer
        return graph

    def identity(self) -> object:
        digest = sha256()
        for graph in self._graphs:
            for _, value in sorted(graph.items()):
                if isinstance(value, Tensor):
                    digest.update(value.detach().cpu().double().numpy().tobytes())
        return digest.hexdigest()


Graphs = GraphDataset | GraphList


def with_edges(graph: Data, complement: bool = False) -> Data:
    """An entity graph with its edges spelled out. Any other graph stays as it is."""
    if "edge_index" in graph or "doc" not in graph or "entity" not in graph:
        return graph
    return CliqueEdges(ENTITY_EDGES[: 2 + complement])(graph)
