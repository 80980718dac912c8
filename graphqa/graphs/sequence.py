"""The documents as one sequence of tokens, for models that read them word by word."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from graphqa.example import Example
from graphqa.text.tfidf import tfidf_order
from graphqa.text.tokens import Tokens, sentence_numbers


class TokenSequence:
    """The documents end to end, the one most like the question first, so a cut loses least."""

    def __init__(self, example: Example, documents: Sequence[Tokens], limit: int) -> None:
        self._documents = documents
        self._order = tfidf_order(example.question, [tokens.text for tokens in documents])
        self._offsets = torch.zeros(len(documents), dtype=torch.int)
        total = 0
        for doc in self._order:
            self._offsets[doc] = total
            total += len(documents[doc])
        self.length = min(total, limit or total)
        self.cut_tokens = total - self.length

    def fields(self, question: Tokens) -> dict[str, Tensor]:
        tokens = ((doc, i) for doc in self._order for i in range(len(self._documents[doc])))
        rows, ordered = [], [self._documents[doc] for doc in self._order]
        sentences = dict(zip(self._order, sentence_numbers(ordered), strict=True))
        numbers: dict[str, int] = {}  # equal words get equal numbers, whatever their case
        for doc, i in islice(tokens, self.length):
            text = self._documents[doc]
            word = text.words[i]
            number = numbers.setdefault(word.lower(), len(numbers))
            rows.append(
                (doc, i, number, sentences[doc][i], word[0].isupper(), text.starts[i], text.ends[i])
            )
        table = torch.from_numpy(np.array(rows, np.int32).reshape(-1, 7))
        return {
            "context_doc": table[:, 0],
            "context_token": table[:, 1],
            "context_word": table[:, 2],
            "context_sentence": table[:, 3],
            "context_capital": table[:, 4],
            "context_span": table[:, 5:],
            "context_length": torch.tensor([self.length]),
            "query_word": torch.tensor([numbers.get(word.lower(), -1) for word in question.words]),
        }

    def locate(self, doc: Tensor, token_span: Tensor) -> Tensor:
        """Spans of documents as spans of the sequence. Those past the cut come out empty."""
        return (token_span + self._offsets[doc, None]).clamp(max=self.length).int()
