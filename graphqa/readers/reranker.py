"""How well a text answers a question, by a small cross-encoder that reads the two together."""

from collections.abc import Sequence
from functools import lru_cache

import torch

from graphqa.errors import GraphQAError
from graphqa.readers.compact import load_compact
from graphqa.readers.settings import Weights
from graphqa.text.pretrained import using_transformers

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_MOST_TOKENS = 320  # a passage of the usual greatest length, with its headings and a question


class Reranker:
    def __init__(self, name: str, device: torch.device, weights: Weights) -> None:
        auto_class = "AutoModelForSequenceClassification"
        self._tokenizer, model = load_compact(name, auto_class, "reranker", weights)
        if model.config.num_labels != 1:
            raise GraphQAError(f"'{name}' is no reranker: it must give one score for a text.")
        self._model = model.to(device)

    @using_transformers()
    @torch.no_grad()
    def log_odds(self, question: str, texts: Sequence[str]) -> list[float]:
        """Each text is read alone, so that none pays for padding."""
        options = {"truncation": True, "max_length": _MOST_TOKENS, "return_tensors": "pt"}
        pairs = (self._tokenizer(question, text, **options) for text in texts)
        return [float(self._model(**pair.to(self._model.device)).logits) for pair in pairs]


_cached = lru_cache(maxsize=1)(Reranker)


def load_reranker(name: str, device: torch.device, weights: Weights = "auto") -> Reranker:
    with using_transformers():  # or each of several threads would load its own
        return _cached(name, device, weights)
