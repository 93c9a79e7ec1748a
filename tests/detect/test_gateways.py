"""A gateway asks for absent addresses all day. A sweep through it, or by it, must still show under the right name."""

import pytest

from rimewatch.detect.detector import Site
from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch.engine import Engine
from rimewatch_trainer.simulator import Scene
from rimewatch_trainer.simulator.wire import Host
from tests.support.scenes import alerts, batches, opened

HOUR = 3600


def lan(gateway=99, routes=True):
    scene = Scene(4, network="10.7.0.0/24")
    scene.router = scene.router if gateway == 1 else scene.host(gateway)
    scene.present = {number: scene.host(number) for number in range(10, 250, 20)}
    scene.absent = {n: scene.host(n) for n in range(2, 255) if n not in scene.present and n != gateway}
    for at, host in enumerate(scene.present.values() if routes else ()):
        scene.tcp(host, scene.remote(), 443, at - 30).open().exchange(b"ask", b"answer").close()
    return scene


def sweep(scene, at=0, asker=None, probe=lambda host, at: None, upto=255):
    for number in range(2, upto):
        if number in scene.absent:
            for again in range(3):
                scene.arp(asker or scene.router, scene.absent[number], at + number / 20 + again, answered=False)
        elif number in scene.present:
            probe(scene.present[number], at + number / 20)


def scanners(scene, **options):
    return [source for family, source, _ in opened(alerts(scene, **options)) if family == "scan"]


def test_a_host_that_the_device_list_calls_a_router_is_not_accused_of_sweeping():
    scene, events = lan(), []
    sweep(scene)
    engine = Engine(Site([Bundle(default_bundle())]), events.append)
    for batch in batches(scene):
        engine.feed(batch)
    engine.finish()
    (listed,) = [each for each in engine.devices.describe() if scene.router.address in each["addresses"]]
    assert "router" in listed["roles"] and not events


def test_the_same_requests_from_another_host_are_a_scan():
    scene = lan()
    sweep(scene, asker=scene.present[10])
    assert scanners(scene) == [scene.present[10].address]


@pytest.mark.parametrize(("gateway", "askers", "accused"), [(99, 3, False), (1, 1, False), (99, 1, True), (1, 0, True)])
def test_by_broadcasts_alone_a_gateway_is_whom_the_others_ask_for(gateway, askers, accused):
    scene = lan(gateway, routes=False)
    scene.arp(scene.router, scene.present[10], -40, answered=False)
    for host in list(scene.present.values())[:askers]:
        scene.arp(host, scene.router, -20, answered=False)
    sweep(scene)
    assert scanners(scene) == [scene.router.address] * accused


@pytest.mark.parametrize("size", [4096, 7])
@pytest.mark.parametrize("by", ["an outsider", "an outsider's pings", "the gateway"])
def test_a_sweep_is_charged_to_whoever_probes_the_hosts_that_are_present(by, size):
    scene = lan()
    prober: Host = scene.router if by == "the gateway" else scene.remote()
    if "pings" in by:
        sweep(scene, probe=lambda host, at: scene.ping(prober, host, at))
    else:  # a scanner on the link finds the hosts first
        wait = 16 if by == "the gateway" else 0
        sweep(scene, probe=lambda host, at: scene.tcp(prober, host, 23, at + wait).refused())
    assert scanners(scene, size=size) == [prober.address]


def test_a_router_makers_box_that_nobody_asks_for_is_taken_for_one_of_a_redundant_pair():
    scene = lan(2, routes=False)
    scene.router.mac = bytes.fromhex("00000c123456")
    sweep(scene)
    assert not alerts(scene)


def test_a_gateway_that_pings_its_pool_is_quiet():
    scene = lan()
    sweep(scene, probe=lambda host, at: scene.ping(scene.router, host, at))
    assert not alerts(scene)


def test_a_monitor_is_not_charged_with_a_pool_that_the_gateway_always_polls():
    scene = lan()
    monitor = scene.remote()
    sweep(scene)
    sweep(scene, 300, probe=lambda host, at: scene.ping(monitor, host, at))
    assert not alerts(scene)


@pytest.mark.parametrize(("hours", "shown"), [((24,), 1), ((24, 48), 1), ((0, 24), 0)])
def test_a_gateway_that_has_never_gone_through_its_range_is_asked_about_once(hours, shown):
    scene = lan()
    for hour in hours:
        sweep(scene, hour * HOUR)
    assert scanners(scene) == [scene.router.address] * shown
