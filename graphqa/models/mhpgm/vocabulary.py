"""The words that a decoder can write, and each example's own that it can only copy."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from graphqa.example import Example
from graphqa.text.tokens import tokenize

UNKNOWN, START, END = range(3)
_MARKS = ["<unknown>", "<start>", "<end>"]
_NO_SPACE_BEFORE = {",", ";", ":", ")", "'s", "n't"}


def lower_words(text: str) -> list[str]:
    return [word.lower() for word in tokenize(text).words]


def answer_words(answer: str) -> list[str]:
    """Without a closing full stop, which some writers of answers add and others do not."""
    words = lower_words(answer)
    return words[:-1] if words[-1:] == ["."] else words


def frequent_words(examples: Iterable[Example], min_count: int, min_contexts: int) -> list[str]:
    """A context counts once, however many questions in a row it has."""
    counts: Counter[str] = Counter()
    contexts: Counter[str] = Counter()
    for documents, group in groupby(examples, key=lambda example: example.documents):
        texts = [document.content for document in documents]
        texts += [text for example in group for text in (example.question, *example.answers)]
        own = Counter(word for text in texts for word in lower_words(text))
        counts.update(own)
        contexts.update(own.keys())
    return sorted(w for w, n in counts.items() if n >= min_count and contexts[w] >= min_contexts)


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = [*_MARKS, *words]
        self.ids = {word: id for id, word in enumerate(words, len(_MARKS))}

    def __len__(self) -> int:
        return len(self.words)


class Context:
    """An example's tokens, numbered by the vocabulary and past its end.

    Attributes:
        places: The document, start and end of each token.
    """

    def __init__(
        self, vocabulary: Vocabulary, example: Example, places: Sequence[Sequence[int]]
    ) -> None:
        self._vocabulary, self.places = vocabulary, places
        self._texts = [document.content for document in example.documents]
        self.words = [self._texts[doc][start:end] for doc, start, end in places]
        self._own: dict[str, int] = {}
        self.ids = [
            vocabulary.ids.get(word) or self._own.setdefault(word, len(vocabulary) + len(self._own))
            for word in map(str.lower, self.words)
        ]

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._vocabulary.ids.get(word) or self._own.get(word, UNKNOWN) for word in words]

    def word(self, id: int) -> str:
        known = self._vocabulary.words
        return known[id] if id < len(known) else self.words[self.ids.index(id)]

    def decode(self, ids: Sequence[int], sources: Sequence[int]) -> str:
        """The words as text. What was copied keeps the capitals and spacing of its source.

        Args:
            sources: For each word, the token that was attended to most among those that spell it;
                any token if none does.
        """
        text, previous = "", None
        for id, source in zip(ids, sources, strict=True):
            if previous is not None and self.ids[previous + 1 : previous + 2] == [id]:
                source = previous + 1
            copied = self.ids[source : source + 1] == [id]
            word = self.words[source] if copied else self.word(id)
            if copied and previous == source - 1:
                (doc, _, end), (next_doc, start, _) = self.places[previous], self.places[source]
                joined = (doc, end) == (next_doc, start)
            else:
                joined = not text or word in _NO_SPACE_BEFORE
            text += word if joined else f" {word}"
            previous = source if copied else None
        return text
