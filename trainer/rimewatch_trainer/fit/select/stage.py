"""The selection stages of the pipeline."""

from dataclasses import replace as replace_fields

import numpy as np
from msgspec.structs import replace

from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.fit.balance import Weighted, balance
from rimewatch_trainer.fit.predictor import Candidate
from rimewatch_trainer.fit.prepare import PIXELS, fit_preparation
from rimewatch_trainer.fit.select import ranking, stepwise
from rimewatch_trainer.fit.select.wrapper import search_subset
from rimewatch_trainer.fit.trials import Trials, sample
from rimewatch_trainer.recipe import Prepare, Recipe, Select

USUAL_KEEP = {"anova": 15, "vmf": 10, "eliminate": 20}  # the first two are their papers'
RANKING_ROWS = 3  # times `search_rows`: a ranking is made once, so it can afford more
FEWER = "fewer features, for the report"
TIME_SHARE = 0.5  # of what is left, when another search follows


def select_features(data: Dataset, recipe: Recipe, trials: Trials, seed: int) -> list[str]:
    settings, everything = recipe.select, len(data.features)
    keep = min(everything, settings.keep or USUAL_KEEP.get(settings.method, everything))
    keep = min(keep, recipe.limits.features or everything)
    if settings.method == "all" and keep == everything:
        return data.features
    base = _stand_in(Candidate((), recipe.prepare, recipe.model), settings)
    view = _ranking_view(sample(data, recipe.search_rows * RANKING_ROWS, seed), base.prepare, seed)
    stage = f"selection ({settings.method})"
    time_share = 1 if recipe.tune.method == "none" and recipe.pixels.method == "all" else TIME_SHARE
    match settings.method:
        case "all":
            return ranking.by_importance(view, seed)[:keep]
        case "anova":
            return ranking.by_anova(view)[:keep]
        case "vmf":
            return ranking.by_vmf(view, keep, seed)[:keep]
    stepwise_evaluations = min(settings.evaluations, -(-keep // settings.step))
    if settings.method == "eliminate":
        trials.begin(stage, stepwise_evaluations, time_share)
        return stepwise.eliminate(view, keep, base, settings, trials, seed)
    # A wrapper's subsets are cut to their best-ranked members. A forest ranks twins side by side; a booster does not.
    capped = settings.method != "forest" and keep < everything
    ranked = ranking.by_importance(view, seed, ranking.BOOSTER if capped else ranking.FOREST)
    if settings.method == "forest":
        trials.begin(stage, stepwise_evaluations, time_share)
        return stepwise.grow(ranked[:keep], base, settings, trials)

    def named(subset: np.ndarray) -> Candidate:
        return replace(base, features=tuple(ranked[index] for index in subset))

    trials.begin(stage, settings.evaluations, time_share)
    costs = np.array([settings.costs.get(name, 1.0) for name in ranked])
    return list(named(search_subset(named, costs, keep, settings, trials, seed)).features)


def select_pixels(candidate: Candidate, recipe: Recipe, trials: Trials, seed: int) -> tuple[int, ...] | None:
    settings = recipe.pixels
    if settings.method == "all":
        return None
    base = _stand_in(candidate, settings)
    order = np.random.default_rng(seed).permutation(PIXELS)  # so that `keep` does not favour the top of the image

    def showing(subset: np.ndarray) -> Candidate:
        return replace(base, pixels=tuple(sorted(order[subset].tolist())))

    trials.begin(f"pixels ({settings.method})", settings.evaluations, 1 if recipe.tune.method == "none" else TIME_SHARE)
    return showing(search_subset(showing, np.ones(PIXELS), settings.keep or PIXELS, settings, trials, seed)).pixels


def score_fewer(features: tuple[str, ...], recipe: Recipe, trials: Trials) -> None:
    """For the report's curve, where the selector itself tried few sizes or none. The features are best first."""
    if recipe.select.method in USUAL_KEEP:
        base = _stand_in(Candidate((), recipe.prepare, recipe.model), recipe.select)
        sizes = sorted({-(-len(features) // parts) for parts in (1, 2, 4, 8)})
        trials.begin(FEWER, len(sizes))
        trials.score([replace(base, features=features[:size]) for size in sizes])


def _stand_in(candidate: Candidate, settings: Select) -> Candidate:
    return replace(candidate, prepare=settings.prepare or candidate.prepare, model=settings.model or candidate.model)


def _ranking_view(data: Dataset, prepare: Prepare, seed: int) -> Dataset:
    """The rows as the model would be given them, short of an image, so that columns are still features."""
    values = fit_preparation(replace(prepare, image="none"), data).apply(data.values)
    rows = balance(prepare, Weighted(values, data.labels, data.weights), seed)
    return replace_fields(data, **rows._asdict(), groups=None, times=None, stands_for=None, copies=None)
