"""Selectors that grow or shrink a ranked list while watching the validation score."""

from msgspec.structs import replace

from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.fit.predictor import Candidate
from rimewatch_trainer.fit.select.ranking import by_importance
from rimewatch_trainer.fit.trials import Trials
from rimewatch_trainer.recipe import Select


def grow(ranked: list[str], base: Candidate, settings: Select, trials: Trials) -> list[str]:
    """ROSE-BOX: add features in the forest's order until the score is perfect or has stopped rising."""
    step = max(settings.step, -(-len(ranked) // settings.evaluations))  # a small budget still reaches the end
    sizes = [*range(step, len(ranked), step), len(ranked)]
    best, best_score, tried = 0, float("-inf"), 0
    while batch := sizes[tried : best + 1 + settings.patience]:  # all of these are needed, so they can run together
        scores = trials.score([replace(base, features=tuple(ranked[:size])) for size in batch])
        for place, score in enumerate(scores, tried):
            if score > best_score + settings.tolerance:
                best, best_score = place, max(score, best_score)
        tried += len(batch)
        if best_score >= 1 or len(scores) < len(batch):
            break
    return ranked[: sizes[best]]


def eliminate(data: Dataset, keep: int, base: Candidate, settings: Select, trials: Trials, seed: int) -> list[str]:
    """Drop the features that the model leans on least, refitting as it goes, so that twins do not hide each other.

    Of the subsets within `keep`, the smallest that scores within `tolerance` of the best is returned.
    """
    kept = by_importance(data, seed, base.model)
    while len(kept) > keep:
        surplus = len(kept) - keep
        kept = by_importance(data.columns(kept[: -min(surplus, max(settings.step, surplus // 3))]), seed, base.model)
    tried: list[tuple[float, list[str]]] = []
    while scores := trials.score([replace(base, features=tuple(kept))]):
        tried.append((scores[0], kept))
        best = max(score for score, _ in tried)
        good = [place for place, (score, _) in enumerate(tried) if score >= best - max(settings.tolerance, 0)]
        if len(kept) <= settings.step or len(tried) >= min(settings.evaluations, good[-1] + 1 + settings.patience):
            break
        kept = by_importance(data.columns(kept[: -settings.step]), seed, base.model)
    return tried[good[-1]][1]
