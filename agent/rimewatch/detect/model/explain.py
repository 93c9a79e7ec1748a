"""Say why a model flagged a sample, with nothing but the model itself."""

import re

import numpy as np

from rimewatch.detect.model.bundle import Bundle
from rimewatch.incidents.finding import Reason
from rimewatch.meter.flow.catalogue import CONTEXT, FEATURES, SURROUNDINGS, Feature
from rimewatch.meter.layout import Rows
from rimewatch.text import size

MOST = 3
FEW = 4  # a share of fewer things than this says nothing
SEVERAL = 1.5  # nor does a count that would be quoted as 1
TRIFLE = 0.05  # a credit or a count below this share of the leading one is left out
ORDERS = 8  # each is also walked backwards


def contributions(bundle: Bundle, values: Rows, verdict: int) -> Rows:
    """Shapley values of the features for the log-odds of `verdict` against benign.

    Starting from a typical benign input, features take the sample's values one by one, in several fixed orders.
    Each is credited with the mean change that it made.
    """
    manifest, count = bundle.manifest, len(values)
    ranks = np.argsort(np.sin(np.arange(ORDERS * count) ** 2.0).reshape(ORDERS, count))  # fixed, evenly mixed orders
    ranks = np.concatenate([ranks, count - 1 - ranks])
    taken = ranks[:, None, :] < np.arange(count + 1)[:, None]
    inputs = np.where(taken, values, manifest.typical).astype(np.float32).reshape(-1, count)
    logs = np.log(np.maximum(bundle.score(inputs), 1e-12))
    odds = (logs[:, verdict] - logs[:, manifest.classes.index(manifest.benign)]).reshape(len(ranks), count + 1)
    return np.take_along_axis(np.diff(odds), ranks, axis=1).mean(axis=0)


def reasons(bundle: Bundle, values: Rows, verdict: int) -> list[Reason]:
    credit = contributions(bundle, values, verdict)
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
