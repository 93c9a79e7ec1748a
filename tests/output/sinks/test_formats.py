import json
import os

from hypothesis import given
from hypothesis import strategies as st

from rimewatch import __version__
from rimewatch.eve import notice
from rimewatch.output.sinks.syslog.formats import Formatter
from rimewatch.output.sinks.syslog.settings import SyslogSettings
from tests.support.alerts import alert

LONG_ADDRESS = "fd00:1111:2222:3333:4444:5555:6666:7777"


def formatted(event, sequence=7, hostname="pi", **options):
    return Formatter(SyslogSettings("udp://127.0.0.1", **options), hostname).message(event, sequence)


def test_the_header_follows_rfc_5424():
    message, cut = formatted(alert(severity=1), 2**31, facility="local4")
    header = f'<162>1 2026-01-02T03:04:05.123456Z pi rimewatch {os.getpid()} alert [meta sequenceId="1"] '
    assert message.startswith(header.encode() + b"{") and not cut


def test_cef_escapes_header_and_values_differently():
    event = alert(src="fd00::5", dest="fd00::9", reasons=[{"text": "a=b|c\\"}])
    event["alert"]["signature"] = "x|y=z\\"
    message = formatted(event, format="cef")[0].decode()
    assert f"CEF:0|Rimewatch|Rimewatch|{__version__}|1000001|x\\|y=z\\\\|7|rt=1767323045123 " in message
    assert message.endswith(" msg=a\\=b|c\\\\")
    assert " c6a2=fd00::5 " in message and " src=" not in message


def test_names_show_in_every_format():
    event = alert(src_name="cam", dest_name="nas", src_vendor="Acme") | {"host": "pi", "in_iface": "eth1"}
    cef, text = (formatted(event, format=body)[0].decode() for body in ("cef", "text"))
    assert " shost=cam dhost=nas dvchost=pi deviceInboundInterface=eth1 " in cef and " flexString1=Acme " in cef
    assert "10.0.0.5 (cam) -> 10.0.0.9:22 (nas) (+2 more) TCP, MAC 02:00:00:00:00:05, made by Acme, on eth1," in text


def test_the_weakest_reason_is_the_first_thing_cut():
    event = alert()
    message, cut = formatted(event, max_bytes=len(formatted(event)[0]) - 1)
    ours = alert()["rimewatch"]
    expected = ours | {"reasons": ours["reasons"][:1], "sequence": 7, "truncated": True}
    assert cut and json.loads(message[message.index(b"{") :]) == alert() | {"rimewatch": expected}
    assert event == alert()


@given(st.text(), st.integers(1, 300), st.integers(480, 1500), st.sampled_from(["json", "cef", "text"]), st.booleans())
def test_any_event_fits_any_limit_on_one_line(text, repeats, limit, body, is_alert):
    text *= repeats
    event = alert(src=LONG_ADDRESS, dest=LONG_ADDRESS, reasons=[{"text": text}] * 3, test=True, incident=text)
    event["alert"]["signature"] = event["rimewatch"]["family"] = text
    event = event if is_alert else notice("warning", text, details=[text])
    message, cut = formatted(event, 2**31 - 1, "h" * 64, format=body, max_bytes=limit)
    assert len(message) <= limit and message.isascii() and message.decode().isprintable()
    if body == "json":
        parsed = json.loads(message[message.index(b"{") :])
        assert parsed["timestamp"] == event["timestamp"] and parsed["rimewatch"].get("truncated", False) == cut
