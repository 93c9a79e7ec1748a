"""The engine, joined to a site's rules, the outputs and the telemetry. `replay` and `run` differ only in the source."""

import argparse
import contextlib
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rimewatch import eve
from rimewatch.config import Config
from rimewatch.console_settings import console_url
from rimewatch.detect.baseline.detector import BaselineDetector
from rimewatch.detect.detector import Site
from rimewatch.detect.model.bundle import SHIPPED, Bundle, bundle_folders
from rimewatch.detect.model.models import Models
from rimewatch.detect.plant.families import FAMILIES as COMMAND_CLASSES
from rimewatch.detect.registry import family_names
from rimewatch.engine import Engine, Scored
from rimewatch.errors import InputError
from rimewatch.eve import Event
from rimewatch.files import check_output
from rimewatch.incidents.rules import check_names
from rimewatch.meter.layout import Frames
from rimewatch.output.router import Router
from rimewatch.output.terminal import Display

if TYPE_CHECKING:
    from rimewatch.detect.baseline.baseline import Baseline
    from rimewatch.detect.model.spares import Spares
    from rimewatch.store.keeper import Keeper

log = logging.getLogger(__name__)


class Options(NamedTuple):
    """What the command line says. It outranks the configuration, also after a reload."""

    config: Path | None = None
    model: Path | Sequence[str | Path] | None = None
    shadow: str | None = None
    baseline: Path | None = None
    syslog: Sequence[str] = ()
    indicators: Sequence[Path] = ()
    stats: Path | None = None
    sample_log: Path | None = None
    evidence: Path | None = None
    spares: "Spares | None" = None  # a daemon's, for a bundle that is refused when it starts

    @classmethod
    def of(cls, args: argparse.Namespace) -> "Options":
        return cls(**{name: value for name, value in vars(args).items() if name in cls._fields})

    def model_folders(self, config: Config) -> list[Path]:
        folders = bundle_folders(self.model or config.model or None)
        return list({folder.resolve(): folder for folder in folders}.values())  # one that is named twice runs once

    def baseline_file(self, config: Config) -> Path | None:
        return self.baseline or (Path(config.site.baseline) if config.site.baseline else None)

    def load_baseline(self, config: Config) -> "Baseline | None":
        """To judge by, where no state is kept."""
        if not (path := self.baseline_file(config)):
            return None
        from rimewatch.store import baseline_file

        if (baseline := baseline_file.read(path)).learning:
            log.warning("%s: is still being learned, so more may look new than is", path)
            baseline.learning = False
        return baseline

    def load_models(self, config: Config) -> list[Bundle]:
        folders = self.model_folders(config)
        bundles = self.spares.load(folders) if self.spares else list(map(Bundle, folders))
        if self.spares and self.spares.trouble(bundles):  # rules may name classes that only the refused bundle has
            return bundles
        families = {*family_names(), *(family.name for bundle in bundles for family in bundle.manifest.families)}
        check_names(config.site.rules, families, COMMAND_CLASSES)
        config.output.check_families(families)
        return bundles

    def check_outputs(self, config: Config, captures: Sequence[Path] = ()) -> None:
        """Find out now, and not after hours of work, that a result has nowhere to go."""
        models = [path for folder in self.model_folders(config) for path in folder.glob("*")]
        inputs = [*captures, *models, *filter(None, (self.config, self.baseline))]
        for output in filter(None, (self.stats, self.sample_log)):
            check_output(output, inputs)
        if self.stats and self.sample_log and self.stats.resolve() == self.sample_log.resolve():
            raise InputError(f"{self.stats}: given for both --stats and --sample-log")


def add_model_option(parser: argparse.ArgumentParser) -> None:
    job = f"a model bundle to run; repeat it to run several side by side, with `{SHIPPED}` for the shipped one"
    parser.add_argument("--model", action="append", metavar="DIR", help=job)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print alerts as EVE lines, and nothing else")
    add("--stats", type=Path, metavar="FILE", help="write statistics as JSON at exit")
    add("--config", type=Path, metavar="FILE", help="a YAML configuration")
    add_model_option(parser)
    add("--baseline", type=Path, metavar="FILE", help="a baseline from `rimewatch learn`")
    job = "a list of bad addresses, networks and domains (may be repeated)"
    add("--indicators", action="append", default=[], type=Path, metavar="FILE", help=job)
    add("--sample-log", type=Path, metavar="FILE", help="write a CSV row for every scored sample")
    add(
        "--syslog",
        action="append",
        default=[],
        metavar="URL",
        help="also send alerts to local, or a udp://, tcp://, tls://, mqtt:// or mqtts:// URL (may be repeated)",
    )


