"""The entities of a knowledge graph that a question is about: where the search for answers begins.

What lies beyond them stays in the index. Three hops from one film are a third of MetaQA's graph.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch_geometric.data import Data

from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.graphs.builder import GraphBuilder
from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.knowledge.linking import Mention
from graphqa.registry import Settings, register_builder

_MAX_TOPICS = 8


class TopicSettings(Settings):
    adjustable = frozenset({"knowledge", "encoder"})

    knowledge: str = "none"
    """The index of triples. A run may be given another, such as one with more entities."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """What gives vectors to the words of questions and of relations' names."""


def open_knowledge(settings: TopicSettings) -> KnowledgeGraph:
    place = Path(settings.knowledge)
    if settings.knowledge == "none":
        raise GraphQAError(
            "This recipe answers from a knowledge graph. Pass --knowledge with what "
            "`graphqa index-triples` wrote."
        )
    if not place.exists():
        raise GraphQAError(f"{place} does not exist. If it has moved, pass --set knowledge=PATH.")
    return KnowledgeGraph.load(place)


@register_builder("topics")
class TopicBuilder(GraphBuilder):
    """A node for each of the example's `entities`, or else for each that its question names.

    The fields are `names`; `span` [nodes, 2], its characters in the question; and `topic` [nodes],
    which is equal for entities of one name.
    """

    settings_type = TopicSettings

    def __init__(self, settings: TopicSettings, **arguments: Any) -> None:
        self._knowledge = open_knowledge(settings)
        places = {key: Path(getattr(settings, key)) for key in settings.adjustable}
        whole = {key: str(place.resolve()) for key, place in places.items() if place.exists()}
        super().__init__(settings.model_copy(update=whole), **arguments)

    def graph(self, example: Example) -> Data:
        topics = self._given(example) if example.entities else self._linked(example.question)
        if len(topics) > _MAX_TOPICS:
            self.counts[f"entities past a question's {_MAX_TOPICS} longest were left out"] += (
                len(topics) - _MAX_TOPICS
            )
            topics = sorted(topics, key=lambda own: own[0].start - own[0].end)[:_MAX_TOPICS]
        nodes = [(number, mention) for number, own in enumerate(topics) for mention in own]
        return Data(
            names=[mention.name for _, mention in nodes],
            span=torch.tensor([(m.start, m.end) for _, m in nodes], dtype=torch.long).view(-1, 2),
            topic=torch.tensor([number for number, _ in nodes], dtype=torch.long),
            num_nodes=len(nodes),
        )

    def why_empty(self, example: Example, graph: Data) -> str:
        if not graph.num_nodes:
            return "the question names no entity of the knowledge graph"
        if example.answers and not any(self._knowledge.linker.find(example.answers).values()):
            return "no gold answer is an entity of the knowledge graph"
        return ""

    def _linked(self, question: str) -> list[list[Mention]]:
        by_span: dict[tuple[int, int], list[Mention]] = {}
        for mention in self._knowledge.link(question):
            by_span.setdefault((mention.start, mention.end), []).append(mention)
        return list(by_span.values())

    def _given(self, example: Example) -> list[list[Mention]]:
        topics = []
        for written, ids in self._knowledge.linker.find(example.entities).items():
            if not ids:
                self.counts["given entities are not in the knowledge graph"] += 1
                continue
            span = self._place(written, ids, example.question)
            names = self._knowledge.names(ids)
            topics.append([Mention(name, id, *span) for name, id in zip(names, ids, strict=True)])
        return topics

    def _place(self, name: str, ids: Sequence[int], question: str) -> tuple[int, int]:
        """Where the question names the entity, or its end if it does not."""
        start = question.find(name)
        while start >= 0:
            end = start + len(name)
            if not re.search(r"\w", question[max(start - 1, 0) : start] + question[end : end + 1]):
                return start, end
            start = question.find(name, end)
        mentions = self._knowledge.link(question, nested=True)
        return next(((m.start, m.end) for m in mentions if m.id in ids), (len(question),) * 2)
