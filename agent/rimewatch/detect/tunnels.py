"""The watch for data that leaves in too few pings or look-ups for the model, but in plain sight."""

from collections.abc import Iterator

from msgspec.structs import replace

from rimewatch.detect.detector import Detector
from rimewatch.detect.events import finding_of
from rimewatch.detect.model.families import KNOWN
from rimewatch.detect.model.models import ADVICE
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.app.link.echo import TextInPings
from rimewatch.meter.app.names.dns import DataInNames
from rimewatch.meter.layout import NEVER, Step

TUNNEL = replace(KNOWN["tunnel"], evidence=1)


class TunnelWatch(Detector):
    name = "tunnel"
    families = {TUNNEL: ADVICE[KNOWN["tunnel"]]}
    events = (TextInPings, DataInNames)
    wakes_at = NEVER

    def observe(self, step: Step) -> Iterator[Finding]:
        devices = self.site.devices
        events: list[TextInPings | DataInNames] = step.of(TextInPings, DataInNames)
        for event in events:
            if isinstance(event, DataInNames) and event.direct and self._asks_gateway(event):
                continue
            if not devices.is_outside(event.src_ip, event.dest_ip):
                yield finding_of(event, TUNNEL, _reason(event), "tunnel-watch")

    def _asks_gateway(self, event: DataInNames) -> bool:
        """That is a resolver, though it may not have been asked anything else yet."""
        devices = self.site.devices
        is_inside = not devices.is_outside(event.dest_ip)
        return is_inside and bool(devices.gateways.standing(event.segment, event.dest_ip, event.dst_mac, event.time))


def _reason(event: TextInPings | DataInNames) -> Reason:
    if isinstance(event, TextInPings):
        return Reason("ping_text", event.size, f"sent {event.size:,} bytes of readable text inside pings")
    under = f" under {event.domain}" if event.domain else ""
    if event.direct:
        text = f"sent {event.names} look-ups for very long names{under} straight to a server that is asked nothing else"
    else:
        text = f"kept asking for one name{under}, and then made {event.names} look-ups for long names below it"
    return Reason("dns_data_in_names", event.names, text)
