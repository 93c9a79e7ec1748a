"""The EVE event in a line that deploy/rsyslog/rimewatch.conf wrote, whichever format the sensor sent it in."""

import re
from typing import Any

from rimewatch.eve import Event, timestamp
from rimewatch.output.readable import SEVERITY_NAMES

_SEVERITY_OF_CEF = {"9": 1, "7": 2, "5": 3, "3": 4}
_SEVERITY_OF_WORD = {word: severity for severity, word in SEVERITY_NAMES.items()}
_TEXT = re.compile(
    r"\[(?P<severity>\w+)\] (?P<family>\S+) (?P<state>\w+): (?P<signature>.*?): (?P<source>[\da-f.:]{3,})"
    r"(?P<about_source> .*?)? -> (?P<target>\[[\da-f:]+\]|[\d.]{7,}|[\da-f:]+)(?::(?P<port>\d+))?"
    r"(?P<about_target> .*?)? (?P<proto>[\w-]+)(?P<facts>, .*?)?, incident (?P<incident>\w+)"
    r"(?P<reasons>.*) \((?P<time>\S+) seq [^)]*\)"
)
MAX_TEXT = 8192  # rsyslog's own limit


def event_in(line: dict[str, Any]) -> Event:
    """Any other object is returned as it is. A message that is no alert, in CEF or words, gives an empty notice."""
    if "sensor" not in line or "event_type" in line:
        return line
    event = line.get("eve") or (_from_cef(line["cef"]) if "cef" in line else _from_text(line["text"][:MAX_TEXT]))
    return {"host": line["sensor"]} | (event or {"event_type": "notice", "rimewatch": {}})


def _from_cef(cef: dict[str, Any]) -> Event | None:
    fields = cef["Extensions"]
    labelled = {fields[key]: fields[key.removesuffix("Label")] for key in fields if key.endswith("Label")}
    if "incident" not in labelled or "test" in labelled.get("flags", ""):
        return None
    return {
        "timestamp": timestamp(int(fields["rt"]) * 1000),
        "event_type": "alert",
        "src_ip": fields.get("src") or labelled["source"],
        "dest_ip": fields.get("dst") or labelled["target"],
        "proto": fields.get("proto", ""),
        "dest_port": int(fields["dpt"]) if "dpt" in fields else None,
        "vlan": [int(tag) for tag in labelled.get("vlan", "").split(".") if tag],
        "in_iface": fields.get("deviceInboundInterface", ""),
        "alert": {
            "signature": cef["Name"],
            "signature_id": int(cef["SignatureID"]),
            "severity": _SEVERITY_OF_CEF.get(cef["Severity"], 4),  # only an opening says; see `Report.add`
        },
        "rimewatch": {
            "family": fields["cat"],
            "incident": labelled["incident"],
            "state": labelled["state"].replace("summary", "close"),
            "flows": int(fields.get("cnt", 0)),
            "sources": int(labelled.get("sources", 1)),
            "targets": int(labelled.get("targets", 1)),
            "src_mac": fields.get("smac"),
            "src_name": fields.get("shost"),
            "dest_name": fields.get("dhost"),
            "reasons": _reasons(fields.get("msg", "")),
        },
    }


def _from_text(text: str) -> Event | None:
    if not (said := _TEXT.fullmatch(text)):
        return None
    facts = said["facts"] or ""
    return {
        "timestamp": said["time"],
        "event_type": "alert",
        "src_ip": said["source"],
        "dest_ip": said["target"].strip("[]"),
        "proto": said["proto"],
        "dest_port": int(said["port"]) if said["port"] else None,
        "vlan": [int(tag) for tags in re.findall(r", VLAN ([\d.]+)", facts) for tag in tags.split(".")],
        "alert": {"signature": said["signature"], "severity": _SEVERITY_OF_WORD[said["severity"]]},
        "rimewatch": {
            "family": said["family"],
            "incident": said["incident"],
            "state": said["state"].replace("summary", "close"),
            "flows": _number(r", ([\d,]+) flow", facts),
            "sources": 1 + _number(r"\+([\d,]+) more", said["about_source"]),
            "targets": 1 + _number(r"\+([\d,]+) more", said["about_target"]),
            "src_mac": next(iter(re.findall(r", MAC ([\da-f:]{17})", facts)), None),
            "reasons": _reasons(said["reasons"].partition("; ")[2]),
        },
    }


def _number(pattern: str, text: str | None) -> int:
    return int(found[1].replace(",", "")) if (found := re.search(pattern, text or "")) else 0


def _reasons(joined: str) -> list[dict[str, str]]:
    return [{"text": text} for text in joined.split("; ") if text]
