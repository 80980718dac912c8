"""A beam search over readings of a question, by message passing on its subgraph.

A *reading* starts at a topic and follows a relation at each hop. After a hop it may keep only the
members of a class that the question names, meet the path of another topic, and select the largest
or smallest of what is left. At its end it may count. Each reading of the beam is one channel of a
`RelationalConv`, whose state is the number of walks to each node.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
import torch

from graphqa.knowledge.lexicon import Lexicon
from graphqa.knowledge.subgraph import Subgraph, Topic
from graphqa.nn.relational_conv import RelationalConv

#: Selections. The first two go by the value at the end of a relation, the others by its triples.
NONE, LARGEST, SMALLEST, MOST, FEWEST = SELECTIONS = range(5)
_CHANNELS_AT_ONCE = 32
_MAX_STATES = 20_000_000  # channels times nodes


@cache
def reading_type(topics: int, hops: int) -> np.dtype:
    """Readings are the rows of an array with these fields. Sets of topics are bits of a number."""
    return np.dtype(
        [
            ("main", "i8"),  # the topic at which it starts
            ("used", "?", topics),  # that one, and those whose paths it meets
            ("types", "i8", (topics, hops)),  # each one's edge types, padded with -1
            ("returns", "i8", topics),  # whether it may come back to its topic: 1, 0, -1 for either
            ("states", "i4", (topics, hops + 1)),  # where `Search.states` has each hop's nodes
            ("classes", "i2", (topics, hops + 1)),  # the named classes of all those nodes
            ("blank", "?", (topics, hops + 1)),  # whether they are all blank
            ("sizes", "i4", (topics, hops + 1)),  # and how many there are
            ("meets", "i1", topics),  # the hop after which it meets each
            ("selections", "i8", hops),
            ("keys", "i8", hops),  # the edge type that each selection goes by
            ("covered", "i2"),  # the named classes that play a part
            ("counts", "?"),
            ("score", "f4"),
        ]
    )


class Scorer(Protocol):
    """
    Attributes:
        margin, slack: A reading is dropped that scores so much below the best of its hop, or below
            the best that is whole.
        returns: For each topic, as in `reading_type`.
        selects, counts: Whether such readings are worth trying.
    """

    margin: float
    slack: float
    returns: np.ndarray
    selects: bool
    counts: bool

    def __call__(self, readings: np.ndarray, finished: bool) -> np.ndarray:
        """Each reading's score: as a whole, or else as a beginning of one that scores no more."""


class _Beam(NamedTuple):
    readings: np.ndarray
    x: np.ndarray  # [readings, nodes]

    def where(self, rows: np.ndarray | np.bool_) -> "_Beam":
        return _Beam(self.readings[rows], self.x[rows])

    def __or__(self, other: "_Beam") -> "_Beam":
        return _Beam(_joined(self.readings, other.readings), np.concatenate([self.x, other.x]))


def _joined(readings: np.ndarray, others: np.ndarray) -> np.ndarray:
    """As raw bytes, since NumPy would first compare the two types field by field."""
    raw = np.dtype((np.void, readings.itemsize))
    return np.concatenate([readings.view(raw), others.view(raw)]).view(readings.dtype)


