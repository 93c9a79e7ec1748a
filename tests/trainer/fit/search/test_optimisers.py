"""Every optimiser against random search, at equal evaluations, on problems whose optimum is known."""

import numpy as np
import pytest

from rimewatch_trainer.fit.search import masks, swarms
from rimewatch_trainer.fit.search.run import minimise
from rimewatch_trainer.fit.tune.stage import TUNERS
from rimewatch_trainer.recipe import load_recipe, shipped_recipes

OPTIMISERS = TUNERS | {"sboa": swarms.sboa, "cuckoo": swarms.cuckoo}
OFF_CENTRE = np.array([0.8, 0.15, 0.65, 0.3, 0.9])  # several of these methods are drawn to zero or to the diagonal
WANTED = np.arange(30) % 5 == 0


def bowl(points, optimum=OFF_CENTRE):
    return ((points - optimum) ** 2).sum(axis=1)


def rippled(points):
    return (1 - np.cos(10 * np.pi * (points - OFF_CENTRE))).sum(axis=1) / 50 + bowl(points)


def typical_loss(name, problem, evaluations=2000, population=20, seeds=21):
    runs = [
        minimise(OPTIMISERS[name], problem, 5, evaluations=evaluations, population=population, seed=seed)
        for seed in range(seeds)
    ]
    return np.median([run.best_loss for run in runs])


@pytest.mark.parametrize("problem", [bowl, rippled])
@pytest.mark.parametrize("name", ["rime", "pso", "hho", "ao", "gbo", "sboa", "cuckoo"])
def test_beats_random_search(name, problem):
    assert typical_loss(name, problem) < typical_loss("random", problem)


def shipped_tuning_budgets():
    """Each recipe's optimiser at that recipe's budget, and every one at the budget that `--tuner` gives it."""
    recipes, default = [load_recipe(name).tune for name in shipped_recipes()], load_recipe("default").tune
    own = {(tune.method, tune.evaluations, tune.population) for tune in recipes if tune.method != "none"}
    return sorted(own | {(name, default.evaluations, default.population) for name in OPTIMISERS})


@pytest.mark.parametrize(("name", "evaluations", "population"), shipped_tuning_budgets())
def test_at_the_shipped_budgets(name, evaluations, population):
    """Each tries new points. Those of the recipes also beat random search; the rest need a longer run for that."""
    seen = []
    minimise(
        OPTIMISERS[name],
        lambda points: seen.extend(points.round(3).tolist()) or bowl(points),
        5,
        evaluations=evaluations,
        population=population,
        seed=0,
    )
    assert len(np.unique(seen, axis=0)) >= 0.8 * evaluations
    if name in ("bayes", "rime", "pso"):
        own, control = (typical_loss(it, bowl, evaluations, population) for it in (name, "random"))
        assert own < control


def test_bayes_beats_random_search():
    assert typical_loss("bayes", bowl, 60, 2, seeds=5) < typical_loss("random", bowl, 60, 2, seeds=5)


def test_fox_beats_random_search_only_when_the_optimum_is_zero():
    def at_zero(points):
        return bowl(points, 0)

    assert typical_loss("fox", at_zero) < typical_loss("random", at_zero) / 1000
    assert typical_loss("fox", bowl) > typical_loss("random", bowl)


@pytest.mark.parametrize("name", OPTIMISERS)
@pytest.mark.parametrize(("dims", "population", "evaluations"), [(5, 4, 23), (1, 2, 9), (3, 10, 1)])
def test_spends_exactly_its_budget_inside_the_cube_and_repeats_for_a_seed(name, dims, population, evaluations):
    def visited(seed):
        seen = []

        def objective(points):
            seen.extend(points.copy())
            return points.sum(axis=1)

        run = minimise(OPTIMISERS[name], objective, dims, evaluations=evaluations, population=population, seed=seed)
        assert run.best_loss == run.best.sum() == min(point.sum() for point in seen)
        return np.array(seen)

    points = visited(1)
    assert points.shape == (evaluations, dims)
    assert ((points >= 0) & (points <= 1)).all()
    assert np.array_equal(points, visited(1))
    assert not np.array_equal(points, visited(2))


def wrong_bits(candidates):
    return (candidates != WANTED).sum(axis=1)


def typical_wrong_bits(method, transfer="s"):
    found = [
        masks.best_mask(method, wrong_bits, 30, transfer=transfer, evaluations=1000, population=20, seed=seed)
        for seed in range(7)
    ]
    assert all(wrong_bits(mask[None]) == loss for mask, loss in found)  # the mask given is the one that was scored
    return np.mean([loss for _, loss in found])


@pytest.mark.parametrize("method", ["ga", "binary-pso", "vns"])
def test_bit_searches_beat_random_masks(method):
    assert typical_wrong_bits(method) < typical_wrong_bits("random")


# A transfer is a noisy draw, and under the steep tapers only a coordinate of exactly 0 clears a bit reliably. PSO and
# cuckoo seldom get there, so with the transfers not listed here they do no better than random masks.
@pytest.mark.parametrize(
    ("method", "transfer"),
    [(method, transfer) for method in ("sboa", "hho") for transfer in masks.TRANSFERS]
    + [("pso", "s"), ("pso", "v"), ("pso", "t2"), ("cuckoo", "v"), ("cuckoo", "t2")],
)
def test_swarms_beat_random_masks_through_a_transfer(method, transfer):
    assert typical_wrong_bits(method, transfer) < typical_wrong_bits("random")


def test_tapers_have_their_published_shapes():
    at_one = [masks.TRANSFERS[name](np.array(1.0)) for name in ("t1", "t2", "t3", "t4")]
    assert at_one == pytest.approx([0.7071, 0.5, 0.7937, 0.8409], abs=1e-4)
