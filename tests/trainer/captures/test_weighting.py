import numpy as np

from rimewatch_trainer.captures.examples import Examples
from rimewatch_trainer.captures.weighting import grown_up, with_lone_signs
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.recipe import Member

MEMBER = Member(rising=["pair_junk_5s", "pair_flows_5s"], either=["flow_is_udp"], ordinary=1.0)
BENIGN = [(100, 10, 0), (5000, 10, 1)]


def examples(*attack):
    """Two benign rows, and one run of an attack."""
    labels = np.array([0] * len(BENIGN) + [1] * len(attack))
    data = Dataset(
        values=np.array([*BENIGN, *attack], np.float32),
        labels=labels,
        features=[*MEMBER.rising, *MEMBER.either],
        classes=["benign", "flood"],
        benign="benign",
        weights=np.ones(len(labels)),
    )
    return Examples(data, labels.copy(), labels.copy())


def test_a_count_stands_alone_only_where_it_is_far_beyond_benign_flows_of_its_kind():
    given = examples((1000, 12, 0), (1000, 900, 1))
    taught = with_lone_signs(given, 1, MEMBER).data
    assert taught.values[4:].tolist() == [[1000, 0, 0], [0, 900, 1]] and taught.labels[4:].tolist() == [1, 1]
    assert (taught.values[:4] == given.data.values).all()


def test_an_attacks_weight_moves_to_where_it_has_outgrown_ordinary_traffic():
    weights = grown_up(examples((5, 5, 0), (200, 5, 0), (900, 5, 0), (1000, 5, 0)), 1, MEMBER).weights
    assert weights.tolist() == [1, 1, 0, 0, 2, 2]
