"""Teach a bundle a site's benign traffic at a bounded cost in attacks caught, and attacks that it has missed.

A few more trees are grown onto each family's model that flags the site. The first trees stay as they are, and
with them what was learnt from captures that the user does not have.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xgboost

from rimewatch.incidents.finding import Family
from rimewatch.meter.layout import Rows
from rimewatch_trainer.captures.examples import EVIDENCE, Examples, is_count
from rimewatch_trainer.captures.fitting import against_rest
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.fit.models.trees import XGBoost
from rimewatch_trainer.fit.predictor import Predictor

ROUNDS = 10
MOST_LOST = 0.02  # of a family's attacks in the shipped rows
MARGIN = 1.1
SITE_MASSES = (0.01, 0.03, 0.1, 0.3, 1.0)  # tried in turn, beside 1 for all of the family's attacks


def flags(member: Predictor, family: Family, data: Dataset) -> Rows:
    return member.predict_proba(data.columns(member.features).values)[:, 1] >= family.threshold


def alerting(flagged: Rows, examples: Examples, label: int) -> float:
    """The share of the runs of one class in which enough rows are flagged for an incident."""
    ours = examples.data.labels == label
    _, run, sizes = np.unique(examples.runs[ours], return_inverse=True, return_counts=True)
    return float(np.mean(np.bincount(run, flagged[ours]) >= np.minimum(EVIDENCE, sizes)))


def adapt(member: Predictor, family: Family, shipped: Examples, site: Dataset) -> Predictor:
    """The gentlest change that quietens the site, or the quietest that keeps the attacks."""
    label = shipped.data.classes.index(family.name)
    if not (wrong := flags(member, family, site)).any():
        return member
    floor = alerting(flags(member, family, shipped.data), shipped, label) - MOST_LOST
    best = member
    for grown in _lessons(member, shipped, label, _with_margin(site.columns(member.features).rows(wrong)), 0):
        if alerting(flags(grown, family, shipped.data), shipped, label) < floor:
            break
        if flags(grown, family, site).sum() < flags(best, family, site).sum():
            best = grown
        if not flags(grown, family, _with_margin(site.rows(wrong))).any():
            return grown if not flags(grown, family, site).any() else best
    return best


def sharpen(member: Predictor, family: Family, shipped: Examples, site: Dataset, missed: Examples) -> Predictor:
    """The gentlest change that catches the `missed` runs of this family, and flags no more benign traffic."""
    if family.name not in missed.data.classes:
        return member
    ours, best = missed.data.classes.index(family.name), member

    def caught(model: Predictor) -> float:
        return alerting(flags(model, family, missed.data), missed, ours)

    def alarms(model: Predictor) -> tuple[float, int]:
        return alerting(flags(model, family, shipped.data), shipped, 0), flags(model, family, site).sum()

    rows = missed.data.columns(member.features).rows(missed.data.labels == ours)
    scores = member.predict_proba(rows.values)[:, 1]
    telling = rows.rows(scores >= np.median(scores))  # an attack's first flows look like anyone's
    lessons = _lessons(member, shipped, shipped.data.classes.index(family.name), telling, 1)
    while caught(best) < 1 and (grown := next(lessons, None)):
        if np.greater(alarms(grown), alarms(member)).any():
            break
        best = grown if caught(grown) > caught(best) else best
    return best


def _with_margin(data: Dataset) -> Dataset:
    """The rows, and the same on a slightly busier day."""
    both = data.rows(np.tile(np.arange(len(data)), 2))
    both.values[len(data) :] *= np.array([MARGIN if is_count(name) else 1 for name in data.features], np.float32)
    return both


def _lessons(member: Predictor, shipped: Examples, label: int, new: Dataset, verdict: int) -> Iterator[Predictor]:
    """Models that give the `new` rows this verdict ever more firmly."""
    known = against_rest(shipped.data, label).columns(member.features)
    # The shipped rows hold the model to its own scores. Under their labels it would grow bolder, on fewer networks.
    scores = member.predict_proba(known.values)[:, 1]
    scores = np.where(known.labels == 0, scores / 2, scores)  # or drift could lift a benign row over the threshold
    values = np.vstack([known.values, known.values, new.values])
    labels = np.repeat([1, 0, verdict], [len(known), len(known), len(new)])
    anchors = np.append(known.weights * scores, known.weights * (1 - scores))
    for mass in SITE_MASSES if len(new) else ():
        weights = np.append(anchors, np.full(len(new), mass / len(new)))
        yield _grow(member, values, labels, weights / weights.mean())


def _grow(member: Predictor, values: Rows, labels: Rows, weights: Rows) -> Predictor:
    model = copy.copy(member.classifier)
    assert isinstance(model, XGBoost)
    settings = model.params | {"n_estimators": ROUNDS, "monotone_constraints": tuple(model.monotone), "n_jobs": 1}
    model.estimator = xgboost.XGBClassifier(**settings).fit(
        values, labels, sample_weight=weights, xgb_model=model.estimator.get_booster()
    )
    model.estimator.set_params(n_estimators=model.estimator.get_booster().num_boosted_rounds())
    return replace(member, classifier=model)
