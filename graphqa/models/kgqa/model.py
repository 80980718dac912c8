"""Answers by passing messages from a question's entities, along relations that the question weighs.

As in TransferNet (Shi et al. 2021), each hop attends to the question and the number of hops is
predicted. But the likeliest readings are followed apart, so an answer is one reading's exact set.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import pairwise, starmap

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from graphqa.example import Example, Prediction
from graphqa.knowledge.lexicon import Lexicon, words_of
from graphqa.knowledge.naming import without_iri
from graphqa.knowledge.subgraph import Subgraph, Topic, subgraph_around
from graphqa.models.base import Model, Statistics, require
from graphqa.models.kgqa.declining import judge
from graphqa.models.kgqa.lessons import Lesson, find_lesson
from graphqa.models.kgqa.planner import KGQASettings, Planner, PlanScorer, choices
from graphqa.models.kgqa.search import Search
from graphqa.models.kgqa.wording import NAMED, Wording
from graphqa.nn.relational_conv import RelationalConv
from graphqa.registry import register_model
from graphqa.storage.layout import Layout

#: The most edges of the subgraphs that are tried in turn when a reading leads through a hub.
WIDER = (300_000, 3_000_000)
_MAX_BLANK_DEPTH = 5
_CLOSE = 0.02


@register_model("kgqa")
class KGQA(Model):
    """Answers with the end of the likeliest reading that leads anywhere, or declines.

    Training raises the summed probability of the readings that best give the gold answers.
    """

    settings_type = KGQASettings
    needs_edges = False
    needs_parts = ("lexicon",)

    def __init__(
        self, settings: KGQASettings, layout: Layout, statistics: Statistics, lexicon: Lexicon
    ) -> None:
        super().__init__(settings, layout, statistics)
        built = not layout.channels or "topic" in layout.channels
        require(built, "the subgraphs of questions", "--recipe kgqa --knowledge INDEX")
        self._lexicon, self._graph = lexicon, lexicon.graph
        self._lessons: dict[tuple[object, ...], Lesson] = {}
        words = statistics["words"] if settings.learned else ()
        self._known = None if words is None else frozenset(words)
        self.planner = Planner(settings, lexicon) if settings.learned else None
        self.conv = RelationalConv()
        self.least_confidence = settings.least_probability if self.planner else NAMED

    @classmethod
    def gather_statistics(cls, settings: KGQASettings, examples: Iterable[Example]) -> Statistics:
        """The words of the questions, without those of names."""
        words: set[str] = set()
        for example in examples:
            first, *rest = example.question.split()
            plain = " ".join([first, *(word for word in rest if not word[0].isupper())])
            words |= {*words_of(plain)} - {*words_of(" ".join(example.entities))}
        return {"words": sorted(words)}

    def forward(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        assert self.planner is not None
        subgraphs, topics = zip(*self._questions(batch), strict=True)
        # Every weight must get a gradient, even from a batch that teaches nothing.
        zero = 0 * torch.stack([weight.sum() for weight in self.parameters()]).sum()
        if not any(topics):
            return zero.expand(len(examples))
        plan = self.planner([example.question for example in examples], topics)
        at, tables = plan.offsets(), plan.table().split([*map(len, topics)])
        losses = []
        for example, subgraph, named, table in zip(
            examples, subgraphs, topics, tables, strict=True
        ):
            if not named:
                losses.append(zero)
                continue
            readings, weights, f1 = self._lesson(example, subgraph, named)
            answerable = table[:, at["answerable"] : at["end"]].mean(0)
            loss = -answerable @ answerable.new_tensor([1 - f1**4, f1**4])
            if len(readings):
                returns = readings["returns"] + at["returns"] + at["end"] * np.arange(len(named))
                places = [
                    choices(readings, named, at, None)[:, 0],
                    returns * (readings["returns"] >= 0),
                ]
                scores = table.take(torch.from_numpy(np.hstack(places)).to(table.device)).sum(1)
                loss = loss - f1 * (scores + table.new_tensor(weights)).logsumexp(0)
            losses.append(loss)
        return torch.stack(losses)

    def predict(self, batch: Batch, examples: Sequence[Example]) -> list[Prediction]:
        subgraphs, topics = zip(*self._questions(batch), strict=True)
        scorers: list[PlanScorer | None] = [None] * len(examples)
        if self.planner is not None and any(topics):
            plan = self.planner([example.question for example in examples], topics)
            at, tables = plan.offsets(), plan.table().detach().cpu().split([*map(len, topics)])
            pairs = zip(tables, topics, strict=True)
            scorers = [PlanScorer(t.numpy(), at, named) if named else None for t, named in pairs]
        return [*map(self._answer, examples, subgraphs, topics, scorers)]

    def _questions(self, batch: Batch) -> Iterator[tuple[Subgraph, list[Topic]]]:
        fields = (*Subgraph._fields, "topic", "span", "is_class", "prior", "ptr")
        entities, expanded, edge_index, edge_type, topic, span, is_class, prior, ptr = (
            batch[field].cpu().numpy() for field in fields
        )
        # A graph's edges are together, so those that start before a node of `ptr` come first.
        edge_ptr = edge_index[0].searchsorted(ptr)
        for (first, end), edges in zip(
            pairwise(ptr), starmap(slice, pairwise(edge_ptr)), strict=True
        ):
            within, topics = edge_index[:, edges] - first, []
            for number in range(topic[first:end].max(initial=-1) + 1):
                seed, *_ = seeds = first + np.flatnonzero(topic[first:end] == number)
                start, stop = span[seed].tolist()
                topics.append(Topic(entities[seeds], (start, stop), is_class[seed], prior[seed]))
            yield (
                Subgraph(entities[first:end], expanded[first:end], within, edge_type[edges]),
                topics,
            )

    def _searches(self, subgraph: Subgraph, topics: Sequence[Topic]) -> Iterator[Search]:
        """On the batch's subgraph, and then on ones that pass through hubs."""
        yield Search(self.conv, self._lexicon, subgraph, topics)
        for edges in WIDER:
            wider = subgraph_around(self._graph.steps, topics, self.settings.hops, edges, edges)
            yield Search(self.conv, self._lexicon, wider, topics)

    def _lesson(self, example: Example, subgraph: Subgraph, topics: Sequence[Topic]) -> Lesson:
        key = (example.question, example.entities, example.answers)
        if key not in self._lessons:
            for _, search in zip(range(2), self._searches(subgraph, topics), strict=False):
                lesson = find_lesson(search, self._lexicon, example, self.settings.hops)
                if lesson.f1 >= 0.5 or search.blocked == -np.inf:
                    break
            self._lessons[key] = lesson
        if not self._lessons[key].f1:
            self.counts["questions teach nothing, since no path leads to their answers"] += 1
        return self._lessons[key]

    def _answer(
        self, example: Example, subgraph: Subgraph, topics: list[Topic], plan: PlanScorer | None
    ) -> Prediction:
        def declined(note: str) -> Prediction:
            return Prediction(example.id, "", confidence=0.0, answers=(), triples=(), note=note)

        if not topics:
            self.counts["questions got no answer, for want of an entity to start from"] += 1
            return declined("The question names no entity of the graph.")
        wording = cache(partial(Wording, example.question, topics, self._lexicon))
        scorer = plan or wording()
        for search in self._searches(subgraph, topics):
            readings = search.run(scorer, self.settings.hops, self.settings.beam, meets=True)
            if search.blocked <= readings["score"].max(initial=-np.inf):
                break
        else:
            return declined(f"An exact answer would take more than {WIDER[-1]:,} triples to find.")
        if not len(readings):
            return declined("No path of relations from the question's entity fits its words.")

        # Readings that differ may mean the same, and share the probability between them.
        readings = readings[readings["score"] >= readings["score"][0] - scorer.margin]
        if plan is not None and len(readings) > 1 and self.settings.wording:
            scores = readings["score"] + self.settings.wording * wording()(readings, True)
            readings["score"] = (
                scores + np.logaddexp.reduce(readings["score"]) - np.logaddexp.reduce(scores)
            )
            readings = readings[np.argsort(-scores, kind="stable")]
        ends = search.ends(readings)
        agree = ((ends > 0) == (ends[0] > 0)).all(1) & (readings["counts"] == readings["counts"][0])
        confidence = scorer.confidence(readings[agree])
        nodes = np.flatnonzero(ends[0])
        nodes = nodes[np.lexsort((search.entities[nodes], -ends[0, nodes]))]
        steps = [*search.triples(readings[0], nodes)]
        if readings["counts"][0]:
            answers = [str(len(nodes))]
        else:
            entities = self._through_blanks(search.entities[nodes], steps)
            answers = [*dict.fromkeys(map(without_iri, self._graph.names(entities)))]
        triples = self._spelled(steps)
        if not answers:
            return declined("The path ends at blank nodes, which hold nothing.")
        note, aside = judge(
            example.question, search, readings[:1], self._lexicon, self._known, wording
        )
        if note:
            confidence = 0.0
        elif confidence < self.least_confidence:
            note = "No path of relations from the question's entity fits its words."
        elif plan is None and confidence < 1 and _is_close(readings, agree):
            note, confidence = "Paths with different answers fit the words equally well.", 0.0
        if note:
            note += f" The nearest path goes by {', '.join(dict.fromkeys(t[1] for t in triples))}."
        elif aside:
            note = f"No relation was matched to: {', '.join(aside)}."
        return Prediction(
            example.id,
            answers[0],
            confidence=confidence,
            answers=tuple(answers),
            triples=triples,
            note=note or None,
        )

    def _through_blanks(
        self, entities: np.ndarray, steps: list[tuple[int, int, int]]
    ) -> np.ndarray:
        """Puts what each blank node holds in its place, and adds the steps to those."""
        schema, index = self._lexicon.schema, self._graph.steps
        for _ in range(_MAX_BLANK_DEPTH):
            if not len(blanks := entities[schema.is_blank[entities]]):
                break
            types = np.setdiff1d(np.arange(0, len(self._graph.relations), 2), schema.type_edges)
            places, rows = index.rows(blanks, types)
            steps += zip(blanks[places], index.types[rows], index.targets[rows], strict=True)
            entities = np.append(entities[~schema.is_blank[entities]], index.targets[rows])
        return entities[~schema.is_blank[entities]]

    def _spelled(self, steps: Sequence[tuple[int, int, int]]) -> tuple[tuple[str, str, str], ...]:
        """Steps as the graph states them, head first."""
        sources, types, targets = np.array([*dict.fromkeys(steps)], np.int64).T
        heads, tails = map(
            self._graph.names, np.where(types % 2, [targets, sources], [sources, targets])
        )
        relations = [self._graph.relations[type] for type in (types & ~1).tolist()]
        return tuple(dict.fromkeys(zip(heads, relations, tails, strict=True)))


def _is_close(readings: np.ndarray, agree: np.ndarray) -> bool:
    """Whether one that gives another answer by other relations scores almost as the first does."""
    differs = (readings["types"] != readings["types"][0]).any((1, 2))
    differs &= readings["main"] == readings["main"][0]
    return bool((readings["score"][differs & ~agree] > readings["score"][0] - _CLOSE).any())
