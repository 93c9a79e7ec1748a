"""The status, in Prometheus's text format over HTTP."""

import errno
import re
import socket
import socketserver
import threading
from collections.abc import Iterator, Mapping, Sequence
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

from rimewatch.config import PrometheusSettings
from rimewatch.daemon.status import Status
from rimewatch.detect.registry import DETECTORS
from rimewatch.errors import InputError
from rimewatch.text import printable

COUNTERS = {
    "packets": "Frames read",
    "tcp_packets": "Frames metered as TCP",
    "udp_packets": "Frames metered as UDP",
    "kernel_drops": "Packets lost because a ring was full",
    "flows": "Flow records",
    "flows_evicted": "Flow records ended early for want of room",
    "samples": "Looks at a flow that were scored",
    "samples_shed": "Looks at a flow that were thinned away",
    "incidents": "Incidents opened",
    "cpu_seconds": "CPU time of the process",
}
QUANTILES = {"p50": "0.5", "p99": "0.99", "max": "1"}


class Metric(NamedTuple):
    name: str  # one that ends in _total is a counter
    help: str
    points: Sequence[tuple[dict[str, str], float]]  # labels and value


def _one(name: str, help: str, value: float) -> Metric:
    return Metric(name, help, [({}, value)])


def _each(name: str, help: str, label: str, values: Mapping[str, float]) -> Metric:
    return Metric(name, help, [({label: key}, value) for key, value in values.items()])


def metrics(status: Status) -> Iterator[Metric]:
    yield Metric("info", "The release and the model", [({"version": status["version"], "model": status["model"]}, 1)])
    yield _one("uptime_seconds", "Time since the start", status["uptime_s"])
    counts: Mapping[str, Any] = status
    yield from (_one(f"{name}_total", help, counts[name]) for name, help in COUNTERS.items())
    yield _each("skipped_total", "Frames not metered", "reason", status["skipped"])
    yield _each("parser_counts_total", "What the parsers count, such as their losses", "name", status["parsers"])
    yield _each("alerts_total", "Alerts, by what storm control did with them", "fate", status["alerts"])
    yield _each("reloads_total", "Reloads", "result", status["reloads"])
    for name, help in ("latency", "Inference time for each sample"), ("delay", "Time from a snapshot to its verdict"):
        seconds = {quantile: counts[f"{name}_us"][key] / 1e6 for key, quantile in QUANTILES.items()}
        yield _each(f"sample_{name}_seconds", f"{help}, in the last period", "quantile", seconds)
    yield _one("resident_memory_bytes", "Memory in use", status["rss_mb"] * 2**20)
    yield _one("peak_resident_memory_bytes", "The most memory ever in use", status["peak_rss_mb"] * 2**20)
    yield _one("open_incidents", "Incidents that are open", status["open_incident_count"])
    yield _one("troubles", "Troubles of the sensor itself", len(status["troubles"]))
    if evidence := status.get("evidence"):
        yield _one("evidence_bytes", "Disk that evidence takes", evidence["bytes"])
        yield _one("evidence_files_total", "Evidence files written", evidence["files"])
        yield _one("evidence_lost_total", "Incidents whose evidence could not all be written", evidence["lost"])
    yield from _parts(status)
    yield from _models(status)
    for detector in DETECTORS:
        values = status["detectors"].get(detector.name, {})
        for suffix, declared in ("_total", detector.counted), ("", detector.gauged):
            for key in declared:
                yield _one(f"{detector.name}_{key}{suffix}", declared[key], values.get(key, 0))


def _models(status: Status) -> Iterator[Metric]:
    points = [
        ({"model": model["label"], "role": model["role"], "from": start, "of": kind}, model[key][kind])
        for model in status["lineup"]["models"]
        for key, start in (("drift", "training"), ("drift_since_first_day", "first_day"))
        for kind in ("rows", "scores")
        if model[key]
    ]
    yield Metric("model_drift", "How far ordinary traffic is from what a model knows, from 0 to 1", points)
    costs = {label: each["cpu_us"] / 1e6 for label, each in status["models"].items()}
    yield _each("model_sample_cpu_seconds", "Mean inference time of a sample", "model", costs)
    if found := status["lineup"]["comparison"]:
        counts = {side: found[side] for side in ("both", "only_live", "only_shadow")}
        yield _each("shadow_incidents", "Incidents since the shadow began", "opened_by", counts)


