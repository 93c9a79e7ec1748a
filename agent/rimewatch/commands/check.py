"""Test the configuration, model, interfaces and privileges, and score a built-in attack that touches no network."""

import argparse
from collections.abc import Callable
from pathlib import Path

from rimewatch.capture.live import bpf
from rimewatch.capture.live.source import LiveCapture, wall_clock, with_interfaces
from rimewatch.config import INSTALLED, Config, load_config
from rimewatch.daemon.selftest import PORTS, port_scan
from rimewatch.engine import Engine
from rimewatch.errors import InputError
from rimewatch.eve import Event
from rimewatch.output import readable, router
from rimewatch.sensor import Options, assemble
from rimewatch.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", type=Path, metavar="FILE", help=f"default: {INSTALLED}, if it exists")
    add("--model", type=Path, metavar="DIR", help="a model bundle in place of the configured one")
    add("--baseline", type=Path, metavar="FILE", help="a baseline to validate too")
    add("-i", "--interface", action="append", default=[], metavar="IFACE", help="in place of the configured ones")
    add("--no-capture", action="store_true", help="leave out the interfaces and privileges")
    add("--send", action="store_true", help="deliver the attack's alert, marked as a test, to every destination")
    add("--syslog", action="append", default=[], metavar="URL", help="one more destination; implies --send")


def run(args: argparse.Namespace) -> None:
    path = args.config or (INSTALLED if INSTALLED.parent.exists() else None)
    config = load_config(path)
    router.validate(config.output, args.syslog)
    bpf.compile_for_link(config.capture.filter)
    _say("ok", "configuration", str(path or "the defaults"))
    alerts: list[Event] = []
    options = Options(model=args.model)
    assemble(config, options._replace(baseline=args.baseline))
    # The built-in attack must show that the model works, whatever the site's rules and baseline make of it.
    engine = assemble(Config(model=config.model), options, alerts.append)
    bundle = engine.site.bundle
    _say("ok", "model", f"{bundle.label} tells {', '.join(bundle.manifest.classes)} apart")

    steps: dict[str, Callable[[], None]] = {}
    if not args.no_capture:
        steps["capture"] = lambda: _capture(config, args.interface)
    steps["detection"] = lambda: _detect(engine, alerts)
    if args.send or args.syslog:
        steps["delivery"] = lambda: _deliver(config, args.syslog, alerts)
    failures = []
    for name, step in steps.items():
        try:
            step()
        except InputError as error:
            _say("FAIL", name, str(error))
            failures.append(str(error))
    if failures:
        raise InputError("; ".join(failures))


def _say(result: str, step: str, text: str) -> None:
    print(f"{result:<5} {step:<14} {printable(text)}", flush=True)


def _capture(config: Config, names: list[str]) -> None:
    settings = with_interfaces(config.capture, names)
    if not settings.names:
        _say("skip", "capture", "no interface is configured; give -i IFACE to test one")
        return
    with LiveCapture(settings) as capture:
        for interface in capture.interfaces.values():
            if interface.state != "up":
                raise InputError(f"{interface.name}: the interface is {interface.state}")
            _say("ok", "capture", f"{interface.name} is up, and this user may capture on it")


def _detect(engine: Engine, alerts: list[Event]) -> None:
    engine.feed(port_scan(wall_clock()))
    engine.finish()
    if not alerts:
        raise InputError(f"the model raised no incident for a scan of {PORTS} ports")
    _say("ok", "detection", readable.line(alerts[0]))


def _deliver(config: Config, urls: list[str], alerts: list[Event]) -> None:
    if not alerts:
        raise InputError("there is no alert to send")
    results = router.send_test(config.output, alerts[:1], extra_syslog=urls)
    if not results:
        raise InputError("no destination is configured")
    failures = []
    for sink in results:
        if not (sink["ok"] and sink["sent"]):
            failures.append(f"{sink['name']}: {sink['error'] or 'did not take the test alert in time'}")
        elif sink["name"].startswith("udp"):
            _say("ok", "delivery", f"{sink['name']} did not refuse the test alert; UDP gives no receipt")
        else:
            _say("ok", "delivery", f"{sink['name']} took the test alert")
    if failures:
        raise InputError("; ".join(failures))
