"""The list of detectors, and what the rest of the program looks up in it."""

from rimewatch.detect.arp.watch import ArpWatch
from rimewatch.detect.baseline.detector import BaselineDetector
from rimewatch.detect.detector import Advice, Detector
from rimewatch.detect.exploits import ExploitWatch
from rimewatch.detect.indicators.watch import IndicatorWatch
from rimewatch.detect.logins import LoginWatch
from rimewatch.detect.model.models import Models
from rimewatch.detect.plant.detector import PlantDetector
from rimewatch.detect.remote_control import ControlWatch
from rimewatch.detect.spoof.watch import SpoofWatch

DETECTORS: list[type[Detector]] = [
    Models,
    ArpWatch,
    LoginWatch,
    SpoofWatch,
    ControlWatch,
    ExploitWatch,
    IndicatorWatch,
    BaselineDetector,
    PlantDetector,
]

GENERAL_ADVICE = Advice(
    (
        "Look at its packets, and check {source} and {target}.",
        "If the traffic is harmless, add a silencing rule for it.",
    )
)


def family_names() -> set[str]:
    return {family.name for detector in DETECTORS for family in detector.families}


def advice_for(name: str, signature_id: int) -> Advice:
    """A user's own model may have a class that no detector declares, or a known one under another number."""
    named = {
        family.signature_id: advice
        for detector in DETECTORS
        for family, advice in detector.families.items()
        if family.name == name
    }
    return named.get(signature_id) or next(iter(named.values()), GENERAL_ADVICE)
