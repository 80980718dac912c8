"""What a graph says of its own entities: their classes, their values, and which are blank."""

import re
from functools import cached_property

import numpy as np

from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.knowledge.naming import term_of

# The terms of RDF and of Wikidata, and what tables call them.
_TYPE, _SUBCLASS = ("type", "instanceof", "p31", "isa"), ("subclassof", "p279")
_NUMBER = re.compile(r"[+-]?(\d+|[1-9]\d{0,2}(,\d{3})+|(?=\.\d))(\.\d+)?([eE][+-]?\d{1,2})?")
_DATE = re.compile(r"([+-]?\d{4,9})-(\d\d)(?:-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d))?)?)?(\W.*|Z)?")
_DATED = re.compile(
    r"1\d{3}|20\d\d|-?\d{4}-\d\d.*|\d\d?[./]\d\d?[./]\d{4}|(\d\d? )?\w{3,9}( \d\d?,)? [12]\d{3}"
)


def value_of(name: str) -> float:
    """A number, or an ISO date as a year and a fraction that keeps its order. Otherwise NaN."""
    if _NUMBER.fullmatch(name):
        return float(name.replace(",", ""))
    if date := _DATE.fullmatch(name):
        return sum(int(part) / 100**place for place, part in enumerate(date.groups("0")[:6]))
    return np.nan


class Schema:
    def __init__(self, graph: KnowledgeGraph) -> None:
        self._graph, self._steps = graph, graph.steps
        # In ConceptNet, `IsA` joins words, and most words would be classes.
        terms = [*map(term_of, graph.relations[::2])] * graph.index.keeps_spelling
        self.type_edges = np.array([2 * n for n, t in enumerate(terms) if t in _TYPE], np.int64)
        self._subclass = np.array([2 * n for n, t in enumerate(terms) if t in _SUBCLASS], np.int64)

    def classes_of(self, entity: int) -> np.ndarray:
        return self._steps.neighbours(np.array([entity]), self.type_edges)

    def with_subclasses(self, classes: np.ndarray) -> np.ndarray:
        new = classes
        while len(new := np.setdiff1d(self._steps.neighbours(new, self._subclass + 1), classes)):
            classes = np.append(classes, new)
        return classes

    def members(self, classes: np.ndarray) -> np.ndarray:
        return self._steps.neighbours(classes, self.type_edges + 1)

    def is_class(self, entity: int) -> bool:
        types = np.append(self.type_edges, self._subclass) + 1
        return bool(len(self.type_edges) and self._steps.has(entity, types))

    @cached_property
    def values(self) -> np.ndarray:
        """Each entity's `value_of`."""
        spellings, starts, _ = self._graph.index.spellings
        firsts = np.isin(spellings[starts[:-1]], np.frombuffer(b"+-.0123456789", np.uint8))
        values = np.full(len(firsts), np.nan)
        values[firsts] = [*map(value_of, self._graph.names(np.flatnonzero(firsts)))]
        return values

    @cached_property
    def is_numeric(self) -> np.ndarray:
        """For each edge type, whether it mostly leads to a value."""
        steps, size = self._steps, len(self._graph.relations)
        votes = np.bincount(steps.types, np.isfinite(self.values)[steps.targets] - 0.5, size)
        return (votes > 0) & (np.arange(size) % 2 == 0)

    @cached_property
    def is_date(self) -> np.ndarray:
        """For each edge type, whether a sample of its triples mostly leads to years or dates."""
        steps, found = self._steps, np.zeros(len(self._graph.relations), bool)
        order = np.argsort(steps.types, kind="stable")
        starts = steps.types[order].searchsorted(np.arange(len(found) + 1))
        for type in range(0, len(found), 2):
            rows = order[starts[type] : starts[type + 1]]
            names = self._graph.names(steps.targets[rows[:: len(rows) // 20 + 1]])
            found[type] = np.mean([bool(_DATED.fullmatch(n)) for n in names] or [False]) >= 0.8
        return found

    @cached_property
    def is_blank(self) -> np.ndarray:
        """For each entity, whether it is one of RDF's blank nodes and has no label."""
        spellings, starts, _ = self._graph.index.spellings
        seconds = spellings.take(starts[:-1] + 1, mode="clip")
        return (spellings[starts[:-1]] == ord("_")) & (seconds == ord(":"))
