"""An incident's parties and facts in words, for the page and for `rimewatch incidents`."""

from rimewatch.eve import Event
from rimewatch.output.readable import SEVERITY_NAMES
from rimewatch.store.incidents import Wording, party
from rimewatch.text import local_time, span
from rimewatch.views import titles
from rimewatch.views.advice import advice_of, steps, wireshark_filter
from rimewatch.views.alert import Alert


def describe(event: Event) -> Wording:
    alert = Alert.of(event)
    return Wording(source(alert), target(alert), steps(alert), wireshark_filter(alert))


def source(alert: Alert) -> str:
    details = alert.rimewatch
    address = details.src_mac if details.src_mac and is_known_by_mac(alert) else alert.src_ip
    return party(address, details.src_name, details.sources)


def target(alert: Alert) -> str:
    """Empty for news of one device, such as its silence."""
    if alert.proto == "0":
        return ""
    port = f" port {alert.dest_port}" if alert.dest_port else ""
    return party(alert.dest_ip + port, alert.rimewatch.dest_name, alert.rimewatch.targets)


def facts(alert: Alert, name_sensor: bool) -> list[str]:
    details, by_mac = alert.rimewatch, is_known_by_mac(alert)
    lasted = f" for {span(alert.end - alert.start)}" if alert.end - alert.start >= 1.5 else ""
    known = [
        titles.family(details.family),
        f"{SEVERITY_NAMES[alert.alert.severity]} severity",
        local_time(alert.start) + lasted,
        details.flows > 1 and not by_mac and f"{details.flows:,} flows",
        alert.proto if target(alert) else "",
        details.src_mac and not by_mac and f"MAC {details.src_mac}",
        details.src_vendor and f"made by {details.src_vendor}",
        *(f"VLAN {vlan}" for vlan in alert.vlan),
        name_sensor and alert.host and f"sensor {alert.host}",
        alert.in_iface and f"on {alert.in_iface}",
    ]
    return [fact for fact in known if isinstance(fact, str) and fact]


def is_known_by_mac(alert: Alert) -> bool:
    """A spoofer's address may be somebody else's."""
    return advice_of(alert).packets == "mac"
