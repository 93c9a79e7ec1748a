"""Orders of features, best first, that need no search."""

import numpy as np
from sklearn.metrics import mutual_info_score

from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.fit.models.trees import Trees
from rimewatch_trainer.fit.predictor import CLASSIFIERS, Candidate, fit_candidate
from rimewatch_trainer.recipe import Model, Prepare

BINS = 32
FOREST = Model(kind="forest", params={"n_estimators": 60})
BOOSTER = Model(kind="xgboost", params={"n_estimators": 30})


def _ordered(data: Dataset, merits: np.ndarray) -> list[str]:
    return [data.features[index] for index in np.argsort(-merits, kind="stable")]


def by_importance(data: Dataset, seed: int, model: Model = FOREST) -> list[str]:
    """By the impurity or loss that a tree model's splits on each feature remove."""
    trees = model if issubclass(CLASSIFIERS[model.kind], Trees) else FOREST
    classifier = fit_candidate(Candidate(tuple(data.features), Prepare(), trees), data, seed).classifier
    assert isinstance(classifier, Trees)
    return _ordered(data, classifier.importance())


def by_anova(data: Dataset) -> list[str]:
    """By the weighted F ratio, without the degrees of freedom, which are the same for every feature."""
    mass = np.bincount(data.labels, data.weights)
    ratios = []
    for column in data.values.T:
        centred = column - np.average(column.astype(float), weights=data.weights)
        means = np.bincount(data.labels, data.weights * centred) / np.where(mass > 0, mass, 1)
        between, within = mass @ means**2, data.weights @ (centred - means[data.labels]) ** 2
        ratios.append(between / max(within, 1e-300) if np.ptp(column) else 0)
    return _ordered(data, np.array(ratios))


def by_information(data: Dataset) -> list[str]:
    """By mutual information with the label, over bins of about equal row counts."""
    merits = []
    for column in data.values.T:
        bins = np.searchsorted(np.unique(np.quantile(column, np.linspace(0, 1, BINS + 1))), column)
        table = np.zeros((BINS + 2, len(data.classes)))
        np.add.at(table, (bins, data.labels), data.weights)
        merits.append(mutual_info_score(None, None, contingency=np.rint(table / table.sum() * 1e9).astype(int)))
    return _ordered(data, np.array(merits))


def by_vmf(data: Dataset, keep: int, seed: int) -> list[str]:
    """Variance, mutual information, forest. Constant columns, which the first step removes, never get this far."""
    return by_importance(data.columns(by_information(data)[: 2 * keep]), seed)
