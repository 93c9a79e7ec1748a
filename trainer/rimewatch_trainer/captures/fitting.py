"""Select, tune, fit and set thresholds, all from the examples given and nothing else."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from msgspec import structs

from rimewatch.detect.model.families import MALFUNCTION, class_family
from rimewatch.errors import InputError
from rimewatch.incidents.finding import Family
from rimewatch.meter.layout import Rows
from rimewatch_trainer.captures.committee import Committee, yielding
from rimewatch_trainer.captures.examples import BENIGN, Examples
from rimewatch_trainer.captures.validation import IncidentValidation, inner_folds, learnable
from rimewatch_trainer.captures.weighting import grown_up, with_lone_signs
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.checks import check_parity, run_onnx
from rimewatch_trainer.fit import pipeline
from rimewatch_trainer.fit.predictor import Predictor, fit_candidate
from rimewatch_trainer.fit.trials import Budget
from rimewatch_trainer.recipe import Limits, Member, Recipe

USUAL_KEEP = 6  # features for a family that the recipe does not describe
BENIGN_MASS = 10.0  # beside 1 for a member's own family ...
OTHER_MASS = 0.5  # ... and this for all the other families together


@dataclass(frozen=True)
class Detector:
    predictor: Committee | Predictor
    onnx: bytes
    classes: list[str]
    families: list[Family]
    searches: dict[str, pipeline.Fitted]  # by family, or under "" for a single model


def fit_detector(examples: Examples, recipe: Recipe, seed: int, budget: Budget) -> Detector:
    data = examples.data
    present = [int(label) for label in np.unique(data.labels) if label]
    if not present or not (data.labels == 0).any():
        raise InputError("training needs both attacks and benign traffic, also once some are set aside for testing")
    split = partial(inner_folds, own_origins=recipe.captures.own_origins, count=recipe.folds, seed=seed)
    if not recipe.captures.members:
        validation = IncidentValidation(examples, learnable(split(examples), data, recipe.folds, seed))
        fitted, threshold = _search(data, recipe, validation, seed, budget)
        families = [_family(name, place, threshold) for place, name in enumerate(data.classes) if place]
        return Detector(fitted.predictor, fitted.onnx, data.classes, families, {"": fitted})

    searches, families = {}, []
    names = [data.classes[label] for label in present]
    budget = replace(budget, seconds=budget.seconds and budget.seconds / len(names))
    for label, name, own in zip(present, names, _member_recipes(recipe, names), strict=True):
        member = recipe.captures.members.get(name, Member())
        taught = with_lone_signs(examples if name == MALFUNCTION else _faults_as_benign(examples), label, member)
        sides = against_rest(grown_up(taught, label, member), label)
        validation = IncidentValidation(taught, learnable(split(taught), sides, recipe.folds, seed), label)
        searches[name], threshold = _search(sides, own, validation, seed, budget)
        families.append(_family(name, label, threshold))
    committee = Committee([fitted.predictor for fitted in searches.values()], yielding(names))
    return Detector(committee, export(committee, data), [BENIGN, *names], families, searches)


def _faults_as_benign(examples: Examples) -> Examples:
    """To call a malfunction an attack is as false an alarm as any."""
    data = examples.data
    faults = np.array(data.classes)[data.labels] == MALFUNCTION
    return replace(examples, data=replace(data, labels=np.where(faults, 0, data.labels)))


def export(committee: Committee, data: Dataset) -> bytes:
    graph = committee.to_onnx()
    probe = data.columns(committee.features).values[:: len(data) // 20_000 + 1]
    check_parity(committee, run_onnx(graph, probe), probe)
    return graph


def against_rest(data: Dataset, label: int) -> Dataset:
    sides: Rows = np.where(data.labels == label, 1, np.where(data.labels == data.benign_index, 0, 2))
    mass = np.array([BENIGN_MASS, 1, OTHER_MASS]) / np.maximum(np.bincount(sides, data.weights, 3), 1e-12)
    classes = [BENIGN, data.classes[label]]
    return replace(data, labels=(sides == 1).astype(int), classes=classes, weights=data.weights * mass[sides])


def _search(
    data: Dataset, recipe: Recipe, validation: IncidentValidation, seed: int, budget: Budget
) -> tuple[pipeline.Fitted, float]:
    fitted = pipeline.fit(data, recipe, validation, seed, budget)
    data = replace(data.columns(fitted.features), weights=data.weights / data.weights.mean())
    unseen = [
        fit_candidate(fitted.candidate, data.rows(fit), seed, budget.jobs).predict_proba(data.values[held])
        for fit, held in validation.folds
    ]
    return fitted, validation.threshold(unseen)


def _family(name: str, place: int, threshold: float) -> Family:
    return structs.replace(class_family(name, place), threshold=threshold)


def _member_recipes(recipe: Recipe, names: list[str]) -> list[Recipe]:
    """A recipe for each family. They share the caps, so that the joined model is within them."""
    limits = recipe.limits
    members = [recipe.captures.members.get(name, Member()) for name in names]
    candidates = [[*member.rising, *member.falling, *member.either] for member in members]
    keeps = [member.keep or len(own) or USUAL_KEEP for member, own in zip(members, candidates, strict=True)]
    fits_anyway = all(candidates) and len(set().union(*candidates)) <= (limits.features or 0)  # they share features
    if limits.features and limits.features < len(names):
        raise InputError(f"{len(names)} families need at least as many features, but the cap is {limits.features}")
    while limits.features and not fits_anyway and sum(keeps) > limits.features:
        keeps[keeps.index(max(keeps))] -= 1
    shares = {name: cap and cap / len(names) for name in ("size_kb", "latency_us") if (cap := getattr(limits, name))}
    return [
        structs.replace(
            recipe,
            features=own or recipe.features,
            model=structs.replace(
                recipe.model,
                params=recipe.model.params | member.params,
                monotone=dict.fromkeys(member.rising, 1) | dict.fromkeys(member.falling, -1),
            ),
            limits=Limits(features=keep, **shares),
        )
        for member, own, keep in zip(members, candidates, keeps, strict=True)
    ]
