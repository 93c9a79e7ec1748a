"""The entities that Home Assistant discovers over MQTT, and their payloads."""

import json
from collections.abc import Iterator
from typing import Any

from rimewatch import __version__
from rimewatch.eve import Event
from rimewatch.incidents.headline import headline
from rimewatch.output import readable
from rimewatch.output.inert import inert
from rimewatch.output.sink import Origin, Overview

DISCOVERY_PREFIX = "homeassistant"
MAX_STATE = 255  # its limit on an entity's state
MAX_TROUBLES = 10


def announcements(topic: str, node: str, hostname: str) -> Iterator[tuple[str, str]]:
    """A topic and a payload for each entity. All but the first have their state under `topic`, by their own name."""

    def sensor(entity: str, name: str, key: str, **more: str) -> dict[str, Any]:
        topics = dict.fromkeys(("state_topic", "json_attributes_topic"), f"{topic}/{entity}")
        return {"name": name, "value_template": f"{{{{ value_json.{key} }}}}", **topics, **more}

    status = f"{topic}/status"
    counter = {"state_class": "measurement", "availability_topic": status}  # a dead sensor must not show 0 troubles
    running = {"name": "Running", "device_class": "running", "payload_on": "online", "payload_off": "offline"}
    entities = {
        ("binary_sensor", "running"): running | {"state_topic": status},
        ("sensor", "latest"): sensor("latest", "Latest incident", "title"),
        ("sensor", "unhandled"): sensor(
            "unhandled", "Unhandled incidents", "count", icon="mdi:shield-alert", **counter
        ),
        ("sensor", "troubles"): sensor("troubles", "Troubles", "count", icon="mdi:wrench", **counter),
    }
    node = f"rimewatch_{node}"
    device = {"identifiers": [node], "name": f"Rimewatch {hostname}", "sw_version": __version__}
    for (component, entity), fields in entities.items():
        config = json.dumps(fields | {"unique_id": f"{node}_{entity}", "device": device})
        yield f"{DISCOVERY_PREFIX}/{component}/{node}/{entity}/config", config


def latest(alert: Event, origin: Origin) -> str:
    ours = alert["rimewatch"]
    return json.dumps(
        {
            "title": inert(headline(alert))[:MAX_STATE],
            "text": inert(readable.line(alert)),
            "severity": alert["alert"]["severity"],
            "timestamp": alert["timestamp"],
            "family": ours["family"],
            "incident": ours["incident"],
            "url": origin.link("/incidents" if "summary" in ours else f"/incidents/{ours['incident']}"),
        }
    )


def counts(overview: Overview) -> dict[str, str]:
    """A payload for each entity."""
    troubles = [inert(trouble) for trouble in overview.troubles[:MAX_TROUBLES]]
    states: dict[str, dict[str, Any]] = {"troubles": {"count": len(overview.troubles), "troubles": troubles}}
    if overview.unhandled is not None:
        by_name = {name: overview.unhandled.get(rank, 0) for rank, name in readable.SEVERITY_NAMES.items()}
        states["unhandled"] = {"count": sum(by_name.values()), **by_name}
    return {entity: json.dumps(state) for entity, state in states.items()}
