"""Wrapper selection: an optimiser proposes subsets, and validation scores a model fitted on each."""

from collections.abc import Callable

import numpy as np

from rimewatch_trainer.fit.predictor import Candidate
from rimewatch_trainer.fit.search.masks import best_mask
from rimewatch_trainer.fit.trials import Trials
from rimewatch_trainer.recipe import Select


def search_subset(
    candidate_for: Callable[[np.ndarray], Candidate],
    costs: np.ndarray,
    keep: int,
    settings: Select,
    trials: Trials,
    seed: int,
) -> np.ndarray:
    """The indexes of the best subset of the columns, which are in order of merit and have these costs."""

    def chosen(mask: np.ndarray) -> np.ndarray:
        # A mask is repaired rather than refused, or a tight cap would leave the search nothing to compare.
        return np.flatnonzero(mask)[:keep] if mask.any() else np.array([0])

    def losses(masks: np.ndarray) -> list[float]:
        subsets = [chosen(mask) for mask in masks]
        scores = trials.score([candidate_for(subset) for subset in subsets])
        return [
            (1 - settings.sparsity) * (1 - score)
            + settings.sparsity * len(subset) / len(costs)
            + settings.cost * costs[subset].sum() / (costs.sum() or 1)
            for subset, score in zip(subsets, scores, strict=False)
        ]

    mask, _ = best_mask(
        settings.method,
        losses,
        len(costs),
        transfer=settings.transfer,
        evaluations=settings.evaluations,
        population=settings.population,
        seed=seed,
    )
    return chosen(mask)
