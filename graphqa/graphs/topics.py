"""The entities of a knowledge graph that a question is about, and the subgraph around them.

A store holds only those entities. Three hops from one film are a third of MetaQA's graph, so the
subgraph is made when a batch is loaded.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch_geometric.data import Data

from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.graphs.builder import GraphBuilder
from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.knowledge.lexicon import Lexicon, masked, words_of
from graphqa.knowledge.subgraph import Topic, subgraph_around
from graphqa.registry import ENCODERS, Settings, register_builder
from graphqa.storage.layout import Layout
from graphqa.text.encoders import encoder_kind
from graphqa.text.tokens import tokenize

_MAX_TOPICS = 8
_GIVEN = 20.0  # the prior of an entity that an example lists
_QUESTIONS_REMEMBERED = 50_000
_FEATURES = ["is_topic", "is_of_named_class", "is_value", "is_blank", "is_expanded", "log_degree"]
_Mentions = dict[tuple[int, int], list[int]]  # the entities named at some characters

_OPEN: WeakValueDictionary[str, Lexicon] = WeakValueDictionary()


class TopicSettings(Settings):
    adjustable = frozenset({"knowledge", "encoder", "depth", "max_degree", "max_edges"})

    knowledge: str = "none"
    """The index of triples. A run may be given another, such as one with more entities."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """What gives vectors to the words of questions and of relations' names."""
    depth: int = Field(default=3, ge=1, le=5)
    """How many steps from the question's entities its subgraph reaches."""
    max_degree: PositiveInt = 100
    """An entity with more triples is a hub. The subgraph reaches it, but does not pass through."""
    max_edges: PositiveInt = 20_000
    """The most edges around each of a question's entities."""


def open_lexicon(
    settings: TopicSettings, encoder_settings: Settings | None, device: torch.device
) -> Lexicon:
    """The graph with its encoder. A run's builder and its model share them."""
    place = Path(settings.knowledge)
    if settings.knowledge == "none":
        raise GraphQAError(
            "This recipe answers from a knowledge graph. Pass --knowledge with what "
            "`graphqa index-triples` wrote."
        )
    if not place.exists():
        raise GraphQAError(f"{place} does not exist. If it has moved, pass --set knowledge=PATH.")
    graph, kind = KnowledgeGraph.load(place.resolve()), ENCODERS[encoder_kind(settings.encoder)]
    chosen = encoder_settings or kind.settings_type()
    key = repr((graph.index.folder, graph.index.manifest, settings.encoder, chosen, device))
    if (lexicon := _OPEN.get(key)) is None:
        lexicon = _OPEN[key] = Lexicon(graph, kind(settings.encoder, chosen, device))
    return lexicon


