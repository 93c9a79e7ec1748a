import numpy as np
import pytest

from rimewatch.detect.model.bundle import SPLITS, Bundle, default_bundle, open_session
from rimewatch.detect.model.detector import judge
from rimewatch.detect.model.explain import Explainer, reasons
from rimewatch.detect.model.verdicts import CAPACITY, Verdicts
from rimewatch_trainer.export.ensemble import Tree, write_boosted
from rimewatch_trainer.export.graph import Graph
from rimewatch_trainer.export.splits import with_splits


def counting(asked):
    def judge_by_first(values):
        asked.append(len(values))
        return (values[:, 0] > 1).astype(int), values[:, 0]

    return judge_by_first


def test_the_shipped_model_gives_the_same_with_and_without_the_cache():
    bundle, chance = Bundle(default_bundle()), np.random.default_rng(1)
    edges = [
        np.concatenate([each, np.nextafter(each, np.inf), each.astype(float) + 1e-9, [0, -1, np.inf, np.nan]])
        for each in bundle.splits()
    ]
    cached, plain = (Verdicts(lambda rows: judge(bundle.score(rows), 0), each) for each in (bundle.splits(), None))
    for size in (1, 700, *[1024] * 20, CAPACITY + 1):
        values = np.column_stack([np.where(chance.random(size) < 0.08, chance.choice(each, size), 0) for each in edges])
        for ours, exact in zip(cached.of(values)[:2], plain.of(values)[:2], strict=True):
            assert np.array_equal(ours, exact)


def test_only_the_first_sample_of_a_cell_is_scored_and_pays_for_it():
    asked = []
    cache = Verdicts(counting(asked), [np.array([1, 5], np.float32)])
    verdicts, _, costs = cache.of(np.array([[0.5], [1], [2], [5], [6]]))
    assert (asked, verdicts.tolist()) == ([3], [0, 0, 1, 1, 1])
    assert costs[0] == costs[2] == costs[4] > costs[1] == costs[3] > 0
    cache.of(np.array([[-3.0], [9]]))
    assert asked == [3]


def test_a_failure_of_the_model_leaves_no_cell_without_a_verdict():
    answers = [counting([]), None]
    cache = Verdicts(lambda values: answers.pop()(values), [np.array([1], np.float32)])
    with pytest.raises(TypeError):
        cache.of(np.array([[2.0]]))
    assert (cache.of(np.array([[2.0]]))[0].tolist(), answers) == ([1], [])


@pytest.mark.parametrize(("scaled", "listed"), [(False, ",0.1"), (True, None)])
def test_thresholds_are_listed_only_where_features_reach_the_trees_unchanged(scaled, listed):
    graph = Graph()
    read = graph.op("Mul", graph.input, np.float32(2)) if scaled else graph.input
    stump = Tree(*map(np.array, ([1, -1, -1], [2, -1, -1], [0, 0, 0], [np.float32(0.1), 0, 0], [[0], [1], [2]])))
    sums = write_boosted(graph, graph.op("Gather", read, np.array([1]), axis=1), [stump], np.zeros(1))
    session = open_session(with_splits(graph.finish(sums, 2, 2)))
    assert session.get_modelmeta().custom_metadata_map.get(SPLITS) == listed


def test_the_short_cut_gives_the_reasons_that_the_full_shapley_values_give():
    bundle = Bundle(default_bundle())
    splits, chance = bundle.splits(), np.random.default_rng(0)
    explainer = Explainer(bundle, splits)
    for number in range(30):
        drawn = [chance.choice(each) + chance.choice([0, 0.5]) if len(each) else 7 for each in splits]
        values = np.where(chance.random(len(drawn)) < number / 29, drawn, bundle.manifest.typical).astype(np.float32)
        verdict = 1 + number % (len(bundle.manifest.classes) - 1)
        assert (
            explainer.reasons(values, verdict) == explainer.reasons(values, verdict) == reasons(bundle, values, verdict)
        )
