"""`KnowledgeGraph`: an index of triples, linked to text and cut into PyG graphs.

Numba and torch are imported by the methods that need them, so that opening an index is instant.
"""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from graphqa.errors import GraphQAError
from graphqa.example import MAX_DOCUMENT_CHARACTERS, MAX_DOCUMENTS, MAX_QUESTION_CHARACTERS
from graphqa.knowledge.index import Index
from graphqa.knowledge.indexing import write_index
from graphqa.storage.files import StrPath
from graphqa.text.tokens import tokenize

if TYPE_CHECKING:
    from torch_geometric.data import Data

    from graphqa.knowledge.linking import EntityLinker, Match, Mention
    from graphqa.knowledge.paths import ConceptPath, Group, PathSelector, Strategy
    from graphqa.knowledge.steps import Steps

    #: A name, or several entities, each as a name, a number or a `Mention`.
    Entities = str | Iterable[str | int | Mention]


class KnowledgeGraph:
    """An index of triples, as `index_triples` or `index_conceptnet` wrote it.

    `k_hop` and `bridge` return a `Data` that holds every triple among its nodes:

    - `names`, `entity_id` [nodes]: names, and numbers below `num_entities`. Seeds come first.
    - `edge_index` [2, edges], `edge_type`, `edge_weight` [edges]: each triple in both directions.
      `relations[edge_type]` is an edge's label.

    `paths` and `subgraph` select the commonsense paths between a question and its context. They
    run over *concepts*, which are the entities' names in lower case.

    It is safe to share between threads. Sent to another process, it maps the same files again.
    """

    def __init__(self, index: Index) -> None:
        self.index = index

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Opens an index, in a time that does not depend on its size."""
        return cls(Index(Path(path).absolute()))

    @property
    def fingerprint(self) -> str:
        """A hash of the graph of concepts, whatever file and order its triples came in."""
        return self.index.manifest.fingerprint

    @property
    def num_entities(self) -> int:
        return self.index.num_entities

    @property
    def num_concepts(self) -> int:
        return self.index.manifest.concepts

    @property
    def num_triples(self) -> int:
        return self.index.manifest.triples

    @property
    def relations(self) -> tuple[str, ...]:
        """The label of each edge type: `IsA` at an even one, and `IsA_reverse` at the next."""
        return self.index.edge_labels

    def names(self, entities: Sequence[int] | np.ndarray) -> list[str]:
        """The names of entities that are given by number."""
        return self.linker.names(entities)

    def link(self, text: str, *, nested: bool = False) -> list["Mention"]:
        """The entities that a text names, in reading order.

        Case, inflection and accents do not matter. An alias links, and so does a part of a name
        that no other name has.

        Args:
            nested: Keep names that overlap a longer one, such as `cream` in `ice cream`.
        """
        _check_size(len(text), MAX_DOCUMENT_CHARACTERS, "characters in the text")
        return self.linker.link([text], nested, parts=True)[0]

    def k_hop(self, seeds: "Entities", k: int, *, max_degree: int | None = None) -> "Data":
        """The entities within `k` steps of the seeds, in either direction, nearest first.

        Args:
            max_degree: An entity with more triples than this is reached but not passed through,
                unless it is a seed.

        Returns:
            A `Data` that also has `hop` [nodes], the distance from the nearest seed.
        """
        _check_count("k", k)
        layers = self.steps.layers(self.ids(seeds), k, max_degree)
        hop = np.repeat(np.arange(len(layers)), [len(layer) for layer in layers])
        return self._to_data(np.concatenate(layers), hop=hop)

    def bridge(self, a: "Entities", b: "Entities", *, steps: int = 2) -> "Data":
        """Both sets, and each entity whose distances from the two add up to at most `steps`.

        Returns:
            A `Data` that also has `in_a` and `in_b` [nodes], which mark the sets.
        """
        _check_count("steps", steps)
        first, second = self.ids(a), self.ids(b)
        found = np.concatenate([first, second, self.steps.between(first, second, steps)])
        nodes = found[np.sort(np.unique(found, return_index=True)[1])]
        return self._to_data(nodes, in_a=np.isin(nodes, first), in_b=np.isin(nodes, second))

    def paths(
        self,
        question: str,
        context: str | Sequence[str],
        *,
        match: "Match" = "exact",
        strategy: "Strategy" = "paths",
    ) -> list["ConceptPath"]:
        """Each question concept's best path, then each one's second best, and so on."""
        [[found]] = self.path_selector.select([_tokenized(question, context)], match, strategy)
        return found.named_paths(self.relations)

    def subgraph(
        self,
        question: str,
        context: str | Sequence[str],
        *,
        match: "Match" = "exact",
        strategy: "Strategy" = "paths",
    ) -> "Data":
        """The same paths as a graph with one node for each concept on them.

        The manual's page on commonsense lists the fields.
        """
        [[data]] = self.subgraphs([_tokenized(question, context)], match=match, strategy=strategy)
        return data

    def subgraphs(
        self,
        groups: Iterable["Group"],
        *,
        match: "Match" = "exact",
        strategy: "Strategy" = "paths",
        jobs: int = 1,
    ) -> Iterator[list["Data"]]:
        """For each `(questions, documents)` of tokenised text, in order, its questions' subgraphs.

        What depends only on the documents is done once for a group. `jobs` threads share groups.
        """
        selected = self.path_selector.select(groups, match, strategy, jobs)
        return ([found.to_data() for found in group] for group in selected)

    def ids(self, entities: "Entities") -> np.ndarray:
        """The distinct numbers of these entities, in the order given."""
        listed = [entities] if isinstance(entities, str) or hasattr(entities, "id") else [*entities]
        found = self.linker.find([entity for entity in listed if isinstance(entity, str)])
        ids: list[int] = []
        for entity in listed:
            if not isinstance(entity, str):
                ids.append(int(getattr(entity, "id", entity)))  # type: ignore[arg-type]
                if not 0 <= ids[-1] < self.num_entities:
                    raise GraphQAError(f"{self!r} has no entity number {ids[-1]}.")
            elif found[entity]:
                ids += found[entity]
            else:
                close = get_close_matches(entity[:200], self.linker.beside(entity), 1)
                hint = f" Did you mean {close[0]!r}?" if close else ""
                raise GraphQAError(f"{self.index.folder} has no entity {entity!r:.80}.{hint}")
        return np.array([*dict.fromkeys(ids)], np.int64)

    @cached_property
    def linker(self) -> "EntityLinker":
        from graphqa.knowledge.linking import EntityLinker

        return EntityLinker(self.index)

    @cached_property
    def steps(self) -> "Steps":
        from graphqa.knowledge.steps import Steps

        return Steps(self.index.steps)

    @cached_property
    def path_selector(self) -> "PathSelector":
        from graphqa.knowledge.paths import PathSelector

        return PathSelector(self.index.arrays)

    def __reduce__(self) -> tuple[object, ...]:
        return self.load, (self.index.folder,)

    def __repr__(self) -> str:
        return f"KnowledgeGraph({self.num_entities:,} entities, {self.num_triples:,} triples)"

    def _to_data(self, nodes: np.ndarray, **fields: np.ndarray) -> "Data":
        import torch
        from torch_geometric.data import Data

        order = np.argsort(nodes)
        sources, targets, rows = self.steps.into(nodes, nodes[order])
        arrays = fields | {
            "entity_id": nodes,
            "edge_index": np.stack([sources, order[targets]]),
            "edge_type": self.steps.types[rows].astype(np.int64),
            "edge_weight": self.steps.weights[rows],
        }
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return Data(names=self.names(nodes), num_nodes=len(nodes), **tensors)


def index_triples(
    file: StrPath,
    out: StrPath,
    *,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> KnowledgeGraph:
    """Indexes a table of triples or an RDF file, gzipped or not. Names keep their spelling.

    Args:
        columns: What each column holds, such as `head,relation,tail`: also `weight`, or `skip`.
            It is needed where neither a header nor the rows make the order certain.
        encoding: For a file that is in none of the Unicode encodings.
    """
    write_index(Path(file), Path(out), columns, encoding, overwrite, conceptnet=False)
    return KnowledgeGraph.load(out)


def _check_count(name: str, count: int) -> None:
    if count < 0:
        raise GraphQAError(f"'{name}' is {count}: it should be at least 0.")


def _check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise GraphQAError(f"There are {size:,} {what}, and the limit is {limit:,}.")


def _tokenized(question: str, context: str | Sequence[str]) -> "Group":
    documents = [context] if isinstance(context, str) else context
    _check_size(len(question), MAX_QUESTION_CHARACTERS, "characters in the question")
    _check_size(len(documents), MAX_DOCUMENTS, "documents")
    for document in documents:
        _check_size(len(document), MAX_DOCUMENT_CHARACTERS, "characters in a document")
    return [tokenize(question)], [tokenize(document) for document in documents]