def _parts(status: Status) -> Iterator[Metric]:
    parts: dict[str, Mapping[str, Mapping[str, Any]]] = {
        "table": status["tables"],
        "interface": {each["name"]: {**each, "up": each["state"] == "up"} for each in status["interfaces"]},
        "sink": {each["name"]: each for each in status["sinks"]},
    }
    for part, name, key, help in (
        ("table", "entries", "used", "Entries in use"),
        ("table", "capacity", "capacity", "Entries that fit"),
        ("interface", "up", "up", "Whether the link is up"),
        ("interface", "packets_total", "packets", "Frames read"),
        ("interface", "kernel_drops_total", "kernel_drops", "Packets lost because the ring was full"),
        ("sink", "up", "ok", "Whether the sink works"),
        ("sink", "queued", "queued", "Messages that wait"),
        ("sink", "sent_total", "sent", "Messages delivered"),
        ("sink", "lost_total", "lost", "Messages lost"),
    ):
        yield _each(f"{part}_{name}", help, part, {label: each[key] for label, each in parts[part].items()})


def render(status: Status) -> bytes:
    lines = []
    for name, help, points in metrics(status):
        name = "rimewatch_" + re.sub(r"\W", "_", name, flags=re.ASCII)
        quantiles = any("quantile" in labels for labels, _ in points)
        kind = "counter" if name.endswith("_total") else "summary" if quantiles else "gauge"
        lines += [f"# HELP {name} {printable(help)}", f"# TYPE {name} {kind}"]
        for labels, value in points:
            pairs = ",".join(f'{key}="{_escape(text)}"' for key, text in labels.items())
            lines.append(f"{name}{'{' + pairs + '}' if pairs else ''} {value:.15g}")
    return "".join(f"{line}\n" for line in lines).encode()


def _escape(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


class _Handler(BaseHTTPRequestHandler):
    server: "Exporter"
    timeout = 2  # one thread serves everyone, so a silent client is not waited for

    def do_GET(self) -> None:
        if self.path.partition("?")[0] != "/metrics":
            self.send_error(404)
            return
        body = render(self.server.status)
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def check_address(settings: PrometheusSettings, *, may_be_ours: bool) -> None:
    """Raise InputError if a daemon could not listen there. One that runs may be holding the port itself."""
    try:
        with socket.socket(_family(settings)) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            probe.bind((settings.address, settings.port))
    except OSError as error:
        if not (may_be_ours and error.errno == errno.EADDRINUSE):
            raise _cannot_listen(settings, error) from None


def _family(settings: PrometheusSettings) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in settings.address else socket.AF_INET


def _cannot_listen(settings: PrometheusSettings, error: OSError) -> InputError:
    where = f"{settings.address} port {settings.port}"
    return InputError(f"`telemetry.prometheus`: cannot listen on {where}: {error.strerror}")


class Exporter(socketserver.TCPServer):
    """Serves the latest `status` that the capture loop has left here, from a thread of its own."""

    allow_reuse_address = True

    def __init__(self, settings: PrometheusSettings, status: Status) -> None:
        self.status = status
        self.address_family = _family(settings)
        try:
            super().__init__((settings.address, settings.port), _Handler)
        except OSError as error:
            raise _cannot_listen(settings, error) from None
        threading.Thread(target=self.serve_forever, name="prometheus", daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that hangs up is not worth a traceback in the journal."""

    def close(self) -> None:
        stopper = threading.Thread(target=self.shutdown, daemon=True)
        stopper.start()
        stopper.join(1)  # `shutdown` would wait for a slow client
        self.server_close()
