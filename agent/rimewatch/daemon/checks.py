"""The steps of `rimewatch check`."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rimewatch.capture.live import bpf
from rimewatch.capture.live.source import LiveCapture, wall_clock, with_interfaces
from rimewatch.config import INSTALLED, Config, load_config
from rimewatch.daemon import account, control
from rimewatch.daemon.places import SERVICE_LOGS, SERVICE_STATE, find
from rimewatch.daemon.selftest import PORTS, port_scan
from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch.engine import Engine
from rimewatch.errors import InputError
from rimewatch.eve import Event
from rimewatch.output import router
from rimewatch.sensor import Options, assemble

LISTEN_S = 10


class Result(NamedTuple):
    verdict: str  # ok, warn, skip or FAIL
    step: str
    text: str


def check(
    options: Options, interfaces: Sequence[str] | None, *, send: bool, user: str | None, listen_s: float = LISTEN_S
) -> Iterator[Result]:
    """`interfaces` replace the configured ones, and None leaves them out. A bad configuration is raised."""
    config = _load(options)
    yield Result("ok", "configuration", str(options.config or "the defaults"))
    alerts: list[Event] = []
    # The built-in attack must show that the model works, whatever the site's rules and baseline make of it.
    engine = assemble(Config(model=config.model), options._replace(baseline=None), alerts.append)
    for bundle in engine.site.bundles:
        yield Result("ok", "model", f"{bundle.label} tells {', '.join(bundle.manifest.classes)} apart")

    steps: dict[str, Callable[[], Iterator[Result]]] = {}
    installed = options.config is not None and options.config.resolve().parent == INSTALLED.parent
    if user := user or (account.service_user() if installed else None):
        steps["access"] = lambda: _access(options, user, installed)
    if interfaces is not None:
        steps["capture"] = lambda: _capture(config, interfaces, installed, listen_s)
    steps["detection"] = lambda: _detect(engine, alerts)
    if send:
        steps["delivery"] = lambda: _deliver(config, options.syslog, alerts)
    for name, step in steps.items():
        try:
            yield from step()
        except InputError as error:
            yield Result("FAIL", name, str(error))


def _load(options: Options) -> Config:
    """Open every file that a daemon would read at its start."""
    config = load_config(options.config)
    router.validate(config.output, options.syslog)
    if config.fleet:
        config.fleet.check_files()
    bpf.compile_for_link(config.capture.filter)
    assemble(config, options)
    if config.telemetry.prometheus.enabled:
        from rimewatch.daemon.prometheus import check_address

        check_address(config.telemetry.prometheus, may_be_ours=_daemon_may_run())
    return config


def _daemon_may_run() -> bool:
    try:
        control.status(find())
    except InputError as error:
        return not isinstance(error, control.NoDaemon)
    return True


def _access(options: Options, user: str, installed: bool) -> Iterator[Result]:
    with account.acting_as(user):
        config = _load(options)
        if installed:
            account.check_visible(config)
            account.check_usable(SERVICE_STATE, SERVICE_LOGS)
    yield Result("ok", "access", f"the user {user} can read all that the daemon needs")


def _capture(config: Config, names: Sequence[str], installed: bool, listen_s: float) -> Iterator[Result]:
    settings = with_interfaces(config.capture, names)
    if installed and not settings.names:
        raise InputError("`capture.interfaces` is empty, so the service would not start")
    if not settings.names:
        yield Result("skip", "capture", "no interface is configured; give -i IFACE to test one")
        return
    with LiveCapture(settings) as capture:
        for interface in capture.interfaces.values():
            if interface.state != "up":
                raise InputError(f"{interface.name}: the interface is {interface.state}")
            yield Result("ok", "capture", f"{interface.name} is up, and this user may capture on it")
        if settings.names != ["lo"]:
            yield _coverage(config, capture, listen_s)


def _coverage(config: Config, capture: LiveCapture, listen_s: float) -> Result:
    """Listen until other devices are heard in both directions, or the time is up."""
    telemetry = replace(config.telemetry, sustained_s=listen_s / 2)  # so that all of that time is judged together
    engine = assemble(Config(capture=config.capture, telemetry=telemetry), Options(), live=True)
    coverage, began = engine.devices.coverage, time.monotonic()
    while (waited := time.monotonic() - began) < listen_s and (waited < listen_s / 3 or coverage.fault()):
        capture.read(longest_s=listen_s / 12).give_to(engine)
    engine.finish()
    sees = f"in {waited:.0f} s it saw {coverage.summary()}"
    if fault := coverage.fault():
        return Result("warn", "coverage", f"{sees}. So far {coverage.advice(fault)}")
    return Result("ok", "coverage", sees)


def _detect(engine: Engine, alerts: list[Event]) -> Iterator[Result]:
    knows_scans = any(family.name == "scan" for bundle in engine.site.bundles for family in bundle.manifest.families)
    if not knows_scans:
        engine.reconfigure([Bundle(default_bundle())])  # so that there is still an alert to deliver
    engine.feed(port_scan(wall_clock()))
    engine.finish()
    if not knows_scans:
        yield Result("skip", "detection", "the built-in attack is a scan, and no model in use has that family")
        return
    if not alerts:
        raise InputError(f"the model raised no incident for a scan of {PORTS} ports")
    yield Result("ok", "detection", "it caught the built-in scan, which exists only in memory")


def _deliver(config: Config, urls: Sequence[str], alerts: list[Event]) -> Iterator[Result]:
    if not alerts:
        raise InputError("there is no alert to send")
    results = router.send_test(config.output, alerts[:1], extra_syslog=urls)
    if not results:
        raise InputError("no destination is configured")
    for sink in results:
        if not (sink["ok"] and sink["sent"]):
            yield Result(
                "FAIL", "delivery", f"{sink['name']}: {sink['error'] or 'did not take the test alert in time'}"
            )
        elif sink["name"].startswith("udp"):
            yield Result("ok", "delivery", f"{sink['name']} did not refuse the test alert; UDP gives no receipt")
        else:
            yield Result("ok", "delivery", f"{sink['name']} took the test alert")
