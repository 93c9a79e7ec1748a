"""Whether one entrant in a race really did better than another."""

import itertools
from typing import Any

import numpy as np
from scipy import stats

LEVEL = 0.05


def rank_tests(scores: dict[str, list[float]]) -> dict[str, Any]:
    """Tests of scores that are listed by seed. A seed fixes the split, so the entrants' scores are paired."""
    table = np.array(list(scores.values()))
    pairs = list(itertools.combinations(scores, 2))
    raw = [signed_rank_p(scores[first], scores[second]) for first, second in pairs]
    differ = len(scores) >= 3 and np.ptp(table, axis=0).any()
    friedman = stats.friedmanchisquare(*table) if differ else None
    return {
        "mean_ranks": dict(zip(scores, stats.rankdata(-table, axis=0).mean(axis=1).tolist(), strict=True)),
        "friedman": {"chi_square": float(friedman.statistic), "p": float(friedman.pvalue)} if friedman else None,
        "wilcoxon": [
            {
                "first": first,
                "second": second,
                "difference": float(np.mean(scores[first]) - np.mean(scores[second])),
                "p": p,
                "p_holm": corrected,
            }
            for (first, second), p, corrected in zip(pairs, raw, holm(raw), strict=True)
        ],
    }


def signed_rank_p(first: list[float], second: list[float]) -> float:
    """Wilcoxon's two-sided signed-rank test. With n seeds it cannot go below 2 / 2ⁿ."""
    gaps = np.subtract(first, second)
    return float(stats.wilcoxon(gaps[gaps != 0]).pvalue) if np.count_nonzero(gaps) > 1 else 1.0


def holm(raw: list[float]) -> list[float]:
    """Corrected for having made so many comparisons."""
    order = np.argsort(raw)
    corrected = np.empty(len(raw))
    corrected[order] = np.maximum.accumulate(np.array(raw)[order] * np.arange(len(raw), 0, -1))
    return np.minimum(corrected, 1).tolist()


def seeds_needed(entrants: int) -> int:
    """The fewest seeds with which a corrected test could call any difference real."""
    pairs = entrants * (entrants - 1) // 2
    return next(seeds for seeds in itertools.count(1) if pairs * 2 / 2**seeds < LEVEL)
