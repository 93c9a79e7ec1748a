import json

import numpy as np
import pytest

from rimewatch.detect.model.bundle import Bundle
from rimewatch.detect.model.detector import ModelDetector, judge
from rimewatch.detect.model.explain import contributions, reasons
from rimewatch.errors import InputError
from tests.support.bundles import tiny_bundle


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "format 2"),
        ({"sha256": "0"}, "damaged"),
        ({"typical": [0]}, "typical"),
        ({"benign": "normal"}, "classes"),
        ({"features": ["src_flows_1m"], "typical": [0]}, "not a usable model"),
        ({"features": ["sttl", "src_flows_1m"]}, "cannot compute sttl"),
        ({"deployable": False}, "not deployable"),
        ({"meter": {"flow_timeout_s": 60}}, "trained with flow_timeout_s = 60, but this meter has 120"),
        ({"meter": {"idle_s": 5}}, "idle_s = 5, but this meter has no such setting"),
        ({"scores": 1}, "scores"),
    ],
)
def test_a_broken_bundle_is_refused_by_cause(tmp_path, change, cause):
    path = tiny_bundle(tmp_path) / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        ModelDetector(Bundle(tmp_path))


def test_doubt_between_two_attacks_hides_neither():
    verdicts, scores = judge(np.array([[0.02, 0.48, 0.5], [0.7, 0.2, 0.1]]), benign=0)
    assert (verdicts.tolist(), scores.round(2).tolist()) == ([2, 0], [0.96, 0.7])


def test_reasons_are_the_features_that_moved_the_score_most(tmp_path):
    features = ("src_flows_1m", "pair_dead_ports_1m", "pair_dead_ports_1h", "Total Fwd Packet", "service_held_1m")
    bundle, values = Bundle(tiny_bundle(tmp_path, features, limit=10)), np.array([2, 9, 8, 4, 0], np.float32)
    assert contributions(bundle, values, 1) == pytest.approx(values, abs=0.01)  # exact for a linear model
    assert [reason.text for reason in reasons(bundle, values, 1)] == [
        "tried 9 closed or silent ports of one host in a minute",
        "opened 2 connections in a minute",
    ]
    assert reasons(bundle, np.array([2, 0, 0, 9, 0]), 1)[0].text == "Forward packets: 9 packets (typically 0)"


def test_reasons_leave_out_a_share_of_one_host_and_a_trifling_count(tmp_path):
    features = ["pair_dead_ports_1h", "sweep_dead_share_1h", "sweep_dead_hosts_1h"]
    bundle = Bundle(tiny_bundle(tmp_path, features, limit=1))
    quoted = [[it.feature for it in reasons(bundle, np.array(values), 1)] for values in ([9, 1, 1], [9, 1, 5])]
    assert "sweep_dead_share_1h" not in quoted[0] and sorted(quoted[1]) == sorted(features)
    assert quoted[1].index("sweep_dead_hosts_1h") < quoted[1].index("sweep_dead_share_1h")
    assert [it.feature for it in reasons(bundle, np.array([900, 0, 9]), 1)] == features[:1]
