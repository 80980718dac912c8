"""Text and triples as one source.

For each question, the entities that it and its best passages name get a passage each, which states
their triples. These are indexed with the passages near the question and those that the triples lead
to. So the one builder joins both kinds by their entities, and no triple is ever embedded.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from graphqa.corpus.expansion import nearby
from graphqa.corpus.hits import Hit, TripleHit
from graphqa.corpus.index import CorpusIndex
from graphqa.corpus.mentions import IN_TITLE, LOWER_CASE, OPENING, TOPIC, WHOLE, find_mentions
from graphqa.corpus.query import Query
from graphqa.corpus.rows import NEW_DOCUMENT, Rows, content, starts_of
from graphqa.corpus.source import Source
from graphqa.corpus.synonyms import synonyms, term_similarities
from graphqa.corpus.terms import FLAG_BITS, encode, is_term
from graphqa.corpus.vectors import best, quantized
from graphqa.documents.passage import Passage
from graphqa.errors import GraphQAError
from graphqa.knowledge.facts import Facts, facts_of
from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.knowledge.naming import spaced
from graphqa.storage.files import StrPath

#: The most entities whose triples join a question's graph.
MAX_SUBJECTS = 10
_PASSAGES_LINKED, _PASSAGES_REACHED, _FOR_A_NAME, _MOST_MEMBERS = 4, 16, 3, 1000
_LEAST_CHANCE = 0.02
_LONGEST_VALUE = 500  # characters that are read. A hit's `triples` hold all.
_ABOUT = TOPIC | OPENING | IN_TITLE
_ID = "triples:"


class _Lead(NamedTuple):
    """Why an entity may matter: how it was written, and the passage that led to it, if one did."""

    chance: float
    written: str = ""
    passage: int = -1


class _Subject(NamedTuple):
    entity: int
    lead: _Lead
    facts: Facts

    @property
    def passage(self) -> Passage:
        """A paragraph for each triple."""
        name, written = self.facts.name, self.lead.written
        lines = (_sentence(*fact.triple) for fact in self.facts.facts)
        aliases = (written,) if written and written.lower() != name.lower() else ()
        id = f"{_ID}{self.entity}"
        return Passage(
            "\n\n".join(lines), _plain(name), document=self.entity, aliases=aliases, id=id
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class JoinedSource(Source):
    """A corpus with a knowledge graph. An entity's triples are numbered after all passages."""

    knowledge: KnowledgeGraph
    _parts: list[tuple[str, int, "_Part"]] = field(default_factory=list, init=False, repr=False)

    def around(self, question: str, size: int) -> Source:
        for before, other_size, part in self._parts[:1]:
            if (before, other_size) == (question, size):
                return part
        part = self._joined(self.query(question), size)
        self._parts[:] = [(question, size, part)]
        return part

    def unknown_words(self, question: str) -> list[str]:
        size = next((size for _, size, _ in self._parts[:1]), _PASSAGES_REACHED)
        lacking = self.around(question, size).query(question).unknown_words()
        return [word for word in super().unknown_words(question) if word in lacking]

    def triples(self, id: str) -> Hit | None:
        """Those with this `Hit.id`, chosen with no question in view."""
        number = id.removeprefix(_ID)
        if number == id or not number.isdecimal() or len(number) > 18:
            return None
        if (entity := int(number)) >= self.knowledge.num_entities:
            return None
        facts = facts_of(self.knowledge, entity, (), lambda _: 0)
        return self.hit_of(_Subject(entity, _Lead(1), facts), 0)

    def hit_of(self, subject: _Subject, score: float, **route: Any) -> Hit:
        passage = subject.passage
        return TripleHit(
            str(self.knowledge.index.folder),
            passage.title,
            passage.text,
            float(score),
            number=len(self.index) + subject.entity,
            id=passage.id or "",
            triples=tuple(fact.triple for fact in subject.facts.facts),
            partial=subject.facts.partial,
            **route,
        )

    def _joined(self, query: Query, size: int) -> "_Part":
        index, passages, chances = self.index, np.zeros(0, np.int64), np.zeros(0)
        if query.present.any():
            passages, chances, _ = nearby(query, size)
        subjects = self._subjects(query, passages, chances)
        if not subjects:
            return _Part(index, self.device, _whole=self, _query=query)
        written = Rows.of_passages("", [subject.passage for subject in subjects])
        passages = np.union1d(passages, _reached(query, written, subjects))
        rows = Rows.joined([index.rows_at(passages), written])
        rows.breaks[0] = NEW_DOCUMENT
        rows.breaks[1 : len(passages)][np.diff(passages) > 1] = NEW_DOCUMENT
        codes = np.vstack([index.codes[passages], *_vectors(query, written, subjects)])
        joined = CorpusIndex.assemble(rows, codes, index.settings, index.encoder_fingerprint)
        numbers = np.append(passages, [len(index) + subject.entity for subject in subjects])
        return _Part(
            joined,
            self.device,
            _whole=self,
            _query=Query(joined, query.question, self.device, whole=query),
            _numbers=numbers,
            _subjects={len(index) + subject.entity: subject for subject in subjects},
        )

    def _subjects(self, query: Query, passages: np.ndarray, chances: np.ndarray) -> list[_Subject]:
        """Best first, going on along the triples whose relations fit the question."""
        graph, leads = self.knowledge, dict[int, _Lead]()

        def offer(entity: int, lead: _Lead) -> None:
            leads[entity] = max(leads.get(entity, lead), lead)

        @cache
        def fit(relation: str) -> float:
            alike = term_similarities(_tokens(relation), query.terms, synonyms())
            return float(alike.max(initial=0))

        for entity, written, chance in self._named(query.question, True):
            offer(entity, _Lead(2 * chance, written))
        for passage, own in zip(passages[:_PASSAGES_LINKED].tolist(), chances, strict=False):
            text = content(self.index.passage(passage)[1])
            for entity, written, chance in self._named(text, False):
                offer(entity, _Lead(chance * min(own / chances[0], 1), written, passage))
        named = sorted(leads, key=leads.__getitem__, reverse=True)[: 2 * MAX_SUBJECTS]
        subjects, done, stated = list[_Subject](), set[int](), set[tuple[str, str, str]]()
        while len(subjects) < MAX_SUBJECTS and (waiting := leads.keys() - done):
            lead, entity = max((leads[entity], entity) for entity in waiting)
            if lead.chance < _LEAST_CHANCE:
                break
            done.add(entity)
            facts = _unstated(facts_of(graph, entity, named, fit), stated)
            # A genre or a country has only samples to give, of which the question wants none.
            is_idle = all(r in facts.partial and fit(r) < 0.5 for (_, r, _), _, _ in facts.facts)
            if not facts.facts or (is_idle and lead.chance < 1):
                continue
            subjects.append(_Subject(entity, lead, facts))
            for triple, other, chance in facts.facts:
                stated.add(triple)
                offer(other, _Lead(0.8 * chance * lead.chance, passage=lead.passage))
        return subjects

    def _named(self, text: str, is_question: bool) -> Iterator[tuple[int, str, float]]:
        """Entities, as written, with the chance that each is meant and leads somewhere."""
        found = self.knowledge.linker.scan(text)
        degrees = self.knowledge.steps.degrees(np.array([id for id, _, _ in found], np.int64))
        for (entity, start, end), degree in zip(found, degrees.tolist(), strict=True):
            if not is_term(_tokens(written := text[start:end])).any():  # only stop words
                continue
            chance = 1.0 if " " in written else 0.5
            if written.islower():
                chance *= 0.3 if is_question and text[1:].islower() else 0.1
            elif written.isdigit():
                chance *= 0.1
            # A part of a longer name is another thing.
            before, after = text[max(start - 30, 0) : start], text[end : end + 2]
            words = before.split() if before.endswith(" ") else []
            goes_back = len(words) > 1 and words[-1].istitle() and words[-1].isalpha()
            if goes_back or (after[:1] == " " and after[1:].isupper()):
                chance *= 0.15
            yield entity, written, chance / (1 if is_question else max(degree / 20, 1) ** 0.5)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Part(Source):
    """What one question may draw on. With no triple near, that is the whole corpus."""

    _whole: JoinedSource
    _query: Query
    _numbers: np.ndarray | None = None
    _subjects: dict[int, _Subject] = field(default_factory=dict)

    def query(self, question: str) -> Query:
        return self._query

    def numbers(self, places: np.ndarray) -> np.ndarray:
        return places if self._numbers is None else self._numbers[places]

    def hit(self, number: int, score: float, **route: Any) -> Hit:
        if subject := self._subjects.get(int(number)):
            return self._whole.hit_of(subject, score, **route)
        return self._whole.hit(number, score, **route)

    def passage(self, number: int) -> Passage:
        subject = self._subjects.get(number)
        return subject.passage if subject else self._whole.passage(number)


