import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rimewatch.meter.decode import Decoder
from rimewatch.meter.flow.catalogue import CHEAP, FEATURES
from rimewatch.meter.layout import PACKET, SECOND
from rimewatch.meter.meter import Meter
from rimewatch_trainer.simulator import Scene
from rimewatch_trainer.simulator.tcp import CLIENT, SERVER
from tests.support.captures import START
from tests.support.scenes import batches, looks, peak


@pytest.fixture
def scene():
    scene = Scene(1)
    scene.client, scene.server = scene.hosts(2)
    return scene


def send(scene, at, size=10):
    scene.udp(scene.client, scene.server, 40000, 9000, scene.dice.noise(size), at)


def test_a_records_statistics_match_numpys(scene):
    times, sizes = [0, 0.5, 2, 8.25, 9], [10, 300, 20, 45, 7]
    for at, size in zip(times, sizes, strict=True):
        send(scene, at, size)
    (row,) = looks(scene, finished=True)
    gaps = np.diff(times) * SECOND
    assert (row["Flow Duration"], row["Total Length of Fwd Packet"]) == (9 * SECOND, sum(sizes))
    assert row["Fwd Packet Length Std"] == pytest.approx(np.std(sizes, ddof=1))
    assert (row["Flow IAT Mean"], row["Flow IAT Std"]) == pytest.approx((gaps.mean(), gaps.std(ddof=1)))
    assert (row["Idle Max"], row["Active Max"], row["Subflow Fwd Packets"]) == (6.25 * SECOND, 2 * SECOND, 2.5)


def test_a_continuation_keeps_its_direction_though_the_server_speaks_first(scene):
    scene.tcp(scene.client, scene.server, 8000, 0).open().exchange(b"a", b"b").until(500).answer(b"news").settle()
    first, second = looks(scene, finished=True)
    assert (second["src"], second["Dst Port"], second["flow"]) == (scene.client.address, 8000, first["flow"])
    assert (second["Total Length of Bwd Packet"], second["first"]) == (4, 0)
    assert second["Total Connection Flow Time"] > 499 * SECOND


def test_a_syn_after_the_close_starts_a_new_record(scene):
    for at in (0, 5):
        scene.tcp(scene.client, scene.server, 80, at, sport=40000).open().exchange(b"a", b"b").close()
    assert [row["SYN Flag Count"] for row in looks(scene, finished=True)] == [2, 2]


def test_a_flow_is_looked_at_early_then_every_ten_seconds_and_after_its_close(scene):
    talk = scene.tcp(scene.client, scene.server, 502, 0).open()
    for at in range(23):
        talk.until(at + 0.1).exchange(b"poll", b"value")
    talk.until(23).close()
    assert [look["at"] for look in looks(scene)] == pytest.approx([0.6, 10.6, 20.6, 24], abs=0.05)


def test_a_burst_in_an_old_flow_is_looked_at_within_a_second(scene):
    send(scene, 0)
    for number in range(1000):
        send(scene, 5 + number / 1000)
    assert 5 < looks(scene)[1]["at"] < 5.5


def test_timers_fire_on_a_quiet_link(scene):
    send(scene, 0)
    meter, (frames,) = Meter(["Flow Duration"], snapshots=True, finished=True, memory_mb=1), batches(scene)
    counts = [
        [(len(step.snapshots.rows), len(step.finished.rows)) for step in steps]
        for steps in (
            meter.feed(frames.data, Decoder().decode(frames)),
            meter.advance((START + 1) * SECOND),
            meter.advance((START + 121) * SECOND),
        )
    ]
    assert counts == [[(0, 0)], [(1, 0)], [(0, 1)]]


def test_the_cheap_columns_need_no_detail(scene):
    scene.tcp(scene.client, scene.server, 80, 0).open().exchange(b"question", bytes(5000)).close()
    (full,), (frames,) = looks(scene, finished=True), batches(scene)
    meter = Meter(sorted(CHEAP), snapshots=False, finished=True, memory_mb=1)
    list(meter.feed(frames.data, Decoder().decode(frames)))
    assert list(meter.finish())[-1].finished.values.tolist() == [[full[name] for name in sorted(CHEAP)]]


def test_a_record_begun_without_detail_is_not_scored_on_made_up_values(scene):
    send(scene, 0)
    meter, (frames,) = Meter(["Flow Duration"], snapshots=False, finished=True, memory_mb=1), batches(scene)
    list(meter.feed(frames.data, Decoder().decode(frames)))
    meter.select(["Flow IAT Max"], snapshots=False, finished=True)
    assert [len(step.finished.rows) for step in meter.finish()] == [0]


def test_a_flood_of_strangers_evicts_neither_a_connection_nor_a_scanners_count(scene):
    scanner, other = scene.hosts(2)
    scene.tcp(scene.client, scene.server, 22, 0).open().exchange(b"a", b"b").until(9).exchange(b"c", b"d")
    for number in range(8000):
        scene.tcp(scene.remote(), scene.server, 80, 1 + number / 1000).segment(CLIENT, 2)
    for port in range(1, 41):
        scene.tcp(scanner, other, port, 1 + port / 5).refused()
    records = looks(scene, finished=True, memory_mb=1)
    assert min(row["at"] for row in records) < 9, "the table was never full"
    assert [row["Total Length of Fwd Packet"] for row in records if row["src"] == scene.client.address] == [2]
    assert peak(looks(scene, memory_mb=1), "pair_dead_ports_1h", scanner) == 40


def test_a_server_first_seen_answering_is_not_the_actor(scene):
    talk = scene.tcp(scene.client, scene.server, 1883, 0)
    talk.send(SERVER, b"late answer").settle().wait(2).exchange(b"question", b"answer")
    assert looks(scene)[-1]["src"] == scene.client.address


STEPS = st.lists(
    st.tuples(
        st.sampled_from([0, 1000, SECOND, 61 * SECOND, -SECOND, -400 * 86400 * SECOND, 400 * 86400 * SECOND]),
        *[st.integers(1, 6)] * 3,
        st.sampled_from([1, 6, 6, 17]),
        st.integers(0, 63),
    ),
    max_size=150,
)


def run(packets, cut, memory_mb):
    meter, rows, values, records = Meter(FEATURES, snapshots=True, finished=True, memory_mb=memory_mb), [], [], []
    fed = (step for at in range(0, len(packets), cut) for step in meter.feed(b"", packets[at : at + cut].copy()))
    for steps in (fed, meter.finish()):
        for step in steps:
            rows += step.snapshots.rows.tolist()
            values += step.snapshots.values.tolist()
            records += step.finished.rows[["src_packets", "dst_packets"]].tolist()
    return rows, values, records, meter.counters()


@given(STEPS, st.integers(1, 40), st.sampled_from([0.001, 1]))
def test_every_packet_is_in_one_record_whatever_the_batches_clock_and_memory(steps, cut, memory_mb):
    packets = np.zeros(len(steps), PACKET)
    for column, name in enumerate(("stamp", "src_lo", "dst_lo", "dst_port", "proto", "flags")):
        packets[name] = [step[column] for step in steps]
    packets["stamp"] = START * SECOND + packets["stamp"].cumsum()
    rows, values, records, counters = whole = run(packets, 1000, memory_mb)
    assert run(packets, cut, memory_mb) == whole
    assert (sum(map(sum, records)), len(records)) == (len(packets), counters["flows"])
    times = [row[1] for row in rows]
    assert times == sorted(times) and np.isfinite(values).all() and counters["tables"]["flows"]["used"] == 0
