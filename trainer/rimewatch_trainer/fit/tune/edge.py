"""The edge objective: the smallest, fastest model that holds the untuned one's quality and false-positive rate.

One fit is many candidates. Its first rounds are a smaller model, and the odds of benign can be raised afterwards, so
both are read off the fit and not searched for.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.checks import Cost, largest_kb
from rimewatch_trainer.fit.balance import thin
from rimewatch_trainer.fit.predictor import Candidate, Exported, fit_candidate
from rimewatch_trainer.fit.workers import Fold
from rimewatch_trainer.metrics import confusion
from rimewatch_trainer.recipe import Limits, Recipe
from rimewatch_trainer.tables.splits import folds

BENIGN_ODDS = (1.0, 1.5, 2.5, 4.0, 7.0, 12.0, 20.0)
HANDFUL = 30  # a class of this many rows counts half in F1, since one row more or less swings its score
F1_SLACK = 20  # F1 may fall by this many times the tolerance on accuracy
FALSE_POSITIVE_SHARE = 0.7  # of the untuned model's: the best of many candidates is partly lucky
FALSE_POSITIVE_STEP = 0.25  # this much above the untuned rate is as bad as missing accuracy by the whole tolerance
NEAR_MISS = 4  # to the search, falling short by this many tolerances is as bad as four times the cost
CAP_POWER = 4  # ... and so is being two fifths over a cap


class Point(NamedTuple):
    """A model that can be read off one fit, and its figures over the folds."""

    params: dict[str, Any]
    benign_odds: float
    accuracy: float
    f1: float
    false_positive_rate: float
    size: float  # bytes
    work: float  # what latency is proportional to


def profile_fold(candidate: Candidate, fold: Fold, seed: int) -> list[tuple[dict[str, Any], float, float, np.ndarray]]:
    """For each stage of a fit: its parameters, size and work, and a confusion matrix for each of BENIGN_ODDS."""
    predictor, held = fit_candidate(candidate, fold.fitted, seed), fold.held.columns(candidate.features)
    size, seen, benign = len(predictor.to_onnx()), predictor.spread.argmax(axis=1), held.benign_index
    attacks = np.flatnonzero(seen != benign)
    stages = []
    for stage in predictor.classifier.stages(predictor.preparation.apply(held.values)):
        likeliest = attacks[stage.scores[:, attacks].argmax(axis=1)]
        lead = stage.scores[np.arange(len(held)), likeliest] - stage.scores[:, seen == benign].max(1, initial=-np.inf)
        verdicts = (np.where(lead > math.log(odds), seen[likeliest], benign) for odds in BENIGN_ODDS)
        matrices = [confusion(held.labels, each, len(held.classes), held.stands_for) for each in verdicts]
        stages.append((stage.params, size * stage.size_share, stage.work or size, np.array(matrices)))
    return stages


class EdgeObjective:
    """A loss below 1 is the share of the untuned model's cost at which a candidate holds its quality.

    From 1 to 2 it falls short of that quality, and above 2 it breaks a cap. The first candidate scored is the untuned.
    """

    job = staticmethod(profile_fold)

    def __init__(self, data: Dataset, recipe: Recipe, seed: int, untuned_cost: Cost) -> None:
        self.rows = recipe.tune.search_rows or recipe.search_rows
        self.untuned_cost = untuned_cost  # measured, on a fit of all the rows
        self.limits, self._tolerance, self._benign = recipe.limits, recipe.tune.tolerance, data.benign_index
        self._data, self._seed, self._splits = data, seed, folds(data, recipe.folds, seed)
        counts = np.bincount(data.labels, minlength=len(data.classes))
        self._class_weights = counts / (counts + HANDFUL)
        self._one_benign_row = 1 / max(counts[self._benign], 1)
        self.profiles: list[tuple[Candidate, list[Point]]] = []

    @property
    def identity(self) -> object:
        return "edge", BENIGN_ODDS, self._class_weights

    def held_out(self) -> list[tuple[np.ndarray, Dataset]]:
        data, sides = self._data, []
        for fitted, held in self._splits:
            shares = np.ones(len(held)) if data.stands_for is None else data.stands_for[held]
            kept, shares = thin(data.labels[held], shares * data.weights[held], self.rows, self._seed)
            sides.append((fitted, data.rows(held[kept]).standing_for(shares)))
        return sides

    def combine(self, by_fold: list[Any]) -> list[Point]:
        points = []
        for stage in zip(*by_fold, strict=False):
            params, sizes, works, matrices = zip(*stage, strict=True)
            cost = float(np.mean(sizes)), float(np.mean(works))
            for odds, matrix in zip(BENIGN_ODDS, np.sum(matrices, axis=0), strict=True):
                points.append(Point(params[0], odds, *self._quality(matrix), *cost))
        return points

    def score(self, candidate: Candidate, result: list[Any]) -> float:
        points = [Point(*point) for point in result]
        self.profiles.append((candidate, points if self.profiles else [points[-len(BENIGN_ODDS)]]))
        return 1 - min(map(self.promise, self.profiles[-1][1]))

    @property
    def untuned(self) -> Point:
        return self.profiles[0][1][0]

    def cost(self, point: Point) -> Cost:
        """An estimate for the fit on all rows, which outgrows a fold's about as the untuned model's did."""
        measured, untuned = self.untuned_cost, self.untuned
        return Cost(measured.size_kb * point.size / untuned.size, measured.latency_us * point.work / untuned.work)

    def shortfall(self, point: Point) -> float:
        """By how many tolerances it misses the untuned model's quality; 0 if it holds it."""
        untuned = self.untuned
        if point is untuned:
            return 0
        step = max(FALSE_POSITIVE_STEP * untuned.false_positive_rate, self._one_benign_row)
        misses = (
            (untuned.accuracy - point.accuracy) / self._tolerance - 1,
            (untuned.f1 - point.f1) / (F1_SLACK * self._tolerance) - 1,
            (point.false_positive_rate - FALSE_POSITIVE_SHARE * untuned.false_positive_rate) / step,
        )
        return sum(max(miss, 0) for miss in misses)

    def excess(self, point: Point) -> float:
        """Above 1, it breaks a cap."""
        cost = self.cost(point)
        return max(cost.size_kb / largest_kb(self.limits), cost.latency_us / (self.limits.latency_us or math.inf))

    def loss(self, point: Point) -> float:
        if (excess := self.excess(point)) > 1:
            return 3 - 1 / excess
        if shortfall := self.shortfall(point):
            return 2 - 1 / (1 + shortfall)
        return min(1, self._share(point))

    def promise(self, point: Point) -> float:
        """What steers the search; less is better. The best models lie among near misses, which a few rows decide.

        Steered by `loss`, with its cliff, a tuner backs away from them to safe, large models.
        """
        return (
            self._share(point) * (1 + self.shortfall(point) / NEAR_MISS) ** 2 * max(self.excess(point), 1) ** CAP_POWER
        )

    def _share(self, point: Point) -> float:
        return math.sqrt(point.size / self.untuned.size * point.work / self.untuned.work)

    def best(self) -> tuple[Candidate, Point]:
        """The untuned model wins a tie."""
        candidate, point = min(self.each_best(), key=lambda pair: self.loss(pair[1]))
        if point is self.untuned:
            return candidate, point
        return msgspec.structs.replace(candidate.with_params(point.params), benign_odds=point.benign_odds), point

    def each_best(self) -> list[tuple[Candidate, Point]]:
        return [(candidate, self._best_of(points)) for candidate, points in self.profiles]

    def tighten(self, point: Point, excess: float) -> None:
        """The real model of `point` was `excess` times its cap, so lower the caps to where it is as far over them."""
        share = min(self.excess(point), 1) / excess
        latency = self.limits.latency_us
        self.limits = Limits(size_kb=largest_kb(self.limits) * share, latency_us=latency and latency * share)

    def _best_of(self, points: list[Point]) -> Point:
        return min(points, key=lambda point: (self.loss(point), point.false_positive_rate, -point.accuracy))

    def _quality(self, matrix: np.ndarray) -> tuple[float, float, float]:
        hits, true, called = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
        f1 = np.average(2 * hits / np.maximum(true + called, 1e-12), weights=self._class_weights * (true > 0))
        wrong = (true - hits)[self._benign] / (true[self._benign] or 1)
        return float(hits.sum() / true.sum()), float(f1), float(wrong)