def open_knowledge(knowledge: StrPath | KnowledgeGraph) -> KnowledgeGraph:
    graph = knowledge if isinstance(knowledge, KnowledgeGraph) else KnowledgeGraph.load(knowledge)
    if not graph.index.keeps_spelling:
        raise GraphQAError(
            f"{graph.index.folder} holds concepts. Pass it as --conceptnet, or index its file "
            "with `graphqa index-triples`."
        )
    return graph


def joined(source: Source, knowledge: StrPath | KnowledgeGraph | None) -> Source:
    if knowledge is None:
        return source
    graph = open_knowledge(knowledge)
    return JoinedSource(source.index, source.device, source.without, source.where, knowledge=graph)


def _unstated(facts: Facts, stated: Collection[tuple[str, str, str]]) -> Facts:
    """Without the way back to an earlier subject, unless that would spoil a whole list."""
    sizes = Counter(fact.triple[1] for fact in facts.facts)

    def is_repeat(head: str, relation: str, tail: str) -> bool:
        is_listed = sizes[relation] > 1 and relation not in facts.partial
        return head != facts.name and (head, relation, tail) in stated and not is_listed

    return facts._replace(facts=[fact for fact in facts.facts if not is_repeat(*fact.triple)])


def _reached(query: Query, written: Rows, subjects: Sequence[_Subject]) -> np.ndarray:
    """The passages about the entities of the triples, or else those that name them."""
    index, found = query.index, dict[int, float]()
    mentions, starts = find_mentions(
        written.tokens, starts_of(written.token_sizes), index.names, False
    )
    chances = np.repeat([subject.lead.chance for subject in subjects], np.diff(starts))
    seen = set()
    for (entity, role, _, _), chance in zip(mentions.tolist(), chances.tolist(), strict=True):
        if role & (WHOLE | LOWER_CASE) != WHOLE or entity in seen:
            continue
        seen.add(entity)
        start, end = index.member_starts[entity : entity + 2].tolist()
        rows = slice(start, min(end, start + _MOST_MEMBERS))
        passages, is_about = index.members[rows], index.member_roles[rows] & _ABOUT > 0
        odds = is_about + query.bm25[passages] / query.best_bm25 + 1 / (end - start)
        odds *= query.present[passages]
        for at in best(odds, _FOR_A_NAME).tolist():
            found[passages[at]] = max(found.get(passages[at], 0), chance * odds[at])
    ranked = sorted(filter(found.get, found), key=found.__getitem__, reverse=True)
    return np.array(ranked[:_PASSAGES_REACHED], np.int64)


