"""Findings about a stream of GOOSE messages that seems to have a second publisher."""

from rimewatch.detect.plant.families import FORGED
from rimewatch.detect.plant.wording import finding, parties
from rimewatch.incidents.finding import Finding, Reason, Severity
from rimewatch.meter.app.ics.requests import Rivalry, Sign
from rimewatch.meter.layout import mac
from rimewatch.site.directory import Directory

# Each of these is also what a faulty relay does, or a standby that takes over.
DOUBTS = {
    Sign.WENT_BACK: "the counters of {stream} from {sender} went back, with no pause for a restart",
    Sign.SAME_STATE: "the values of {stream} from {sender} changed, and the number of their state did not",
    Sign.NEW_SENDER: "{sender} took over {stream} from {publisher} without a pause",
}


def judge(devices: Directory, rivalry: Rivalry) -> Finding:
    sender, _ = parties(devices, rivalry)
    severity: Severity = 3
    if rivalry.sign in DOUBTS:
        text, headline = DOUBTS[rivalry.sign], "Irregular GOOSE messages from {source}"
    elif rivalry.src_mac == rivalry.publisher:
        severity = 1 if rivalry.disagree else 2
        text = "two sequences of {stream} run side by side under the MAC of {sender}, which one of them has borrowed"
        headline = "Somebody else sends GOOSE messages in the name of {source}"
    else:  # a test set, or a relay with another's configuration
        severity = 2
        text = "{sender} publishes {stream} while {publisher}, which was heard first, still does"
        headline = "{source} publishes the same GOOSE messages as another device"
    text = text.format(stream=rivalry.stream, sender=sender, publisher=mac(rivalry.publisher))
    text += "; their values differ" * (rivalry.disagree and rivalry.sign == Sign.TWO_STREAMS)
    found = finding(
        "operate", rivalry, rivalry.time, [Reason("publisher", rivalry.stream, f"{text} [GOOSE]")], severity
    )
    found.family, found.headline, found.act = FORGED, headline, rivalry.sign.name
    found.dest_mac, found.key = None, f"publisher {found.src_mac}"  # whatever groups its streams go to
    return found
