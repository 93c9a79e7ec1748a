"""The status, in Prometheus's text format over HTTP."""

import socket
import socketserver
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler

from rimewatch.config import PrometheusSettings
from rimewatch.errors import InputError
from rimewatch.telemetry.statistics import Figures

COUNTERS = (
    *("packets", "tcp_packets", "udp_packets", "kernel_drops", "flows", "flows_evicted"),
    *("samples", "samples_shed", "incidents", "cpu_seconds"),
)
QUANTILES = {"p50": "0.5", "p99": "0.99", "max": "1"}

Point = tuple[str, dict[str, str], float]  # a name that ends in _total is a counter's


def points(status: Figures) -> Iterator[Point]:
    yield "info", {"version": status["version"], "model": status["model"]}, 1
    yield "uptime_seconds", {}, status["uptime_s"]
    yield from ((f"{name}_total", {}, status[name]) for name in COUNTERS)
    yield from (("skipped_total", {"reason": reason}, count) for reason, count in status["skipped"].items())
    yield from (("alerts_total", {"fate": fate}, count) for fate, count in status["alerts"].items())
    yield from (("reloads_total", {"result": result}, count) for result, count in status["reloads"].items())
    for name in ("latency", "delay"):
        for key, quantile in QUANTILES.items():
            yield f"sample_{name}_seconds", {"quantile": quantile}, status[f"{name}_us"][key] / 1e6
    yield "resident_memory_bytes", {}, status["rss_mb"] * 2**20
    yield "peak_resident_memory_bytes", {}, status["peak_rss_mb"] * 2**20
    yield "open_incidents", {}, status["open_incident_count"]
    yield "troubles", {}, len(status["troubles"])
    for table, use in status["tables"].items():
        yield "table_entries", {"table": table}, use["used"]
        yield "table_capacity", {"table": table}, use["capacity"]
    for interface in status["interfaces"]:
        labels = {"interface": interface["name"]}
        yield "interface_up", labels, interface["state"] == "up"
        yield "interface_packets_total", labels, interface["packets"]
        yield "interface_kernel_drops_total", labels, interface["kernel_drops"]
    for sink in status["sinks"]:
        labels = {"sink": sink["name"]}
        yield "sink_up", labels, sink["ok"]
        yield "sink_queued", labels, sink["queued"]
        yield "sink_sent_total", labels, sink["sent"]
        yield "sink_lost_total", labels, sink["lost"]


def render(status: Figures) -> bytes:
    families: dict[str, list[str]] = {}  # the format wants the lines of one name together
    for name, labels, value in points(status):
        kind = "counter" if name.endswith("_total") else "gauge"
        lines = families.setdefault(name, [f"# TYPE rimewatch_{name} {kind}"])
        pairs = ",".join(f'{key}="{_escape(text)}"' for key, text in labels.items())
        lines.append(f"rimewatch_{name}{'{' + pairs + '}' if pairs else ''} {value:.15g}")
    return "".join(f"{line}\n" for lines in families.values() for line in lines).encode()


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


class Exporter(socketserver.TCPServer):
    """Serves the latest `status` that the capture loop has left here, from a thread of its own."""

    allow_reuse_address = True

    def __init__(self, settings: PrometheusSettings, status: Figures) -> None:
        self.status = status
        self.address_family = socket.AF_INET6 if ":" in settings.address else socket.AF_INET
        try:
            super().__init__((settings.address, settings.port), _Handler)
        except OSError as error:
            where = f"{settings.address} port {settings.port}"
            raise InputError(f"`telemetry.prometheus`: cannot listen on {where}: {error.strerror}") from None
        threading.Thread(target=self.serve_forever, name="prometheus", daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that hangs up is not worth a traceback in the journal."""

    def close(self) -> None:
        stopper = threading.Thread(target=self.shutdown, daemon=True)
        stopper.start()
        stopper.join(1)  # `shutdown` would wait for a slow client
        self.server_close()
