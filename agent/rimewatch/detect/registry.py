"""The list of detectors, and what the rest of the program looks up in it."""

from functools import lru_cache

from rimewatch.detect.arp.watch import ArpWatch
from rimewatch.detect.baseline.detector import BaselineDetector
from rimewatch.detect.detector import Advice, Detector
from rimewatch.detect.exploits import ExploitWatch
from rimewatch.detect.indicators.watch import IndicatorWatch
from rimewatch.detect.logins import LoginWatch
from rimewatch.detect.model.models import Models
from rimewatch.detect.plant.detector import PlantDetector
from rimewatch.detect.remote_control.watch import ControlWatch
from rimewatch.detect.spoof.watch import SpoofWatch
from rimewatch.detect.tunnels import TunnelWatch
from rimewatch.eve import Event
from rimewatch.incidents.advice import worded_steps

DETECTORS: list[type[Detector]] = [
    Models,
    ArpWatch,
    LoginWatch,
    SpoofWatch,
    ControlWatch,
    TunnelWatch,
    ExploitWatch,
    IndicatorWatch,
    BaselineDetector,
    PlantDetector,
]

GENERAL_ADVICE = Advice(("Look at its packets, and check {source} and {target}.",))


def family_names() -> set[str]:
    return {family.name for detector in DETECTORS for family in detector.families}


def advice_for(name: str, signature_id: int) -> Advice:
    """A user's own model may have a class that no detector declares, or a known one under another number."""
    named = _advice_by_number(name, tuple(DETECTORS))  # type: ignore[arg-type]  # mypy takes a class for unhashable
    return named.get(signature_id) or next(iter(named.values()), GENERAL_ADVICE)


@lru_cache(maxsize=64)
def _advice_by_number(name: str, detectors: tuple[type[Detector], ...]) -> dict[int, Advice]:
    return {
        family.signature_id: advice
        for detector in detectors
        for family, advice in detector.families.items()
        if family.name == name
    }


def advice_steps(alert: Event) -> list[str]:
    """What to do about an alert, with commands that can be pasted."""
    return worded_steps(advice_for(alert["rimewatch"]["family"], alert["alert"]["signature_id"]).steps, alert)
