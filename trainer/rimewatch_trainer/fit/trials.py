"""Scores candidates by an objective: in parallel, once each, and within the time allowed."""

import hashlib
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import joblib
import msgspec
import numpy as np

from rimewatch import __version__
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.checks import Cost
from rimewatch_trainer.fit.balance import thin
from rimewatch_trainer.fit.predictor import Candidate
from rimewatch_trainer.fit.validation import Validation
from rimewatch_trainer.fit.workers import Fold, Job, Pending, Submit, cluster_workers, local_workers, predict_fold

T = TypeVar("T")
Progress = Callable[[str, int, int, float], None]  # the stage, evaluations done and planned, and the best score


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What a run may use. Only `seconds` can change its result."""

    seconds: float | None = None  # for the searches; the last fit comes on top
    jobs: int = field(default_factory=joblib.cpu_count)
    scheduler: str | None = None  # a Dask scheduler's address
    cache: Path | None = None  # a file of scores, from which an interrupted run resumes
    progress: Progress | None = None


class Trial(NamedTuple):
    stage: str
    score: float
    candidate: Candidate


class Journal(Generic[T]):
    """Results by key. A line is appended for each, so that even a killed run loses only the fits in hand."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.known: dict[str, T] = {}
        for line in path.read_text("ascii", "replace").splitlines() if path and path.exists() else ():
            try:
                key, result = msgspec.json.decode(line, type=tuple[str, Any])
            except msgspec.DecodeError:  # cut off
                continue
            self.known[key] = result

    def add(self, key: str, result: T) -> None:
        self.known[key] = result
        if self.path:
            with self.path.open("ab") as file:
                file.write(b"\n" + msgspec.json.encode((key, result)))


class Objective(Protocol):
    """How a candidate is tried, and what it then scores."""

    rows: int  # the most to fit on in each fold

    @property
    def identity(self) -> object:
        """Whatever, beside the rows and the candidate, decides what `combine` gives."""

    def held_out(self) -> list[tuple[np.ndarray, Dataset]]:
        """For each fold, the indexes of the rows to fit on, and the rows to try the fit on."""

    @property
    def job(self) -> Job:
        """Runs on a worker."""

    def combine(self, by_fold: list[Any]) -> Any:
        """The jobs' results as plain JSON, which is what the cache keeps."""

    def score(self, candidate: Candidate, result: Any) -> float:
        """At most 1, and higher is better."""


class MeanScore:
    """The objective of the best validation score."""

    job = staticmethod(predict_fold)

    def __init__(self, data: Dataset, validation: Validation, rows: int) -> None:
        self.rows, self.identity, self._data = rows, validation, data
        self.costed: list[tuple[Candidate, float, Cost]] = []  # the candidates with limits, and their scores

    def held_out(self) -> list[tuple[np.ndarray, Dataset]]:
        return [(fitted, self._data.rows(held)) for fitted, held in self.identity.folds]

    def combine(self, by_fold: list[Any]) -> float | list[float]:
        predictions, costs = zip(*by_fold, strict=True)
        score = float(np.mean([self.identity.score(fold, each) for fold, each in enumerate(predictions)]))
        return score if costs[0] is None else [score, *np.mean(costs, axis=0).tolist()]

    def score(self, candidate: Candidate, result: float | list[float]) -> float:
        if not isinstance(result, list):
            return result
        self.costed.append((candidate, result[0], Cost(*result[1:])))
        return result[0]


class Trials:
    def __init__(
        self, objective: Objective, folds: int, submit: Submit, workers: int, budget: Budget, fingerprint: str
    ) -> None:
        self.history: list[Trial] = []
        self.fits = 0  # candidates that were not in the cache
        self.cut_short: list[str] = []  # the stages that ran out of time
        self._objective, self._folds = objective, folds
        self._submit = submit
        self._ahead = math.ceil(workers / folds) + (workers > 1)  # enough candidates to keep all busy
        self._progress = budget.progress
        self._scores: Journal[Any] = Journal(budget.cache)
        self._fingerprint = fingerprint.encode()
        self._end = time.monotonic() + (budget.seconds or math.inf)
        self.begin("", 0)

    @property
    def seconds_left(self) -> float:
        return max(self._end - time.monotonic(), 1e-9)

    def begin(self, stage: str, planned: int, time_share: float = 1.0) -> None:
        """Start a stage, which may use this share of the time that is left."""
        now = time.monotonic()
        self._stage, self._planned, self._done, self._best = stage, planned, 0, -math.inf
        self._deadline = now + (self._end - now) * time_share

    def score(self, candidates: Sequence[Candidate]) -> list[float]:
        """The candidates' scores, in order; fewer when time runs out, though a stage always gets its first."""
        scores: list[float] = []
        running: dict[str, list[Pending]] = {}
        queue: deque[tuple[str, Candidate]] = deque()
        for candidate in candidates:
            key = hashlib.sha256(self._fingerprint + msgspec.json.encode(candidate, order="sorted")).hexdigest()[:32]
            if key not in self._scores.known and key not in running:
                while len(running) >= self._ahead:
                    scores.append(self._collect(*queue.popleft(), running))
                if time.monotonic() > self._deadline and (self._done or queue):
                    self.cut_short += [self._stage] * (self._stage not in self.cut_short)
                    break
                running[key] = [self._submit(self._objective.job, candidate, fold) for fold in range(self._folds)]
            queue.append((key, candidate))
        return scores + [self._collect(key, candidate, running) for key, candidate in queue]

    def _collect(self, key: str, candidate: Candidate, running: dict[str, list[Pending]]) -> float:
        if key in running:
            self._scores.add(key, self._objective.combine([future.result() for future in running.pop(key)]))
            self.fits += 1
        score = float(self._objective.score(candidate, self._scores.known[key]))  # NumPy's is no JSON
        self.history.append(Trial(self._stage, score, candidate))
        self._done, self._best = self._done + 1, max(self._best, score)
        if self._progress:
            self._progress(self._stage, self._done, self._planned, self._best)
        return score


def sample(data: Dataset, rows: int, seed: int) -> Dataset:
    """About this many rows, weighted to stand for all of them."""
    kept, weights = thin(data.labels, data.weights, rows, seed)
    return replace(data.rows(kept), weights=weights)


@contextmanager
def open_trials(data: Dataset, objective: Objective, seed: int, budget: Budget) -> Iterator[Trials]:
    folds = []
    for fitted, held in objective.held_out():
        kept, weights = thin(data.labels[fitted], data.weights[fitted], objective.rows, seed)
        folds.append(Fold(replace(data.rows(fitted[kept]), weights=weights), held))
    fingerprint = ""
    if budget.cache:  # a score may be reused only if everything that led to it is the same
        arrays = [(part.values, part.labels, part.weights, part.stands_for) for fold in folds for part in fold]
        fingerprint = joblib.hash((__version__, seed, data.features, arrays, objective.identity))
    pool = (
        cluster_workers(folds, seed, budget.scheduler) if budget.scheduler else local_workers(folds, seed, budget.jobs)
    )
    with pool as (submit, workers):
        yield Trials(objective, len(folds), submit, workers, budget, fingerprint)
