"""One optimisation: its budget, its random numbers and the best point so far."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

# Losses of a batch of points, in order. Giving fewer than were asked for ends the search.
Objective = Callable[[np.ndarray], Sequence[float]]


class _Spent(Exception):
    pass


class Run:
    """An optimiser loops for ever; `evaluate` ends it, so that all of them get the same number of evaluations.

    Random numbers are drawn between batches only. How a batch is shared among workers therefore changes nothing.
    """

    def __init__(self, objective: Objective, dims: int, evaluations: int, population: int, seed: int) -> None:
        self.objective = objective
        self.dims = dims
        self.evaluations = evaluations
        self.population = population
        self.rng = np.random.default_rng(seed)
        self.losses: list[float] = []
        self.best = np.zeros(dims)
        self.best_loss = math.inf

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        allowed = points[: self.evaluations - len(self.losses)]
        losses = self.objective(allowed) if len(allowed) else []
        for point, loss in zip(allowed, losses, strict=False):
            self.losses.append(float(loss))
            if loss < self.best_loss:
                self.best, self.best_loss = point.copy(), float(loss)
        if len(losses) < len(points):
            raise _Spent
        return np.array(losses, float)

    def start(self) -> tuple[np.ndarray, np.ndarray]:
        """A uniform first population and its losses."""
        points = self.rng.random((self.population, self.dims))
        return points, self.evaluate(points)

    def schedule(self, passes: int = 1) -> Iterator[float]:
        """For each iteration, the share of the search that will be done after it: the papers' t/T."""
        first = len(self.losses)
        while True:
            done = len(self.losses) - first + passes * self.population
            yield min(1.0, done / max(1, self.evaluations - first))

    def keep_better(self, points: np.ndarray, losses: np.ndarray, moved: np.ndarray, *, strict: bool = False) -> None:
        """Try each member's move, and keep in place those that are no worse. Standing still costs no evaluation."""
        moved = np.clip(moved, 0, 1)
        moves = (moved != points).any(axis=1)
        moves |= not moves.any()  # or a population that has converged would never spend its budget
        tried = losses.copy()
        tried[moves] = self.evaluate(moved[moves])
        kept = tried < losses if strict else tried <= losses
        points[kept], losses[kept] = moved[kept], tried[kept]

    def each(self) -> np.ndarray:
        """One uniform draw for each member, as a column."""
        return self.rng.random((self.population, 1))

    def every(self) -> np.ndarray:
        """One uniform draw for each coordinate of each member."""
        return self.rng.random((self.population, self.dims))

    def levy(self) -> np.ndarray:
        """Lévy steps with β = 1.5, by Mantegna's method."""
        over, under = self.rng.standard_normal((2, self.population, self.dims))
        return 0.6966 * over / np.abs(under) ** (2 / 3)

    def anyone(self, points: np.ndarray) -> np.ndarray:
        """A random member for each member."""
        return points[self.rng.integers(len(points), size=len(points))]


Optimiser = Callable[[Run], None]


def minimise(
    optimiser: Optimiser, objective: Objective, dims: int, *, evaluations: int, population: int, seed: int
) -> Run:
    run = Run(objective, dims, evaluations, population, seed)
    with contextlib.suppress(_Spent):
        optimiser(run)
    return run
