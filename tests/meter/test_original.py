import math

import pytest

from rimewatch.meter.decode import Decoder
from rimewatch.meter.meter import Meter
from rimewatch_trainer.simulator import Scene
from tests.support.scenes import batches


def measured(scene, counting, names):
    """Of the scene's one flow, as it last settled."""
    meter, decoder = Meter((), snapshots=True, finished=False, memory_mb=1), Decoder()
    meter.select((), snapshots=True, finished=False, settled=[f"{counting}:{name}" for name in names])
    fed = (step for batch in batches(scene) for step in meter.feed(batch.data, decoder.decode(batch)))
    rows = [row.tolist() for steps in (fed, meter.finish()) for step in steps for row in step.settled.values]
    return dict(zip(names, rows[-1], strict=True))


def conversation():
    scene = Scene(1)
    client, server = scene.hosts(2)
    scene.quick_acks = False
    return scene, scene.tcp(client, server, 80, 0).raw()


@pytest.mark.parametrize(("counting", "pad"), [("original", 0), ("original-padded", 6)])
def test_a_flow_is_counted_up_to_its_first_fin_with_the_tools_faults(counting, pad):
    scene, talk = conversation()
    talk.open().exchange(bytes(100), bytes(40)).close()  # forward: SYN, ACK, data, ACK, FIN. Backward: SYN-ACK, data.
    total = 140 + 5 * pad
    wanted = {
        "Total Fwd Packet": 5,
        "Total Bwd packets": 2,
        "Total Length of Fwd Packet": 100 + 4 * pad,
        "Bwd Packet Length Min": pad,
        "Packet Length Mean": (total + pad) / 8,
        "Average Packet Size": (total + pad) / 7,
        "Subflow Bwd Bytes": 40 + pad,
        "Fwd Act Data Pkts": 4 if pad else 1,
        "Down/Up Ratio": 0,
        "PSH Flag Count": 1,  # the first packet's SYN
        "SYN Flag Count": 0,
        "ACK Flag Count": 0,
    }
    assert measured(scene, counting, list(wanted)) == pytest.approx(wanted)


def test_a_single_packet_makes_no_row():
    scene, talk = conversation()
    talk.unanswered(1)
    assert math.isnan(measured(scene, "original", ["Flow Duration"])["Flow Duration"])