class Search:
    """
    Attributes:
        states: The walks to each node, after each hop of each reading.
        blocked: The best score of a reading that was dropped since it leaves the subgraph.
    """

    def __init__(
        self, conv: RelationalConv, lexicon: Lexicon, subgraph: Subgraph, topics: Sequence[Topic]
    ) -> None:
        self._conv, self._schema, self._steps = conv, lexicon.schema, lexicon.graph.steps
        self._num_types = len(lexicon.graph.relations)
        self.subgraph, self.topics, self.entities = subgraph, topics, subgraph.entity_id
        self._seeds = np.zeros((len(topics), len(self.entities)), np.float32)
        numbers = np.arange(len(topics)).repeat([len(topic.entities) for topic in topics])
        self._seeds[numbers, np.arange(len(numbers))] = 1
        self._classes = [number for number, topic in enumerate(topics) if topic.is_class]
        self._class_bits = np.zeros(lexicon.graph.num_entities if self._classes else 0, np.int16)
        for number in self._classes:
            self._class_bits[self._schema.members(topics[number].entities)] |= 1 << number
        self._is_outer = ~subgraph.is_expanded
        self._is_named = ~self._schema.is_blank[self.entities]
        self._measures: dict[tuple[int, int], tuple[np.ndarray, int]] = {}
        self.states: list[np.ndarray] = []
        self.blocked = -np.inf

    def run(
        self, scorer: Scorer, hops: int, beam: int, meets: bool, goal: np.ndarray | None = None
    ) -> np.ndarray:
        """The whole readings that lead anywhere, best first.

        Args:
            meets: Whether to try readings with several topics.
            goal: Nodes, one of which the last hop must reach.
        """
        self._scorer, self._width = scorer, max(min(beam, _MAX_STATES // len(self.entities)), 1)
        named = [number for number, topic in enumerate(self.topics) if not topic.is_class]
        branches = None
        if meets and len({self.topics[number].span for number in named}) > 1:
            branches = self._walk(named, hops, is_branch=True)
        return self._walk(range(len(self.topics)), hops, False, branches, goal)

    def ends(self, readings: np.ndarray) -> np.ndarray:
        """`[readings, nodes]`: the walks to the nodes at which each ends."""
        rows = np.arange(len(readings)), readings["main"]
        states = [self.states[state] for state in readings["states"][rows].max(1)]
        return np.array(states, np.float32).reshape(-1, len(self.entities))

    def _walk(
        self,
        mains: Sequence[int],
        hops: int,
        is_branch: bool,
        branches: np.ndarray | None = None,
        goal: np.ndarray | None = None,
    ) -> np.ndarray:
        readings = np.zeros(len(mains), reading_type(len(self.topics), hops))
        readings["main"], readings["types"], readings["returns"] = mains, -1, self._scorer.returns
        readings["used"][np.arange(len(mains)), mains] = True
        beam, found = self._recorded(_Beam(readings, self._seeds[list(mains)]), 0), readings[:0]
        self._floor = -np.inf
        for hop in range(hops):
            last = goal if hop + 1 == hops else None
            beam = self._in_named_classes(self._followed(beam, hop, last))
            if not len(beam.x):
                break
            if last is not None:
                beam = beam.where(beam.x[:, last].any(1))
            for topic in range(len(self.topics)) if branches is not None else ():
                beam = self._met(beam, hop, branches[branches["main"] == topic])  # type: ignore[index]
            if self._scorer.selects and not is_branch:
                beam = self._selected(beam, hop)
            beam = self._recorded(beam, hop + 1)
            whole = beam.readings.copy()
            if self._scorer.counts and not is_branch:
                is_value = np.isfinite(self._schema.values[self.entities])
                counting = whole[beam.x[:, ~is_value].any(1)]
                counting["counts"] = True
                whole = _joined(whole, counting)
            whole["score"] = self._scorer(whole, True)
            found = _joined(found, whole)
            self._floor = found["score"].max(initial=-np.inf) - self._scorer.slack
            if not len((beam := beam.where(beam.readings["score"] > self._floor)).x):
                break
        return found[np.argsort(-found["score"], kind="stable")]

    def _followed(self, beam: _Beam, hop: int, goal: np.ndarray | None) -> _Beam:
        """One hop on, along the likeliest relations that lead anywhere."""
        onward = self._types_from(beam.x)
        if goal is not None:
            leaving = self._steps.types_from(
                self.entities[goal], np.ones((1, len(goal)), bool), self._num_types
            )
            onward &= leaving[0, np.arange(self._num_types) ^ 1]
        parents, types = onward.nonzero()
        readings = beam.readings[parents]
        readings["types"][np.arange(len(types)), readings["main"], hop] = types
        kept = self._best(readings, beam.readings["score"].max() if hop else -np.inf)
        if (outside := beam.x * self._is_outer).any():
            cut = self._types_from(outside)[parents[kept], types[kept]]
            self.blocked = readings["score"][kept[cut]].max(initial=self.blocked)
            kept = kept[~cut]
        readings, x = readings[kept], self._passed(beam.x[parents[kept]], types[kept])

        # A reading parts in two at the first step that could lead back to its topic.
        rows, main = np.arange(len(readings)), readings["main"]
        returns, back = readings["returns"][rows, main], x * self._seeds[main]
        beam = _Beam(readings, np.where(returns[:, None] == 1, x, x - back))
        if len(parting := np.flatnonzero((returns < 0) & back.any(1))):
            returning = readings[parting]
            readings["returns"][parting, main[parting]] = 0
            returning["returns"][np.arange(len(parting)), main[parting]] = 1
            beam |= _Beam(returning, x[parting])
        return beam.where(beam.x.any(1))

    def _passed(self, x: np.ndarray, types: np.ndarray) -> np.ndarray:
        """Passes each row of `x` along the edges of its type."""
        _, _, edge_index, edge_type = self.subgraph
        passed, order = np.empty_like(x), types.argsort()
        for start in range(0, len(x), _CHANNELS_AT_ONCE):
            rows = order[start : start + _CHANNELS_AT_ONCE]
            relation = np.zeros((self._num_types, len(rows)), np.float32)
            relation[types[rows], np.arange(len(rows))] = 1
            # The other edges would carry only zeros.
            live = np.flatnonzero(x[rows].any(0).take(edge_index[0]))
            live = live[relation.any(1).take(edge_type.take(live))]
            inputs = (x[rows].T.copy(), edge_index[:, live], edge_type[live], relation)
            passed[rows] = self._conv(*map(torch.from_numpy, inputs)).numpy().T
        return passed

    def _in_named_classes(self, beam: _Beam) -> _Beam:
        """Where a hop reaches members of a class that the question names, it keeps only those."""
        if not self._classes:
            return beam
        bits = self._class_bits[self.entities]
        narrowed = beam.where(~beam.x[:, bits > 0].any(1))
        for number in self._classes:
            is_member = bits >> number & 1 > 0
            readings, x = beam.where(beam.x[:, is_member].any(1))
            narrowed |= _Beam(readings, x * is_member)
        return narrowed

    def _met(self, beam: _Beam, hop: int, branches: np.ndarray) -> _Beam:
        """Adds the readings that keep only what the path of one more topic also reaches."""
        if not len(branches := branches[: max(self._width // 8, 4)]):
            return beam
        topic, reached = branches["main"][0], self.ends(branches) > 0
        rivals = [other.span == self.topics[topic].span for other in self.topics]
        free = ~beam.readings["used"][:, rivals].any(1, keepdims=True)
        parents, paths = (free & (beam.x @ reached.T > 0)).nonzero()
        readings = beam.readings[parents]
        for field in ("used", "types", "returns", "states", "classes", "blank", "sizes"):
            readings[field][:, topic] = branches[field][paths, topic]
        readings["meets"][:, topic] = hop + 1
        readings["covered"] |= branches["covered"][paths]
        kept = self._best(readings, beam.readings["score"].max(initial=-np.inf))
        return beam | _Beam(readings[kept], beam.x[parents[kept]] * reached[paths[kept]])

    def _selected(self, beam: _Beam, hop: int) -> _Beam:
        """Adds the readings that keep only the nodes with the greatest or least of something."""
        schema, sizes = self._schema, np.count_nonzero(beam.x, axis=1)
        usable = np.repeat([schema.is_numeric, ~schema.is_numeric], 2, 0)  # [4, edge types]
        usable[:, schema.type_edges] = False
        options = self._types_from(beam.x)[:, None] & usable
        options[sizes == 1, MOST - 1 :] = False
        parents, selections, keys = options.nonzero()
        readings = beam.readings[parents]
        readings["selections"][:, hop], readings["keys"][:, hop] = selections + 1, keys
        kept = self._best(readings, beam.readings["score"].max(initial=-np.inf))
        readings, x = readings[kept], beam.x[parents[kept]]
        for selection, key in {*zip(selections[kept] + 1, keys[kept], strict=True)}:
            rows = (readings["selections"][:, hop] == selection) & (readings["keys"][:, hop] == key)
            measure, classes = self._measure(selection, key)
            measured = np.where(x[rows] > 0, measure, -np.inf)
            # A value that is no number makes the greatest NaN, which selects nothing.
            x[rows] *= (measured == measured.max(1, keepdims=True)) & (measured > -np.inf)
            readings["covered"][rows] |= classes
        left = np.count_nonzero(x, axis=1)
        is_idle = (selections[kept] + 1 >= MOST) & (left == sizes[parents[kept]])
        return beam | _Beam(readings, x).where((left > 0) & ~is_idle)

    def _measure(self, selection: int, key: int) -> tuple[np.ndarray, int]:
        """What a selection wants most of, for each node, and the named classes that it counts.

        It is read from the index, since the subgraph lacks the triples of hubs and of its rim.
        """
        if (selection, key) not in self._measures:
            nodes, rows = self._steps.rows(self.entities, np.array([key]))
            targets, classes = self._steps.targets[rows], 0
            sign = 1 if selection in (LARGEST, MOST) else -1
            if selection in (LARGEST, SMALLEST):
                measure = np.full(len(self.entities), -np.inf)
                with np.errstate(invalid="ignore"):
                    np.maximum.at(measure, nodes, sign * self._schema.values[targets])
            else:
                if self._classes and (bits := self._class_bits[targets]).any():
                    nodes, classes = nodes[bits > 0], np.bitwise_or.reduce(bits)
                measure = sign * np.bincount(nodes, minlength=len(self.entities))
            self._measures[selection, key] = measure, classes
        return self._measures[selection, key]

    def _recorded(self, beam: _Beam, hops: int) -> _Beam:
        """Notes what the nodes are after so many hops, for scorers and for the triples."""
        readings, x = beam
        place = np.arange(len(readings)), readings["main"], hops
        readings["states"][place] = len(self.states) + place[0]
        self.states.extend(x)
        readings["sizes"][place] = np.count_nonzero(x, axis=1)
        readings["blank"][place] = x @ self._is_named == 0
        for number in self._classes:
            outside = self._class_bits[self.entities] >> number & 1 == 0
            readings["classes"][place] |= (~x[:, outside].any(1)).astype(np.int16) << number
        readings["covered"] |= readings["classes"][place]
        return beam

    def _types_from(self, x: np.ndarray) -> np.ndarray:
        return self._steps.types_from(self.entities, x > 0, self._num_types)

    def _best(self, readings: np.ndarray, rival: float) -> np.ndarray:
        """Scores the readings, and gives the places of those that stay in the beam."""
        readings["score"] = scores = self._scorer(readings, False)
        best = np.argsort(-scores, kind="stable")[: self._width]
        return best[
            scores[best] > max(scores.max(initial=rival) - self._scorer.margin, self._floor)
        ]

    def triples(self, reading: np.void, nodes: np.ndarray) -> Iterator[tuple[int, int, int]]:
        """The source, edge type and target of the steps of one walk to each of these end nodes."""
        main = reading["main"]
        for topic in sorted(
            np.flatnonzero(reading["used"]).tolist(), key=lambda topic: topic != main
        ):
            if topic == main:
                stages = walks = self._walks(reading, topic, nodes)
            else:
                walks = self._walks(reading, topic, stages[reading["meets"][topic]])
            types = reading["types"][topic].tolist()
            for walk in self.entities[walks.T].tolist():
                yield from zip(walk, types, walk[1:], strict=False)
        for hop in np.flatnonzero(reading["selections"]):
            key, chosen = int(reading["keys"][hop]), np.unique(self.entities[stages[hop + 1]])
            places, rows = self._steps.rows(chosen, np.array([key]))
            targets = self._steps.targets[rows]
            if self._measure(reading["selections"][hop], key)[1]:
                places, targets = (a[self._class_bits[targets] > 0] for a in (places, targets))
            yield from zip(
                chosen[places].tolist(), [key] * len(rows), targets.tolist(), strict=False
            )

    def _walks(self, reading: np.void, topic: int, nodes: np.ndarray) -> np.ndarray:
        """`[hops + 1, nodes]`, found from the end backwards."""
        _, _, (sources, targets), edge_type = self.subgraph
        types, walks = reading["types"][topic], [nodes]
        for hop in np.flatnonzero(types >= 0)[::-1]:
            before = self.states[reading["states"][topic, hop]] > 0
            edges = np.flatnonzero((edge_type == types[hop]) & before[sources])[::-1]
            source_of = np.empty(len(self.entities), np.int64)
            source_of[targets[edges]] = sources[edges]
            walks.append(source_of[walks[-1]])
        return np.array(walks[::-1])
