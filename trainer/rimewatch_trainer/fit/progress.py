"""What the person waiting sees, and the file that lets them stop and carry on."""

import argparse
import logging
import math
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from rimewatch_trainer.fit.trials import Budget

log = logging.getLogger(__name__)


class Bars:
    """A bar for each stage on a terminal, and a line for each elsewhere."""

    def __init__(self) -> None:
        columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.fields[best]}"))
        self._console = Console(stderr=True)
        self._bars = Progress("{task.description}", *columns, console=self._console, transient=True)
        self._stage = ""
        self._task: TaskID | None = None
        self._outcome = ""

    def __call__(self, stage: str, done: int, planned: int, best: float) -> None:
        if stage != self._stage or done == 1:
            self.close()
            self._stage, self._task = stage, self._bars.add_task(stage, total=planned if done else None, best="")
            if self._console.is_terminal and done:  # the final fit has no steps, and is followed by log lines
                self._bars.start()
        if self._task is not None and math.isfinite(best):
            self._bars.update(self._task, completed=done, best=f"best {best:.4f}")
            self._outcome = f"{stage}: best score {best:.4f} of {done} tried"
        elif not done:
            log.info("%s", stage)

    def close(self) -> None:
        task, outcome, self._task, self._outcome = self._task, self._outcome, None, ""  # first, as Ctrl-C may re-enter
        if self._bars.live.is_started:
            self._bars.stop()
        if task is not None:
            self._bars.remove_task(task)
        if outcome:
            log.info("%s", outcome)


@contextmanager
def _interruptible(bars: Bars) -> Iterator[Callable[[str, int, int, float], None]]:
    """Ctrl-C inside a library's callback or lock is swallowed, or comes out as another error. So it is remembered."""
    pressed = False

    def press(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    def show(stage: str, done: int, planned: int, best: float) -> None:
        if pressed:
            raise KeyboardInterrupt
        bars(stage, done, planned, best)

    before = signal.signal(signal.SIGINT, press)
    try:
        yield show
    except Exception:
        if pressed:
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def resumable(args: argparse.Namespace, out: Path) -> Iterator[Budget]:
    """The command line's budget. Scores are kept beside `out` until the block ends well."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    cache, bars = out.with_name(f".{out.name}.scores"), Bars()
    if cache.exists() and cache.stat().st_size:
        log.info("resuming: candidates already scored on the same data are not fitted again")
    cache.touch()  # an unwritable place should fail now, not after the search
    try:
        with _interruptible(bars) as show:
            yield Budget(seconds=args.time_budget, jobs=args.jobs, scheduler=args.scheduler, cache=cache, progress=show)
    except KeyboardInterrupt:
        bars.close()
        log.info("interrupted; the same command carries on from here")
        raise
    else:
        cache.unlink(missing_ok=True)
    finally:
        bars.close()
        if cache.exists() and not cache.stat().st_size:
            cache.unlink()
