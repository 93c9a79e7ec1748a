"""Bare packets to random ports: a scan while it could be one, and then a flood."""

import numpy as np
import pytest

from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch.engine import Engine
from rimewatch.meter.layout import FRAME, SECOND, Frames
from rimewatch_trainer.simulator import Scene
from tests.support.captures import ETHERNET, START
from tests.support.scenes import opened
from tests.support.schema import conforming

PORTS = slice(34, 38)


def incidents(protocol, ports, rate, seed=0):
    """One probe of the simulator's, repeated with these target ports."""
    scene, events = Scene(seed), []
    source, target = scene.hosts(2)
    _ = (
        scene.udp(source, target, 4000, 1, b"", 0)
        if protocol == "udp"
        else scene.tcp(source, target, 1, 0).unanswered(1)
    )
    probe = np.frombuffer(scene.recorded()[0][1], np.uint8)
    data = np.tile(probe, (len(ports), 1))
    own = np.random.default_rng(seed).integers(1024, 65536, len(ports))
    data[:, PORTS] = np.column_stack([own, ports]).astype(">u2").view(np.uint8)
    index = np.zeros(len(ports), FRAME)
    index["stamp"], index["offset"] = (
        START * SECOND + np.arange(len(ports)) * SECOND // rate,
        range(0, data.size, len(probe)),
    )
    index["captured"], index["length"], index["link"] = len(probe), len(probe), ETHERNET
    engine = Engine(Bundle(default_bundle()), events.append)
    for part in np.array_split(index, 20):
        engine.feed(Frames(data.ravel(), part))
    engine.finish()
    found = opened(map(conforming, events))
    assert {(src, dest) for _, src, dest in found} == {(source.address, target.address)}
    return [family for family, *_ in found]


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_going_on_when_the_ports_have_run_out_is_a_flood(protocol):
    ports = np.random.default_rng(1).integers(1, 65536, 400_000)
    assert incidents(protocol, ports, 20_000) == ["scan", "flood"]


@pytest.mark.parametrize(("rounds", "rate"), [(3, 50_000), (6, 2_000)])
def test_scanning_every_port_a_few_times_is_a_scan(rounds, rate):
    ports = np.tile(np.random.default_rng(2).permutation(65535) + 1, rounds)
    assert incidents("tcp", ports, rate) == ["scan"]
