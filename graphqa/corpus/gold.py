"""Where in a corpus an example's supporting passages are."""

from collections import defaultdict

import numpy as np

from graphqa.corpus.index import CorpusIndex
from graphqa.corpus.query import Query
from graphqa.example import Document, Example

_CANDIDATES = 40


class GoldPassages:
    """
    Attributes:
        grades: Each supporting passage, with how relevant it is.
        absent: How many of them the corpus lacks.
    """

    def __init__(self, index: CorpusIndex, example: Example) -> None:
        self._index, self.grades, self.absent = index, example.relevant, 0
        # By content, since copies of a passage take one place in the results.
        self._held: dict[int, set[Document]] = defaultdict(set)
        for document in self.grades:
            numbers = _places(index, document)
            self.absent += not numbers
            for key in index.copy_keys[numbers].tolist():
                self._held[key].add(document)

    def __len__(self) -> int:
        return len(self.grades)

    def held_by(self, number: int) -> set[Document]:
        """The supporting passages that this passage of the corpus is."""
        if number >= len(self._index):  # triples
            return set()
        return self._held.get(int(self._index.copy_keys[number]), set())


def _places(index: CorpusIndex, gold: Document) -> list[int]:
    """The passage with its id, or else with its text, spacing aside.

    A user's files may be cut otherwise than the questions quote them. Then it is the passage that
    holds the text, or the neighbours that hold it together. A bare title stands for its document.
    """
    if gold.id and (numbers := index.numbers(gold.id)):
        return numbers
    wanted = _squeezed(gold.text)
    query = Query(index, gold.content)
    candidates = query.by_bm25(_CANDIDATES) if len(index) > _CANDIDATES else np.arange(len(index))
    found = {number: index.passage(number) for number in candidates.tolist()}
    titled = {
        number: _squeezed(passage.text)
        for number, (source, passage) in found.items()
        if gold.title in (passage.title, source, *passage.headings)
        or (wanted and not (gold.title and passage.title))
    }
    if not wanted:
        return list(titled) if gold.title and not gold.id else []
    for texts in (titled, {n: _squeezed(passage.text) for n, (_, passage) in found.items()}):
        if same := [number for number, text in texts.items() if text == wanted]:
            return same
    if holders := [number for number, text in titled.items() if wanted in text]:
        return holders
    return next(filter(None, (_spanning(index, number, wanted) for number in titled)), [])


def _spanning(index: CorpusIndex, number: int, wanted: str) -> list[int]:
    """The passages around this one, in its document, that hold the text between them."""
    texts = {number: _squeezed(index.passage(number)[1].text)}
    for step in (-1, 1):
        other, length = number + step, 0
        while 0 <= other < len(index) and index.documents[other] == index.documents[number]:
            texts[other] = _squeezed(index.passage(other)[1].text)
            other, length = other + step, length + len(texts[other])
            if length >= len(wanted):
                break
    numbers = sorted(texts)
    if (start := "".join(texts[number] for number in numbers).find(wanted)) < 0:
        return []
    ends = np.cumsum([len(texts[number]) for number in numbers])
    return numbers[ends.searchsorted(start, "right") : ends.searchsorted(start + len(wanted)) + 1]


def _squeezed(text: str) -> str:
    return "".join(text.split())
