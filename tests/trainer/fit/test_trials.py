"""Workers, the cache and the time budget."""

import itertools
import subprocess
import sys
from dataclasses import replace

import pytest

from rimewatch_trainer.fit.trials import Budget
from rimewatch_trainer.fit.tune.stage import TUNERS
from tests.support.training import fitted, flows

SEARCH = {
    "select": {"method": "sboa", "evaluations": 8, "population": 4},
    "tune": {"method": "rime", "evaluations": 8},
}


def same(first, second):
    return first.history == second.history and first.onnx == second.onnx


@pytest.mark.parametrize("tuner", TUNERS)
def test_tuning_does_not_depend_on_the_number_of_workers(tuner):
    tune = {"method": tuner, "evaluations": 7, "population": 3}
    assert same(*(fitted(flows(90), Budget(jobs=jobs), tune=tune) for jobs in (1, 3)))


@pytest.mark.parametrize("method", ["forest", "eliminate", "ga", "pso", "binary-pso", "vns", "sboa", "hho", "cuckoo"])
def test_selection_does_not_depend_on_the_number_of_workers(method):
    select = {"method": method, "evaluations": 7, "population": 3}
    assert same(*(fitted(flows(90), Budget(jobs=jobs), select=select) for jobs in (1, 3)))


def test_an_interrupted_search_resumes_to_the_same_model(tmp_path):
    def interrupt(stage, done, planned, best):
        if stage.startswith("tuning") and done == 3:
            raise KeyboardInterrupt

    budget = Budget(jobs=1, cache=tmp_path / "scores")
    whole = fitted(flows(), **SEARCH)
    with pytest.raises(KeyboardInterrupt):
        fitted(flows(), replace(budget, progress=interrupt), **SEARCH)
    with budget.cache.open("ab") as file:
        file.write(b'\n["cut o')
    resumed = fitted(flows(), budget, **SEARCH)
    assert same(resumed, whole)
    assert 0 < resumed.fits <= 5
    assert fitted(flows(), budget, **SEARCH).fits == 0


def test_scores_of_other_data_are_not_reused(tmp_path):
    budget = Budget(jobs=1, cache=tmp_path / "scores")
    fitted(flows(), budget, **SEARCH)
    changed = replace(flows(), weights=flows().labels + 1.0)
    assert fitted(changed, budget, **SEARCH).fits == fitted(changed, **SEARCH).fits


def test_time_is_shared_between_the_stages(monkeypatch):
    class Clock:
        monotonic = itertools.count().__next__  # a second passes at every look

    monkeypatch.setattr("rimewatch_trainer.fit.trials.time", Clock)
    endless = {name: stage | {"evaluations": 10_000} for name, stage in SEARCH.items()}
    result = fitted(flows(), Budget(jobs=1, seconds=24), **endless)
    stages = [trial.stage for trial in result.history]
    assert result.fits < 24
    assert min(stages.count("selection (sboa)"), stages.count("tuning (rime)")) >= 5
    assert sum("cut short" in note for note in result.notes) == 2


def test_a_spent_budget_still_gives_a_model():
    assert fitted(flows(), Budget(jobs=1, seconds=1e-9), **SEARCH).fits <= 3  # the first of each stage


def test_a_cluster_gives_the_same_model_though_a_worker_is_killed(tmp_path):
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host", "127.0.0.1", "--nthreads=1"]
        command += ["--no-nanny", "--no-dashboard", "--death-timeout=60", f"--local-directory={tmp_path}"]
        workers = [subprocess.Popen([*command, f"--name={n}"], stderr=subprocess.DEVNULL) for n in range(2)]
        try:
            with Client(address, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=300)

                def kill_one_that_holds_data(stage, done, planned, best):
                    if stage.startswith("selection") and done == 3:
                        holder = next(at for key, ats in client.who_has().items() if "Fold" in key for at in ats)
                        workers[int(client.scheduler_info()["workers"][holder]["name"])].kill()

                remote = fitted(flows(), Budget(scheduler=address, progress=kill_one_that_holds_data), **SEARCH)
            assert sorted(worker.poll() is None for worker in workers) == [False, True]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert same(remote, fitted(flows(), **SEARCH))