def _vectors(query: Query, written: Rows, subjects: Sequence[_Subject]) -> Iterator[np.ndarray]:
    """Stand-ins for embeddings, from the question's terms that are held and the passage that led
    there. The rest of each is random, as the rest of a text is unrelated to the question."""
    index, terms = query.index, query.term_vectors()
    rows = np.split(written.tokens >> FLAG_BITS, np.cumsum(written.token_sizes)[:-1])
    for subject, tokens in zip(subjects, rows, strict=True):
        if not (channels := terms.shape[1]):
            yield np.zeros(0, np.int8)
            continue
        held = (query.terms[:, None] == tokens).any(1)
        vector = (query.shares * held) @ terms + 0.4 * _noise(channels)[subject.entity % 64]
        if subject.lead.passage >= 0:
            vector += 0.2 * index.vectors.rows(np.array([subject.lead.passage]))[0]
        yield quantized(vector)


@cache
def _noise(channels: int) -> np.ndarray:
    return np.random.default_rng(0).normal(0, channels**-0.5, (64, channels))


@lru_cache(maxsize=30_000)
def _tokens(name: str) -> np.ndarray:
    return np.array(encode(_plain(spaced(name))), np.int64)


def _sentence(head: str, relation: str, tail: str) -> str:
    if len(tail) > _LONGEST_VALUE:
        tail = tail[:_LONGEST_VALUE] + " …"
    return f"{_plain(head)} {_plain(spaced(relation)).lower()} {_plain(tail)}."


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").split())
