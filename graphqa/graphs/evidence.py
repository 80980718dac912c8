"""The evidence graph: BAG's graph over the passages that are read, with ConceptNet's paths.

Its nodes are the question's words, the passages, their sentences and the names that they mention.
The manual's page on evidence lists its fields.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from graphqa.corpus.embedder import DEFAULT_ENCODER, load_embedder
from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.graphs.builder import GraphBuilder
from graphqa.graphs.evidence_nodes import EDGE_TYPES, MENTION, Nodes
from graphqa.graphs.evidence_words import QUESTION, Features, Text, Words, read_text, terms_of
from graphqa.graphs.question_graph import QuestionGraph
from graphqa.knowledge.conceptnet import ConceptNet
from graphqa.registry import Settings, register_builder
from graphqa.text.names import opening_topic
from graphqa.text.sentences import Span, sentence_spans
from graphqa.text.tokens import tokenize

#: A step along any other relation is known only as a step.
RELATIONS = (
    *("RelatedTo", "IsA", "Synonym", "Antonym", "FormOf", "DerivedFrom", "PartOf", "HasA"),
    *("AtLocation", "UsedFor", "CapableOf", "HasProperty", "SimilarTo", "Causes", "HasContext"),
)
_STEPS = {
    name + way: 2 * at + 2 + bool(way)
    for at, name in enumerate(RELATIONS)
    for way in ("", "_reverse")
}
_PATHS_TO_A_WORD, _LONGEST_PATH = 3, 4
_TEXTS_REMEMBERED, _OPENING_CHARACTERS = 512, 200
_WRONG_ANSWERS = 0.25  # a reader errs, and its answer must still be cited


class _Part(NamedTuple):
    doc: int
    title: str
    text: Text
    sentences: list[Span]
    first_sentence: int


class EvidenceGraphSettings(Settings):
    adjustable = frozenset({"embedder", "conceptnet"})

    embedder: str = DEFAULT_ENCODER
    """Gives each word its vector in context: a hub model, or a folder."""
    conceptnet: str = "none"
    """An index, whose paths from the question to the passages' words join the graph."""


