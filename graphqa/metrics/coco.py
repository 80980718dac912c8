"""BLEU, ROUGE-L and CIDEr with the conventions of the COCO caption scorers, as fractions."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

Words = Sequence[str]
Ngram = tuple[str, ...]

_ORDERS = (1, 2, 3, 4)
_ROUGE_BETA = 1.2
_CIDER_SIGMA = 6.0


class Attempt(NamedTuple):
    """A predicted answer beside the gold ones."""

    words: Words
    references: Sequence[Words]


def bleu(attempts: Sequence[Attempt]) -> list[float]:
    """Corpus-level BLEU-1 to BLEU-4 (Papineni et al. 2002)."""
    length = sum(len(words) for words, _ in attempts)
    reference_length = sum(map(_closest_length, attempts))
    brevity = math.exp(min(0.0, 1 - reference_length / length)) if length else 0.0
    scores, product = [], 1.0
    for order in _ORDERS:
        matched = written = 0
        for words, references in attempts:
            allowed: Counter[Ngram] = Counter()
            for reference in references:
                allowed |= _ngrams(reference, order)
            ngrams = _ngrams(words, order)
            matched += (ngrams & allowed).total()
            written += ngrams.total()
        product *= (matched + 1e-15) / (written + 1e-9)  # COCO's guard against 0 / 0
        scores.append(brevity * product ** (1 / order))
    return scores


def rouge_l(attempt: Attempt) -> float:
    """ROUGE-L (Lin 2004), from the best precision and, separately, the best recall."""
    words, references = attempt
    if not words:
        return float(not all(references))
    precision = recall = 0.0
    for reference in filter(None, references):
        common = _longest_common_subsequence(words, reference)
        precision = max(precision, common / len(words))
        recall = max(recall, common / len(reference))
    weight = _ROUGE_BETA**2
    return (1 + weight) * precision * recall / (recall + weight * precision) if recall else 0.0


def cider(attempts: Sequence[Attempt]) -> float:
    """CIDEr-D (Vedantam et al. 2015), from 0 to 10. An n-gram's rarity is judged in this set."""
    total = 0.0
    for order in _ORDERS:
        frequency = Counter(
            ngram
            for _, references in attempts
            for ngram in {ngram for words in references for ngram in _ngrams(words, order)}
        )
        for words, references in attempts:
            predicted = _tf_idf(_ngrams(words, order), frequency, len(attempts))
            for reference in references:
                gold = _tf_idf(_ngrams(reference, order), frequency, len(attempts))
                gap = len(words) - len(reference)
                penalty = math.exp(-(gap**2) / (2 * _CIDER_SIGMA**2))
                total += penalty * _clipped_cosine(predicted, gold) / len(references)
    return 10 * total / len(_ORDERS) / len(attempts)


def _ngrams(words: Words, order: int) -> Counter[Ngram]:
    return Counter(tuple(words[start : start + order]) for start in range(len(words) - order + 1))


def _closest_length(attempt: Attempt) -> int:
    """The length of the reference nearest in length; of two as near, the shorter."""
    return min(sorted(map(len, attempt.references)), key=lambda n: abs(n - len(attempt.words)))


def _longest_common_subsequence(first: Words, second: Words) -> int:
    row = [0] * (len(second) + 1)
    for word in first:
        above, row = row, [0]
        for column, other in enumerate(second):
            row.append(above[column] + 1 if word == other else max(above[column + 1], row[-1]))
    return row[-1]


def _tf_idf(ngrams: Counter[Ngram], frequency: Counter[Ngram], size: int) -> dict[Ngram, float]:
    return {
        ngram: count * math.log(size / max(1, frequency[ngram])) for ngram, count in ngrams.items()
    }


def _clipped_cosine(predicted: dict[Ngram, float], gold: dict[Ngram, float]) -> float:
    """Clipping stops a prediction from gaining by repeating itself."""
    dot = sum(min(predicted.get(ngram, 0.0), weight) * weight for ngram, weight in gold.items())
    return dot / (math.hypot(*predicted.values()) * math.hypot(*gold.values())) if dot else 0.0
