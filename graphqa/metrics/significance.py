"""How much of a mean score, or of the difference of two, may be the luck of examples and seeds.

Scores are arrays `[seeds, examples]`. Draws are seeded, so the same scores give the same figures.
"""

import numpy as np

_DRAWS = 5000


def interval(scores: np.ndarray) -> tuple[float, float]:
    """The mean's 95% bootstrap interval, over examples and over seeds."""
    return _middle(_resampled(scores.mean(0)) + _seed_noise(scores, stream=1))


def paired_test(scores: np.ndarray, baseline: np.ndarray) -> tuple[tuple[float, float], float]:
    """The 95% interval of the gain over `baseline` on the same examples, and a two-sided p-value.

    The test swaps the two scores of each example at random, which for right and wrong answers of
    single runs is McNemar's exact test. Seeds are resampled on each side separately.
    """
    gains = scores.mean(0) - baseline.mean(0)
    noise = _seed_noise(scores, stream=1) - _seed_noise(baseline, stream=2)
    generator = np.random.default_rng(3)
    swapped = [generator.choice([-1.0, 1.0], shape) @ gains for shape in _blocks(len(gains))]
    by_chance = np.abs(np.concatenate(swapped) / len(gains) + noise)
    as_large = int((by_chance >= abs(gains.mean()) - 1e-9).sum())
    return _middle(_resampled(gains) + noise), (as_large + 1) / (_DRAWS + 1)


def _resampled(values: np.ndarray) -> np.ndarray:
    generator = np.random.default_rng(0)
    return np.concatenate([generator.choice(values, s).mean(1) for s in _blocks(len(values))])


def _blocks(examples: int) -> list[tuple[int, int]]:
    """The shapes in which all draws are made, a few megabytes at a time."""
    rows = max(1_000_000 // examples, 1)
    return [(min(rows, _DRAWS - start), examples) for start in range(0, _DRAWS, rows)]


def _seed_noise(scores: np.ndarray, stream: int) -> np.ndarray:
    """How the mean moves when the seeds are drawn again; zeros for a single seed."""
    means = scores.mean(1) - scores.mean()
    return np.random.default_rng(stream).choice(means, (_DRAWS, len(means))).mean(1)


def _middle(draws: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(draws, [2.5, 97.5]).tolist()
    return low, high
