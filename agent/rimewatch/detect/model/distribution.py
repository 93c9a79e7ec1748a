"""How a model's ordinary rows and their scores are spread, and how far one such spread is from another."""

from typing import Any

import msgspec
import numpy as np

from rimewatch.meter.layout import Rows

SCORE_CUTS = [0.001, 0.01, 0.05, 0.2]  # of the probability of any attack
FEWEST_ROWS = 200
MOVERS, NAMED_FEATURES = 5, 3


class Distribution(msgspec.Struct):
    """For each feature and then the score: the upper ends of its bins, and the share of the rows in each."""

    cuts: list[list[float]]
    shares: list[list[float]]

    @classmethod
    def of(cls, values: Rows, scores: Rows, weights: Rows | None = None) -> "Distribution":
        deciles = np.quantile(values, np.arange(1, 10) / 10, axis=0, weights=weights, method="inverted_cdf")
        cuts = [*(np.unique(column).tolist() for column in deciles.T), SCORE_CUTS]
        return cls(cuts, [each.round(4).tolist() for each in _shares(cuts, values, scores, weights)])

    def drift(self, features: list[str], values: Rows, scores: Rows) -> dict[str, Any]:
        """Total variation distances, from 0 to 1: the share of the rows that would have to change bins."""
        found = _shares(self.cuts, values, scores, None)
        *each, of_scores = (float(np.abs(a - b).sum() / 2) for a, b in zip(found, self.shares, strict=True))
        furthest = np.argsort(np.negative(each), kind="stable")[:MOVERS]
        return {
            "rows": round(float(np.mean(np.take(each, furthest))), 3),  # many features are nearly always 0
            "scores": round(of_scores, 3),
            "features": [features[place] for place in furthest[:NAMED_FEATURES]],
            "samples": len(values),
        }


def _shares(cuts: list[list[float]], values: Rows, scores: Rows, weights: Rows | None) -> list[Rows]:
    counts = [
        np.bincount(np.searchsorted(np.array(ends, np.float32), column), weights, len(ends) + 1)
        for ends, column in zip(cuts, [*values.T, scores], strict=True)
    ]
    return [each / each.sum() for each in counts]
