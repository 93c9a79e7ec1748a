"""Say why a model flagged a sample, with nothing but the model itself."""

import re
from functools import cache, cached_property

import numpy as np

from rimewatch.detect.model.bundle import Bundle
from rimewatch.incidents.finding import Reason
from rimewatch.meter.flow.catalogue import CONTEXT, FEATURES, SURROUNDINGS, Feature
from rimewatch.meter.layout import Rows
from rimewatch.recent import Recent
from rimewatch.text import size

MOST = 3
FEW = 4  # a share of fewer things than this says nothing
SEVERAL = 1.5  # nor does a count that would be quoted as 1
TRIFLE = 0.05  # a credit or a count below this share of the leading one is left out
ORDERS = 8  # each is also walked backwards
REMEMBERED = 256  # explanations


@cache
def _ranks(count: int) -> Rows:
    """Fixed, evenly mixed orders, as the place of each feature in each."""
    ranks = np.argsort(np.sin(np.arange(ORDERS * count) ** 2.0).reshape(ORDERS, count))
    return np.concatenate([ranks, count - 1 - ranks])


def contributions(bundle: Bundle, values: Rows, verdict: int, differing: Rows | None = None) -> Rows:
    """Shapley values of the features for the log-odds of `verdict` against benign.

    Starting from a typical benign input, features take the sample's values one by one, in several fixed orders.
    Each is credited with the mean change that it made. Those outside the `differing` columns are known to make none.
    """
    manifest, credit = bundle.manifest, np.zeros(len(values), np.float32)
    columns = np.arange(len(values)) if differing is None else differing
    ranks = _ranks(len(values))[:, columns].argsort().argsort()
    taken = np.zeros((len(ranks), len(columns) + 1, len(values)), bool)
    taken[:, :, columns] = ranks[:, None, :] < np.arange(len(columns) + 1)[:, None]
    inputs = np.where(taken, values, manifest.typical).astype(np.float32).reshape(-1, len(values))
    logs = np.log(np.maximum(bundle.score(inputs), 1e-12))
    odds = (logs[:, verdict] - logs[:, manifest.classes.index(manifest.benign)]).reshape(len(ranks), -1)
    credit[columns] = np.take_along_axis(np.diff(odds), ranks, axis=1).mean(axis=0)
    return credit


class Explainer:
    """Spares a tree model work. It cannot tell two values apart unless one of its thresholds lies between them."""

    def __init__(self, bundle: Bundle, splits: list[Rows] | None) -> None:
        self._bundle, self._splits = bundle, splits
        self._known: Recent[tuple[int, bytes], Rows] = Recent(REMEMBERED)

    def reasons(self, values: Rows, verdict: int) -> list[Reason]:
        if self._splits is None:
            return reasons(self._bundle, values, verdict)
        sides = self._sides(values)
        credit = self._known.fetch(
            (verdict, sides.tobytes()),
            lambda: contributions(self._bundle, values, verdict, np.flatnonzero(sides != self._typical_sides)),
        )
        return reasons(self._bundle, values, verdict, credit.copy())

    @cached_property
    def _typical_sides(self) -> Rows:
        return self._sides(np.array(self._bundle.manifest.typical, np.float32))

    def _sides(self, values: Rows) -> Rows:
        return np.array([splits.searchsorted(value) for splits, value in zip(self._splits or (), values, strict=True)])


def reasons(bundle: Bundle, values: Rows, verdict: int, credit: Rows | None = None) -> list[Reason]:
    credit = contributions(bundle, values, verdict) if credit is None else credit
    named = dict(zip(bundle.manifest.features, values, strict=True))
    for column, name in enumerate(
        bundle.manifest.features
    ):  # a share makes sense only after the count that it is a share of
        if named.get(base := FEATURES[name].share_of, 0) >= FEW:
            place = bundle.manifest.features.index(base)
            credit[place] = max(credit[place], np.nextafter(credit[column], np.inf))
        elif base:
            credit[column] = min(credit[column], 0)
    found: dict[str, Reason] = {}
    if bundle.manifest.classes[verdict] == "tunnel" and named.get("dns_names_5m") and "dns_bytes_5m" in named:
        names = float(named["dns_names_5m"])
        asked = FEATURES["dns_names_5m"].phrase.format(f"{names:,.0f}")
        lead = f"{asked}, carrying about {size(named['dns_bytes_5m'])}"
        found["dns_names"] = Reason("dns_names_5m", round(names, 3), lead)
    leading = 0.0  # the first count quoted
    for column in np.argsort(-credit, kind="stable"):
        if len(found) == MOST or (found and credit[column] <= TRIFLE * credit.max()):
            break
        feature, value = FEATURES[bundle.manifest.features[column]], float(values[column])
        if feature.name == "dns_bytes_5m" and "dns_names" in found:
            continue
        counts = feature in SURROUNDINGS and not feature.share_of
        if named.get(feature.share_of, FEW) < FEW or (counts and value < max(SEVERAL, TRIFLE * leading)):
            continue
        if leading and feature not in CONTEXT:  # one flow's statistics add nothing to what its host did
            continue
        if text := _words(feature, value, bundle.manifest.typical[column], bundle.manifest.typical_measured):
            leading = leading or value * counts
            # One window is enough.
            topic = re.sub(r"_(1m|5m|1h|1d)$|_low", "", feature.name)
            found.setdefault(topic, Reason(feature.name, round(value, 3), text))
    return list(found.values())


def _words(feature: Feature, value: float, typical: float, measured: bool) -> str | None:
    if feature not in CONTEXT:
        unit = "" if feature.unit in ("number", "port", "ratio") else f" {feature.unit}"
        usual = f" (typically {_number(typical)})" if measured else ""
        return f"{feature.meaning.partition(';')[0]}: {_number(value)}{unit}{usual}"
    if not feature.phrase or value <= typical:  # a low count is nothing that an operator can act on
        return None
    return feature.phrase.format(f"{value:.0%}" if feature.unit == "share" else f"{value:,.0f}")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