@register_builder("evidence")
class EvidenceBuilder(GraphBuilder):
    """Reads all of an example's documents, which should be its chosen passages in chain order."""

    settings_type = EvidenceGraphSettings
    half_precision = frozenset({"x", "link_x", "word_x", "word_vector"})

    def __init__(self, settings: EvidenceGraphSettings, **arguments: Any) -> None:
        super().__init__(settings, **arguments)
        try:
            embedder = self.record("embedder", load_embedder(settings.embedder, self.device))
        except GraphQAError as error:  # its advice is for a corpus
            raise GraphQAError(str(error).replace("--set encoder=", "--set embedder=")) from error
        self._read = lru_cache(_TEXTS_REMEMBERED)(partial(read_text, embedder=embedder))
        # It is not recorded, since a network reads the paths of any index, or of none.
        named = settings.conceptnet != "none"
        self._conceptnet = ConceptNet.load(settings.conceptnet) if named else None

    def survey(self, examples: Iterable[Example]) -> str:
        return self._conceptnet.fingerprint if self._conceptnet else ""

    def graph(self, example: Example) -> Data:
        # Capitals and a question mark change nothing, since people often type neither.
        question = example.question.lower().rstrip("?. \n")
        question = f"{question if terms_of(question) else 'what'}?"
        texts = [question, *(document.content for document in example.documents)]
        parts = [part for doc in range(len(texts) - 1) for part in self._parts(example, doc)]
        words = Words(
            [self._read(question, first=0), *(part.text for part in parts)],
            [part.sentences for part in parts],
        )
        nodes = Nodes(words, [part.title for part in parts])
        owner = np.array([*(part.doc for part in parts), QUESTION])
        before = np.array([*(part.first_sentence for part in parts), 0])
        places = zip(owner[words.doc].tolist(), words.span.tolist(), strict=True)
        spellings = [texts[doc + 1][start:end] for doc, (start, end) in places]
        features = {
            "x": nodes.features(),
            "link_x": nodes.link_features(),
            "word_x": words.features(spellings) | nodes.word_features(),
        }
        names = {field: list(columns) for field, columns in features.items()}
        names["edge_type"] = EDGE_TYPES
        paths, path_fields = self._paths(texts, words)
        arrays = {
            **{field: _columns(own) for field, own in features.items()},
            **nodes.fields(),
            **path_fields,
            "doc": owner[nodes.doc],
            "number": nodes.number + before[nodes.doc] * (nodes.number >= 0),
            "word_vector": words.vector.astype(np.float32),
            "word_term": words.term,
            "word_doc": owner[words.doc],
            "word_span": words.span,
            "word_closest": words.closest,
            "num_words": np.array([len(words)]),
        }
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return QuestionGraph(**tensors, paths=paths, feature_names=names, num_nodes=len(nodes.kind))

    def label(self, example: Example, graph: Data) -> Tensor:
        """For each word: its place in the answer, from 1; whether its sentence supports the
        answer, or -1 if that is unknown; and the `answer_marks` of an answer to cite."""
        segment, doc = graph.word_sentence.numpy(), graph.word_doc.numpy()
        facts = set(example.supporting_facts)
        places = zip(graph.doc.tolist(), graph.number.tolist(), strict=True)
        is_fact = np.array([place in facts for place in places], bool)[segment]
        is_gold = np.isin(doc, example.supporting)
        in_answer = np.zeros(len(doc))
        for among in (is_fact, is_gold, doc != QUESTION):
            for answer in example.answers:
                if not in_answer.any() and not _is_polar(answer):
                    in_answer = _occurrences(graph, answer) * among
        if not in_answer.any() and not facts and example.answers:
            in_answer = _paraphrase(graph, example)

        support = is_fact.astype(float)
        if not facts:
            support = np.isin(segment, segment[in_answer > 0]).astype(float)
            several = len(example.supporting) > 1 or bool(example.candidates)
            unknown = (is_gold | (not example.supporting)) & (several or not in_answer.any())
            support[unknown & (support == 0)] = -1

        draw, told = random.Random(example.id), (example.answers or [""])[0]
        mentions = np.flatnonzero(graph.kind == MENTION)
        if facts and len(mentions) and not _is_polar(told) and draw.random() < _WRONG_ANSWERS:
            own = np.flatnonzero(graph.word_mention == draw.choice(mentions))
            start, end = graph.word_span[own[0], 0], graph.word_span[own[-1], 1]
            told = example.documents[doc[own[0]]].content[start:end]
        labels = torch.from_numpy(np.column_stack([in_answer, support])).float()
        return torch.cat([labels, answer_marks(graph, told)], dim=1)

    def why_empty(self, example: Example, graph: Data) -> str:
        return "" if (graph.word_doc != QUESTION).any() else "their documents have no words"

    def tally(self, example: Example, graph: Data) -> None:
        super().tally(example, graph)
        self.counts["paths"] += len(graph.paths)

    def _parts(self, example: Example, doc: int) -> Iterator[_Part]:
        """Short paragraphs are packed into one passage, even if each is about someone else. So
        one that opens with another full name than the last is a passage of its own in the graph."""
        document, spans = example.documents[doc], content_spans(example, doc)
        text = self._read(document.content, first=len(document.content) - len(document.text))
        cuts, last = [0], ""
        for number, (start, end) in enumerate(spans if "\n\n" in document.text else ()):
            if not number or document.content[start - 2 : start] == "\n\n":
                name = opening_topic(tokenize(document.content[start:end][:_OPENING_CHARACTERS]))
                if " " in name:  # any sentence begins with one capital
                    cuts += [number] * (last not in ("", name))
                    last = name
        rows = [0, *np.searchsorted(text.span[:, 0], [spans[at][0] for at in cuts[1:]]), None]
        for (first, stop), own in zip(pairwise([*cuts, len(spans)]), pairwise(rows), strict=True):
            words = Text(*(column[slice(*own)] for column in text))
            yield _Part(doc, "" if first else document.title, words, spans[first:stop], first)

    def _paths(self, texts: Sequence[str], words: Words) -> tuple[list[Any], dict[str, np.ndarray]]:
        """For each word that paths reach, the shortest few. A path's beginning is a path too."""
        found: dict[tuple[str, ...], tuple[Any, ...]] = {}
        if self._conceptnet:
            select = partial(self._conceptnet.paths, texts[0], texts[1:], match="phrase")
            # The paper's trees keep two neighbours of a concept, so the others are added.
            for concepts, relations, score in select(strategy="single-hop") + select():
                for count in range(1, len(concepts)):
                    found.setdefault(concepts[: count + 1], (relations[:count], score))
        roots = {term: at for at, term in enumerate(words.term[words.in_question].tolist())}
        paths: list[Any] = []
        arrivals: dict[int, list[list[int]]] = defaultdict(list)
        for concepts in sorted(found, key=len):
            root, goal = ([0, *terms_of(concepts[at].replace("_", " "))][-1] for at in (0, -1))
            if root in roots and goal != root and len(arrivals[goal]) < _PATHS_TO_A_WORD:
                steps = [_STEPS.get(name, 1) for name in found[concepts][0]]
                padding = [0] * (_LONGEST_PATH - len(steps))
                arrivals[goal].append([len(paths), roots[root], *steps, *padding])
                paths.append([concepts, *found[concepts]])
        goals = [term for term, own in arrivals.items() if own]
        reached = np.flatnonzero(np.isin(words.term, goals) & ~words.in_question)
        slots = np.zeros((len(reached), _PATHS_TO_A_WORD, 2 + _LONGEST_PATH), np.int64)
        for row, term in enumerate(words.term[reached].tolist()):
            slots[row, : len(arrivals[term])] = arrivals[term]
        return paths, {
            "path_word": reached,
            "path_number": slots[..., 0].copy(),
            "path_root": slots[..., 1].copy(),
            "path_steps": slots[..., 2:].copy(),
            "num_reached": np.array([len(reached)]),
        }