@register_builder("topics")
class TopicBuilder(GraphBuilder):
    """The subgraph around the example's `entities`, or else around those that its question names.

    A *topic* is the entities of one name and one class, or a class with its subclasses. The
    manual's page on triples lists the fields.
    """

    settings_type = TopicSettings
    completes_on_load = True

    def __init__(self, settings: TopicSettings, **arguments: Any) -> None:
        places = {key: Path(getattr(settings, key)) for key in ("knowledge", "encoder")}
        whole = {key: str(place.resolve()) for key, place in places.items() if place.exists()}
        super().__init__(settings.model_copy(update=whole), **arguments)
        self._lexicon = open_lexicon(self.settings, arguments.get("encoder_settings"), self.device)
        self._graph, self._schema = self._lexicon.graph, self._lexicon.schema
        self._is_storing = False
        self._linked_before: dict[tuple[str, ...], list[Topic]] = {}  # each epoch asks again
        self.layout = Layout(
            feature_names={"x": _FEATURES},
            contextual_channels=self._lexicon.channels,
            concept_relations=self._graph.relations,
        )

    def prepare(self, examples: Sequence[Example]) -> None:
        self._is_storing = False
        self._lexicon.look_up([masked(e.question, self._topics(e)) for e in examples])

    def prepare_to_store(self, examples: Sequence[Example]) -> None:
        self._is_storing = True

    def completed(self, graphs: list[Data], examples: Sequence[Example]) -> list[Data]:
        self.prepare(examples)
        return [self.finished(self.graph(example)) for example in examples]

    def graph(self, example: Example) -> Data:
        topics, schema, settings = self._topics(example), self._schema, self.settings
        steps, depth = self._graph.steps, 0 if self._is_storing else settings.depth
        subgraph = subgraph_around(steps, topics, depth, settings.max_degree, settings.max_edges)
        nodes = subgraph.entity_id
        topic = np.full(len(nodes), -1)
        sizes = [len(t.entities) for t in topics]
        topic[: sum(sizes)] = np.arange(len(topics)).repeat(sizes)
        is_member = np.zeros(self._graph.num_entities, bool)
        is_member[schema.members(nodes[topic >= 0])] = True
        features = [
            topic >= 0,
            is_member[nodes],
            np.isfinite(schema.values[nodes]),
            schema.is_blank[nodes],
            subgraph.is_expanded,
            np.log1p(steps.degrees(nodes)),
        ]
        words = [] if self._is_storing else masked(example.question, topics)
        arrays = subgraph._asdict() | {
            "x": np.stack(features, 1, dtype=np.float32),
            "topic": topic,
            "span": np.array([*(t.span for t in topics), (-1, -1)]).take(topic, 0),
            "is_class": np.array([*(t.is_class for t in topics), False])[topic],
            "prior": np.array([*(t.prior for t in topics), 0], np.float32)[topic],
            "query_x": self._lexicon.look_up([words])[0][0][: len(words)].copy(),
            "query_length": np.array([len(words)]),
        }
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return Data(names=self._graph.names(nodes), num_nodes=len(nodes), **tensors)

    def label(self, example: Example, graph: Data) -> Tensor:
        """Whether each node is a gold answer."""
        found, y = (
            self._graph.linker.find(example.answers),
            np.zeros(self._graph.num_entities, bool),
        )
        y[[id for ids in found.values() for id in ids]] = True
        return torch.from_numpy(y[graph.entity_id.numpy()]).long()

    def why_empty(self, example: Example, graph: Data) -> str:
        if not graph.num_nodes:
            return "the question names no entity of the knowledge graph"
        names = [answer for answer in example.answers if not answer.isdigit()]  # or a count
        if (
            names
            and not graph.y.any()
            and not any(self._graph.linker.find(example.answers).values())
        ):
            return "no gold answer is an entity of the knowledge graph"
        return ""

    def _topics(self, example: Example) -> list[Topic]:
        """In reading order."""
        if (key := (example.question, *example.entities)) in self._linked_before:
            return self._linked_before[key]
        schema, question = self._schema, example.question
        if example.entities:
            mentions = self._given(example)
            if len(schema.type_edges):
                for span, ids in self._linked(question).items():
                    is_apart = all(end <= span[0] or span[1] <= start for start, end in mentions)
                    if is_apart and all(map(schema.is_class, ids)):
                        mentions[span] = ids
        else:
            mentions = self._linked(question)
        topics, seen = [], set()
        for span, ids in sorted(mentions.items(), reverse=True):  # of repeats, the last
            by_class: dict[bytes, list[int]] = {}
            for id in ids:
                kind = b"class" if schema.is_class(id) else schema.classes_of(id).tobytes()
                by_class.setdefault(kind, []).append(id)
            for kind, group in by_class.items():
                whole = schema.with_subclasses(np.array(group)) if kind == b"class" else group
                if new := [id for id in dict.fromkeys(whole) if id not in seen]:
                    is_given = example.entities and kind != b"class"
                    prior = _GIVEN if is_given else _prior(question, *span)
                    topics.append(Topic(np.array(new, np.int64), span, kind == b"class", prior))
                    seen.update(new)
        if (extra := len(topics) - _MAX_TOPICS) > 0:
            self.counts[f"entities past a question's {_MAX_TOPICS} longest were left out"] += extra
            topics = sorted(topics, key=lambda topic: topic.span[0] - topic.span[1])[:_MAX_TOPICS]
        if len(self._linked_before) >= _QUESTIONS_REMEMBERED:
            self._linked_before = {}
        self._linked_before[key] = topics = sorted(topics, key=lambda topic: topic.span)
        return topics

    def _linked(self, question: str) -> _Mentions:
        found: _Mentions = {}
        for mention in self._graph.link(question):
            found.setdefault((mention.start, mention.end), []).append(mention.id)
        if not len(self._schema.type_edges):
            return found
        if all(self._schema.is_class(id) for ids in found.values() for id in ids):
            found = self._graph.linker.parts(tokenize(question), found, any_case=True) | found
        # `Red river` may be the name of one thing, and also the river that is called Red.
        for (start, end), ids in found.items():
            name, _, kind = question[start:end].rpartition(" ")
            named = self._graph.linker.find([name, kind])
            ids += (id for id in named[name] if {*named[kind]} & {*self._schema.classes_of(id)})
        # In `Austin, Texas`, the better connected only says which of the other is meant.
        for left, right in pairwise(sorted(found)):
            if left in found and not question[left[1] : right[0]].strip(" ,"):
                sides = [np.array(found[span]) for span in (left, right)]
                if len(placed := self._placed(*sides)):
                    del found[left], found[right]
                    found[left[0], right[1]] = placed.tolist()
        return found

    def _placed(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Those of the less connected side that are a triple from the other, and unlike it."""
        steps, schema = self._graph.steps, self._schema
        first, second = sorted([first, second], key=lambda side: steps.degrees(side).max())
        second = np.sort(second)
        sources, targets, _ = steps.into(first, second)
        kinds = [
            ({*schema.classes_of(a)}, {*schema.classes_of(b)}, schema.is_class(b))
            for a, b in zip(first[sources], second[targets], strict=True)
        ]
        return np.unique(
            first[sources[[bool(a and b and not a & b and not c) for a, b, c in kinds]]]
        )

    def _given(self, example: Example) -> _Mentions:
        found: _Mentions = {}
        for name, ids in self._graph.linker.find(example.entities).items():
            if ids:
                beyond = (len(example.question) + len(found),) * 2
                found.setdefault(self._place(name, ids, example.question) or beyond, []).extend(ids)
            else:
                self.counts["given entities are not in the knowledge graph"] += 1
        return found

    def _place(self, name: str, ids: Sequence[int], question: str) -> tuple[int, int] | None:
        """Where the question names the entity, if it does."""
        start = question.find(name)
        while start >= 0:
            end = start + len(name)
            if not re.search(r"\w", question[max(start - 1, 0) : start] + question[end : end + 1]):
                return start, end
            start = question.find(name, end)
        mentions = self._graph.link(question, nested=True)
        return next(((m.start, m.end) for m in mentions if m.id in ids), None)


def _prior(question: str, start: int, end: int) -> float:
    """A name with capitals, digits or several words is seldom in a question by chance."""
    name = question[start:end]
    marked = any(letter.isupper() or letter.isdigit() for letter in name[start == 0 :])
    return 3 * marked + min(len(words_of(name)) - 1, 2) + min(len(name), 20) / 20 - 2
