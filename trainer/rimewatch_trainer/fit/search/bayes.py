"""Bayesian optimisation over the unit cube, by Optuna's tree-structured Parzen estimator."""

import numpy as np
import optuna

from rimewatch_trainer.fit.search.run import Run


def bayes(run: Run) -> None:
    """Asks for `run.population` points at a time, so that workers have something to share."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    random_trials = int(np.clip(run.evaluations // 3, 2, 10))
    sampler = optuna.samplers.TPESampler(seed=int(run.rng.integers(2**31)), n_startup_trials=random_trials)
    study = optuna.create_study(sampler=sampler)
    while True:
        trials = [study.ask() for _ in range(run.population)]
        points = np.array([[trial.suggest_float(str(dim), 0, 1) for dim in range(run.dims)] for trial in trials])
        for trial, loss in zip(trials, run.evaluate(points), strict=True):
            study.tell(trial, loss)