def spans_of(example: Example, doc: int) -> list[Span]:
    """The sentences of a document's `text`: the data set's own if it numbers them."""
    starts = example.sentence_starts[doc] if example.sentence_starts else None
    return sentence_spans(example.documents[doc].text, starts)


def content_spans(example: Example, doc: int) -> list[Span]:
    """The same sentences, by their places in its `content`."""
    first = len(example.documents[doc].content) - len(example.documents[doc].text)
    return [(start + first, end + first) for start, end in spans_of(example, doc)]


def answer_marks(graph: Data, answer: str) -> Tensor:
    """For each word: whether it lies in the whole answer, its share of the answer's words, and
    whether the answer is yes or no."""
    polar, parts = _is_polar(answer), terms_of(answer, stop_words=False) or terms_of(answer)
    shares = np.isin(graph.word_term.numpy(), parts) / max(len(parts), 1)
    marks = np.column_stack([_occurrences(graph, answer) > 0, shares]) * (not polar)
    return torch.from_numpy(np.column_stack([marks, np.full(len(marks), polar)])).float()


def _is_polar(answer: str) -> bool:
    return answer.lower().strip(" .") in ("yes", "no")


def _occurrences(graph: Data, answer: str) -> np.ndarray:
    """Each word's place, from 1, in a run of words that spells the answer; else 0."""
    words, wanted = graph.word_term.numpy(), terms_of(answer)
    places, starts = np.zeros(len(words)), np.arange(len(words) - len(wanted) + 1)
    for at, term in enumerate(wanted):
        starts = starts[words[starts + at] == term]
    for at in range(len(wanted)):
        places[starts + at] = at + 1
    return places


def _paraphrase(graph: Data, example: Example) -> np.ndarray:
    """For an answer in other words: its words in the sentence that has most, if that is half."""
    words, segment = graph.word_term.numpy(), graph.word_sentence.numpy()
    asked, best, places = terms_of(example.question), 0.5, np.zeros(len(words))
    for answer in example.answers:
        shares = answer_marks(graph, answer)[:, 1].numpy() * ~np.isin(words, asked)
        first = np.unique(np.column_stack([segment, words]), axis=0, return_index=True)[1]
        sums = np.bincount(segment[first], shares[first])
        if sums.max() >= best:
            best, own = sums.max(), (segment == sums.argmax()) & (shares > 0)
            places = own.cumsum() * own
    return places


def _columns(features: Features) -> np.ndarray:
    return np.column_stack(list(features.values())).astype(np.float32)
