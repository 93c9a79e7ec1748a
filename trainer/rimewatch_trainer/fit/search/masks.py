"""Searches over bit masks: optimisers that work on bits, and transfers that let the others do so."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from rimewatch_trainer.fit.search import swarms
from rimewatch_trainer.fit.search.run import Objective, Optimiser, Run, minimise


def _taper(power: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: (np.abs(x) / 2) ** power


# The chance that a coordinate sets its bit. For `v` it is the chance that it flips the best mask's bit.
TRANSFERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "s": lambda x: expit(12 * x - 6),  # stretched, as the plain curve never falls below a half on [0, 1]
    "v": np.tanh,
    "t1": _taper(1 / 2),
    "t2": _taper(1),
    "t3": _taper(1 / 3),
    "t4": _taper(1 / 4),
}


def _coins(run: Run, count: int) -> np.ndarray:
    return (run.rng.random((count, run.dims)) < 0.5).astype(float)


def random_masks(run: Run) -> None:
    while True:
        run.evaluate(_coins(run, run.population))


def genetic(run: Run) -> None:
    """Tournaments of four, one-point crossover and bit flips. The best member always survives."""
    members = _coins(run, run.population)
    losses = run.evaluate(members)
    while True:
        children = np.array([_child(run, members, losses) for _ in range(run.population - 1)])
        elite = losses.argmin()
        members, losses = np.vstack([members[elite], children]), np.append(losses[elite], run.evaluate(children))


def _child(run: Run, members: np.ndarray, losses: np.ndarray) -> np.ndarray:
    rivals = run.rng.permutation(len(members))[:4]
    mother, father = members[run.rng.permutation(rivals[np.argsort(losses[rivals], kind="stable")[:2]])]
    cut = run.rng.integers(1, max(2, run.dims)) if run.rng.random() < 0.8 else run.dims
    child = np.concatenate([mother[:cut], father[cut:]])
    return np.where(run.rng.random(run.dims) < 0.1, 1 - child, child)


def binary_pso(run: Run) -> None:
    """Kennedy and Eberhart's binary swarm: a velocity is the log-odds of its bit."""
    x = _coins(run, run.population)
    own_best, own_losses, velocity = x.copy(), run.evaluate(x), np.zeros_like(x)
    while True:
        velocity = swarms.steer(run, velocity, x, own_best)
        x = (run.every() < expit(velocity)).astype(float)
        run.keep_better(own_best, own_losses, x)


def vns(run: Run) -> None:
    """Variable neighbourhood search: flip 1 to 5 bits of the best mask, and start again from 1 after a gain."""
    run.evaluate(_coins(run, 1))
    while True:
        for flips in range(1, 6):
            shaken, before = run.best.copy(), run.best_loss
            chosen = run.rng.permutation(run.dims)[:flips]
            shaken[chosen] = 1 - shaken[chosen]
            if run.evaluate(shaken[None])[0] < before:
                break


ON_BITS: dict[str, Optimiser] = {"ga": genetic, "binary-pso": binary_pso, "vns": vns, "random": random_masks}
BY_TRANSFER: dict[str, Optimiser] = {"pso": swarms.pso, "sboa": swarms.sboa, "hho": swarms.hho, "cuckoo": swarms.cuckoo}


def best_mask(
    method: str, objective: Objective, dims: int, *, transfer: str, evaluations: int, population: int, seed: int
) -> tuple[np.ndarray, float]:
    """The best mask that was really scored, and its loss. A transfer draws a new mask from a point every time."""
    rng = np.random.default_rng([seed, 1])
    best, best_loss = np.zeros(dims, bool), math.inf

    def of_points(points: np.ndarray) -> Sequence[float]:
        nonlocal best, best_loss
        if method in ON_BITS:
            masks = points > 0.5
        else:
            masks = rng.random(points.shape) < TRANSFERS[transfer](points)
            if transfer == "v":
                masks ^= best
        losses = objective(masks)
        for mask, loss in zip(masks, losses, strict=False):
            if loss < best_loss:
                best, best_loss = mask, loss
        return losses

    optimiser = (ON_BITS | BY_TRANSFER)[method]
    minimise(optimiser, of_points, dims, evaluations=evaluations, population=population, seed=seed)
    return best, best_loss