def assemble(
    config: Config,
    options: Options,
    emit: Callable[[Event], None] = lambda event: None,
    *,
    baseline: "Baseline | None" = None,
    state_dir: Path | None = None,
    on_scored: Callable[[Scored], None] | None = None,
    live: bool = False,
    emit_muted: Callable[[Event], None] | None = None,
    keeper: "Keeper | None" = None,
) -> Engine:
    """The engine of every command. A `baseline` is learned into or judged by, in place of any file."""
    site = Site(options.load_models(config), None, state_dir, on_scored)
    site.live, site.indicator_files = live, options.indicators
    if keeper:
        keeper.fill(site)
        keeper.restore_models(configured_only=bool(options.model) and not live)
        keeper.configure(options.baseline_file(config), learn=config.site.learn)
    else:
        site.baseline = baseline or options.load_baseline(config)
    if options.shadow:
        site.shadow = Bundle(bundle_folders(options.shadow)[0])
    memory_mb = config.memory_mb - (config.capture.buffer_mb if live else 0)
    engine = Engine(site, emit, emit_muted=emit_muted, memory_mb=memory_mb, settings=config)
    if live:
        engine.expect_live_clock()
    return engine


class Sensor:
    """`live` means that the stamps of packets are the time of day."""

    def __init__(
        self,
        config: Config,
        options: Options,
        displays: Sequence[Display],
        *,
        live: bool = False,
        state_dir: Path | None = None,
        logs_dir: Path | None = None,
        on_scored: Callable[[Scored], None] | None = None,
        keeper: "Keeper | None" = None,
    ) -> None:
        self.keeper = keeper
        self._options, self._live, self._logs_dir = options, live, logs_dir
        self._config = config
        self._stopped_at: str | None = None
        self.recorders: list[Callable[[Event], None]] = []  # get every alert, muted ones too, before storm control
        self.engine = assemble(
            config,
            options,
            self.emit,
            state_dir=state_dir,
            on_scored=on_scored,
            live=live,
            emit_muted=self.emit,
            keeper=keeper,
        )
        self.outputs = Router(
            config.output,
            extra_syslog=options.syslog,
            state_dir=state_dir,
            logs_dir=logs_dir,
            displays=displays,
            live=live,
            console_url=lambda: console_url(self._config.console, state_dir),
        )

    @property
    def bundles(self) -> Sequence[Bundle]:
        return self.engine.site.bundles

    @property
    def model_label(self) -> str:
        return " + ".join(bundle.label for bundle in self.engine.site.running)

    def emit(self, alert: Event) -> None:
        if self._stopped_at:  # finishing runs the engine's clock on, into the future
            for fields, key in (alert, "timestamp"), (alert["rimewatch"], "start"), (alert["rimewatch"], "end"):
                if key in fields:
                    fields[key] = min(fields[key], self._stopped_at)
        if alert["event_type"] == "alert":
            for record in self.recorders:
                record(self.outputs.signed(alert))
        if "muted" not in alert["rimewatch"]:
            self.outputs.send(alert)

    def load_models(self, config: Config) -> list[Bundle]:
        return self._options.load_models(config)

    def feed(self, frames: Frames) -> None:
        self.engine.feed(frames)

    def advance(self, stamp: int) -> None:
        self.engine.advance(stamp)

    def finish(self) -> None:
        """Score what is still open, and close every incident."""
        self._stopped_at = eve.now() if self._live else None
        self.engine.finish()

    def reconfigure(self, config: Config, bundles: Sequence[Bundle]) -> None:
        """Take a new configuration and model. If either is refused, nothing has changed."""
        with contextlib.ExitStack() as undo:
            undo.callback(self.engine.reconfigure, self.bundles, self._config)
            undo.callback(self._choose_baseline, self._config)
            self._choose_baseline(config)
            self.engine.reconfigure(bundles, config)
            self.outputs.reconfigure(config.output)
            undo.pop_all()
        self._config = config

    def restart_models(self) -> None:
        """Take up the site's promoted model and its shadow."""
        self.engine.reconfigure(self.bundles, self._config)

    def _choose_baseline(self, config: Config) -> None:
        if self.keeper:
            self.keeper.configure(self._options.baseline_file(config), learn=config.site.learn)
        elif config is not self._config:
            self.engine.site.baseline = self._options.load_baseline(config)

    def counters(self, kernel_drops: int = 0) -> dict[str, Any]:
        site = self.engine.site
        baseline = site.detector(BaselineDetector).status()
        return self.engine.counters() | {
            "kernel_drops": kernel_drops,
            "model": self.model_label,
            "lineup": site.detector(Models).lineup(),
            "site": {"rules": site.rules.status()} | ({"baseline": baseline} if baseline else {}),
        }

    def sink_health(self) -> list[dict[str, Any]]:
        return self.outputs.health()

    def close(self) -> None:
        """Flush everything. One failure does not keep the rest from being saved."""
        try:
            self.engine.close()
        finally:
            self.outputs.close()