class EdgeOutcome(NamedTuple):
    untuned: bytes  # its graph
    loss: float
    verdict: str
    candidates: list[dict[str, Any]]  # the best model of each fit, the untuned first


def choose(
    objective: EdgeObjective, untuned: Exported, final_fit: Callable[[Candidate], Exported]
) -> tuple[Exported, EdgeOutcome]:
    """Fit the best candidate on all rows. If that outgrows a cap after all, take the best that leaves more room."""
    while True:
        candidate, point = objective.best()
        model = untuned if point is objective.untuned else final_fit(candidate)
        if model.excess.ratio <= 1 or objective.excess(point) > 1:
            break
        objective.tighten(point, model.excess.ratio)
    if model is untuned:
        verdict = "the untuned model won: no candidate held its quality and false-positive rate at a lower cost"
    elif objective.shortfall(point):
        verdict = "no candidate within the caps held the untuned model's quality, so the nearest was taken"
    else:
        verdict = f"tuning took the model from {len(untuned.graph) / 1000:,.1f} to {len(model.graph) / 1000:,.1f} kB"
    candidates = [
        {name: getattr(each, name) for name in ("accuracy", "f1", "false_positive_rate")}
        | objective.cost(each)._asdict()
        | {"holds": not objective.shortfall(each), "chosen": each is point}
        for _, each in objective.each_best()
    ]
    return model, EdgeOutcome(untuned.graph, objective.loss(point), verdict, candidates)
