"""Teach a bundle a site's benign traffic, at a bounded cost in attacks caught.

A few more trees are grown onto each family's model that flags the site. The first trees stay as they are, and
with them what was learnt from captures that the user does not have.
"""

import copy
from dataclasses import replace

import numpy as np
import xgboost

from rimewatch.incidents.finding import Family
from rimewatch.meter.layout import Rows
from rimewatch_trainer.captures.examples import EVIDENCE, Examples
from rimewatch_trainer.captures.fitting import against_rest
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.fit.models.trees import XGBoost
from rimewatch_trainer.fit.predictor import Predictor

ROUNDS = 10
MOST_LOST = 0.02  # of a family's attacks in the shipped rows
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
    wrong = flags(member, family, site)
    floor = alerting(flags(member, family, shipped.data), shipped, label) - MOST_LOST
    known = against_rest(shipped.data, label).columns(member.features)
    # The shipped rows hold the model to its own scores. Under their labels it would grow bolder, on fewer networks.
    scores = member.predict_proba(known.values)[:, 1]
    scores = np.where(known.labels == 0, scores / 2, scores)  # or drift could lift a benign row over the threshold
    values = np.vstack([known.values, known.values, site.columns(member.features).values[wrong]])
    labels = np.repeat([1, 0], [len(known), len(known) + wrong.sum()])
    anchors = np.append(known.weights * scores, known.weights * (1 - scores))
    best = member
    for mass in SITE_MASSES:
        if not flags(best, family, site).any():
            break
        weights = np.append(anchors, np.full(wrong.sum(), mass / wrong.sum()))
        grown = _grow(member, values, labels, weights / weights.mean())
        if alerting(flags(grown, family, shipped.data), shipped, label) < floor:
            break
        if flags(grown, family, site).sum() < flags(best, family, site).sum():
            best = grown
    return best


def _grow(member: Predictor, values: Rows, labels: Rows, weights: Rows) -> Predictor:
    model = copy.copy(member.classifier)
    assert isinstance(model, XGBoost)
    settings = model.params | {"n_estimators": ROUNDS, "monotone_constraints": tuple(model.monotone), "n_jobs": 1}
    model.estimator = xgboost.XGBClassifier(**settings).fit(
        values, labels, sample_weight=weights, xgb_model=model.estimator.get_booster()
    )
    model.estimator.set_params(n_estimators=model.estimator.get_booster().num_boosted_rounds())
    return replace(member, classifier=model)
