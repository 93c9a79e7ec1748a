"""The tuning stage of the pipeline."""

import numpy as np

from rimewatch_trainer.fit.predictor import CLASSIFIERS, Candidate
from rimewatch_trainer.fit.search import swarms
from rimewatch_trainer.fit.search.bayes import bayes
from rimewatch_trainer.fit.search.run import Optimiser, minimise
from rimewatch_trainer.fit.trials import Trials
from rimewatch_trainer.fit.tune.space import decode
from rimewatch_trainer.recipe import Space, Tune

TUNERS: dict[str, Optimiser] = {
    "bayes": bayes,
    "rime": swarms.rime,
    "pso": swarms.pso,
    "hho": swarms.hho,
    "ao": swarms.aquila,
    "fox": swarms.fox,
    "gbo": swarms.gbo,
    "random": swarms.random_search,
}


def tune(base: Candidate, settings: Tune, trials: Trials, seed: int) -> Candidate:
    """The best candidate found, or the untuned one if the search found nothing better."""
    space = search_space(base, settings)
    if not space:
        return base
    trials.begin("untuned", 1)
    (untuned,) = trials.score([base])
    # A parameter with one choice is no dimension to search.
    fixed = {name: choices[0] for name, choices in space.items() if isinstance(choices, list) and len(choices) == 1}
    space = {name: choices for name, choices in space.items() if name not in fixed} or space

    def at(point: np.ndarray) -> Candidate:
        return base.with_params(fixed | decode(space, point))

    def losses(points: np.ndarray) -> list[float]:
        return [1 - score for score in trials.score([at(point) for point in points])]

    trials.begin(f"tuning ({settings.method})", settings.evaluations)
    optimiser = TUNERS[settings.method]
    run = minimise(
        optimiser, losses, len(space), evaluations=settings.evaluations, population=settings.population, seed=seed
    )
    return at(run.best) if run.best_loss < 1 - untuned else base


def search_space(base: Candidate, settings: Tune) -> Space:
    """Empty if there is nothing to tune."""
    if settings.method == "none":
        return {}
    usual = CLASSIFIERS[base.model.kind].space
    return settings.space or {name: choices for name, choices in usual.items() if name not in base.model.params}
