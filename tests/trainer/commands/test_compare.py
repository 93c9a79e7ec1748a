import json
import re

import numpy as np
import pytest

from rimewatch.cli import main
from rimewatch_trainer.fit.ranks import holm, rank_tests, seeds_needed
from rimewatch_trainer.fit.tune.edge import EdgeObjective
from tests.support.training import flows, write_table


def test_rank_tests_match_a_worked_example():
    tests = rank_tests(
        {name: [base + seed * base / 100 for seed in range(6)] for name, base in zip("abc", (9, 8, 5), strict=True)}
    )
    assert tests["mean_ranks"] == {"a": 1, "b": 2, "c": 3}
    assert tests["friedman"]["chi_square"] == pytest.approx(12 * 6 / (3 * 4) * (1 + 4 + 9) - 3 * 6 * 4)
    assert [pair["p"] for pair in tests["wilcoxon"]] == pytest.approx([2 / 64] * 3)
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
    assert (seeds_needed(2), seeds_needed(6)) == (6, 10)


def test_identical_entrants_do_not_differ():
    tests = rank_tests({name: [1.0, 0.9] for name in "abc"})
    assert tests["friedman"] is None
    assert {pair["p"] for pair in tests["wilcoxon"]} == {1}


def test_a_race_gives_equal_budgets_and_finds_the_better_recipe(tmp_path, capsys):
    model = "model: {params: {n_estimators: 3}}\ntune: {method: random, evaluations: 50}\n"
    (tmp_path / "good.yaml").write_text(model)
    (tmp_path / "blind.yaml").write_text(model + "features: [Idle Mean, Active Mean]\nselect: {method: vns}")
    table, out = write_table(tmp_path / "flows.csv", flows(150)), tmp_path / "race.json"
    entrants = [f"--recipe={tmp_path / name}.yaml" for name in ("blind", "good")]
    assert main(["compare", str(table), *entrants, "--evaluations=2", "--jobs=1", "-o", str(out)]) == 0
    result = json.loads(out.read_text())
    assert {run["evaluations"] for runs in result["runs"].values() for run in runs} == {3}  # and the untuned model
    assert result["mean_ranks"] == {"blind": 2, "good": 1}
    assert result["wilcoxon"][0]["p_holm"] < 0.05
    assert "blind against good" in capsys.readouterr().out


def test_the_default_recipe_races_with_scores_of_numpy_type(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(EdgeObjective, "promise", lambda *_: np.float64(0.5))  # as when a false positive decides it
    table = write_table(tmp_path / "flows.csv", flows(150))
    options = ["--tuner=random", "--tuner=rime", "--seeds=1", "--evaluations=2", "--jobs=1"]
    assert main(["compare", str(table), *options, "-o", str(tmp_path / "race.json")]) == 0
    assert re.search(r"default\+random +[\d.]+ ± 0\.0+ ", capsys.readouterr().out)  # on one line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--recipe=sgb"], "needs two entrants"), (["-o", "flows.csv"], "also an input"), (["--tuner=ao"] * 2, "second")],
)
def test_bad_races_are_refused(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "flows.csv", flows())
    assert main(["compare", "flows.csv", *arguments]) == 2
    assert message in capsys.readouterr().err
