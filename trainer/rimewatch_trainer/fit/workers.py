"""Where a search's fits run: on this machine's cores, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from rimewatch.errors import InputError
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.checks import BATCH, Cost, measure
from rimewatch_trainer.fit.predictor import Candidate, fit_and_export, fit_candidate, shrink

CONNECT_SECONDS = 10


class Fold(NamedTuple):
    fitted: Dataset
    held: Dataset


class Pending(Protocol):
    def result(self) -> Any: ...


Job = Callable[[Candidate, Fold, int], Any]  # fits a candidate on a fold with a seed, and tries it on the held rows
Submit = Callable[[Job, Candidate, int], Pending]  # starts a job on the fold with this number


def predict_fold(candidate: Candidate, fold: Fold, seed: int) -> tuple[np.ndarray, Cost | None]:
    """The held rows' probabilities, and for a candidate with limits what it costs."""
    values = fold.held.columns(candidate.features).values
    if (limits := candidate.limits) is None:
        return fit_candidate(candidate, fold.fitted, seed).predict_proba(values), None
    model = shrink(fit_and_export(candidate, fold.fitted, limits, seed), fold.fitted, limits, seed)
    return model.predictor.predict_proba(values), measure(model.graph, values[:: len(values) // BATCH + 1])


@contextmanager
def local_workers(folds: list[Fold], seed: int, jobs: int) -> Iterator[tuple[Submit, int]]:
    """Threads, since the libraries fit without the interpreter's lock, and processes would each copy the data."""
    pool = ThreadPoolExecutor(jobs)
    try:
        with threadpool_limits(1):
            yield (lambda job, candidate, fold: pool.submit(job, candidate, folds[fold], seed)), jobs
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def cluster_workers(folds: list[Fold], seed: int, scheduler: str) -> Iterator[tuple[Submit, int]]:
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise InputError("--scheduler needs the cluster extra: run pip install '.[cluster]' in the checkout") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{scheduler}: no Dask scheduler answers ({error})") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS * 3)
        except TimeoutError:
            raise InputError(f"{scheduler}: the Dask scheduler has no workers") from None
        # Submitted, not scattered: the scheduler can then make a fold again when the worker that held it dies.
        shared = [client.submit(Fold, fold.fitted, fold.held, pure=False) for fold in folds]

        def submit(job: Job, candidate: Candidate, fold: int) -> Pending:
            return client.submit(job, candidate, shared[fold], seed, pure=False)

        yield submit, sum(client.nthreads().values())
