"""Scores for a ranking of passages, as `trec_eval` defines them."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from math import log2
from typing import TypeVar

Gold = TypeVar("Gold", bound=Hashable)

DEPTH = 10
"""How many hits the scores need."""


def ranking_scores(
    found: Sequence[Collection[Gold]], grades: Mapping[Gold, float]
) -> dict[str, float]:
    """One question's `recall_at_2`, `recall_at_5`, `recall_at_10`, `ndcg_at_10` and `mrr`.

    They are in percent. A gold passage counts at its first hit only. For nDCG, a hit that holds
    several takes a rank for each, so that no ranking beats the ideal one.

    Args:
        found: For each hit, best first, the gold passages that it is. `mrr` looks at all of them.
        grades: Each gold passage with its gain, which is above 0, as in `Example.relevant`.
    """
    ranks: dict[Gold, int] = {}
    gains: list[float] = []
    for rank, passages in enumerate(found, 1):
        new = {passage for passage in passages if passage not in ranks}
        ranks |= dict.fromkeys(new, rank)
        gains += sorted((grades[passage] for passage in new), reverse=True) or [0]
    scores = {
        f"recall_at_{k}": sum(rank <= k for rank in ranks.values()) / len(grades)
        for k in (2, 5, DEPTH)
    }
    scores[f"ndcg_at_{DEPTH}"] = _dcg(gains) / _dcg(sorted(grades.values(), reverse=True))
    scores["mrr"] = 1 / min(ranks.values()) if ranks else 0
    return {name: 100.0 * value for name, value in scores.items()}


def _dcg(gains: Iterable[float]) -> float:
    return sum(
        gain / log2(rank + 1) for rank, gain in zip(range(1, DEPTH + 1), gains, strict=False)
    )
