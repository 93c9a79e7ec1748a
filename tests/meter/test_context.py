from struct import pack

import pytest

from rimewatch_trainer.simulator import Scene, payloads
from rimewatch_trainer.simulator.tcp import CLIENT
from rimewatch_trainer.simulator.wire import RST, SYN, TCP, group
from tests.support.scenes import looks, peak, sent_by


@pytest.fixture(params=[False, True], ids=["IPv4", "IPv6"])
def scene(request):
    scene = Scene(2, v6=request.param)
    scene.client, scene.server = scene.hosts(2)
    return scene


def test_dead_ports_are_counted_once_each_and_open_ones_not_at_all(scene):
    for port in [*range(1020, 1026), *range(1020, 1026)]:
        scene.tcp(scene.client, scene.server, port, 0).refused()
    scene.tcp(scene.client, scene.server, 80, 0).open().exchange(b"a", b"b")
    found = looks(scene)
    assert (peak(found, "pair_dead_ports_1m"), peak(found, "pair_dead_low_ports_1h")) == (6, 4)


def test_the_minute_fades_and_the_hour_does_not(scene):
    for port, at in enumerate([0, 0, 0, 600], 1):
        scene.tcp(scene.client, scene.server, port, at).refused()
    last = looks(scene)[-1]
    assert (last["pair_dead_ports_1m"], last["pair_dead_ports_1h"]) == (1, 4)


def test_a_service_that_once_answered_is_not_dead_when_it_goes_down(scene):
    for server in scene.hosts(5):
        scene.tcp(scene.client, server, 502, 0).open().exchange(b"a", b"b").close()
        scene.tcp(scene.client, server, 502, 9000).unanswered()
    assert peak(looks(scene), "sweep_dead_hosts_1h") == 0


@pytest.mark.parametrize("side", ["client", "server"])
def test_one_direction_of_ordinary_connections_is_not_dead(scene, side):
    for port in range(80, 90):
        scene.tcp(scene.client, scene.server, port, 0).open().exchange(b"a" * 50, b"b" * 50).close()
    found = looks(scene, keep=sent_by(getattr(scene, side)))
    assert (len(found), peak(found, "src_dead_targets_1h"), peak(found, "service_stalled_1m")) == (10, 0, 0)


def test_a_victims_refusals_are_no_act_of_its_own(scene):
    for port in range(1, 40):
        scene.tcp(scene.client, scene.server, port, 0).refused()
        probe = scene.udp(scene.client, scene.server, 50000, port, b"", 0)
        scene.error(scene.server, scene.client, "port", probe, 0)
    assert {look["src"] for look in looks(scene)} == {scene.client.address}
    replies = looks(scene, keep=sent_by(scene.server))
    assert replies and peak(replies, "pair_junk_5s") == peak(replies, "src_dead_targets_1h") == 0


def test_answers_from_changing_ports_are_not_probes(scene):
    for port in range(50000, 50020):
        scene.udp(scene.client, scene.router, port, 1900, b"who is there", port - 50000)
        scene.udp(scene.server, scene.client, 33000, port, b"I am", port - 49999.9)
    found = looks(scene)
    assert (peak(found, "flow_is_reply", scene.server), peak(found, "pair_dead_ports_1h", scene.server)) == (1, 0)


@pytest.mark.parametrize(("times", "dead"), [((5, 6), 5), ((5,), 0), ((5, 5.01, 40), 0)])
def test_a_neighbour_is_dead_only_if_it_has_never_been_heard_and_is_asked_for_again(scene, times, dead):
    hosts = [scene.host(300 + 10 * number) for number in range(8)]
    for number, host in enumerate(hosts):
        for at in times:
            scene.arp(scene.client, host, at + number / 100, answered=False)
    for host in hosts[:3]:
        scene.udp(host, scene.server, 5000, 5000, b"hello", 0)
    found = [look for look in looks(scene) if look["src"] == scene.client.address]
    assert (peak(found, "sweep_dead_hosts_1m"), {look["dst"] for look in found}) == (dead, {h.address for h in hosts})


def test_one_request_is_enough_where_the_sensor_hears_the_answers():
    scene = Scene(1)
    client = scene.host()
    for number in range(8):
        scene.arp(client, scene.host(300 + 10 * number), number, answered=number < 2)
    assert peak(looks(scene), "sweep_dead_hosts_1m") == 6


def test_resets_that_end_real_downloads_are_no_junk(scene):
    for number in range(50):
        talk = scene.tcp(scene.client, scene.server, 8080, number / 10).open()
        for _ in range(8):
            talk.exchange(b"GET /film HTTP/1.1\r\n\r\n", bytes(1000))
        for _ in range(4):
            talk.reset()
    assert peak(looks(scene), "pair_junk_5s", scene.client) <= 5


@pytest.mark.parametrize(("one_mac", "crowd"), [(False, 0), (True, 199)])
def test_senders_to_a_group_are_a_crowd_only_if_they_share_a_mac(one_mac, crowd):
    scene, mdns = Scene(1), group(bytes([224, 0, 0, 251]))
    for number in range(200):
        scene.udp(scene.remote() if one_mac else scene.host(), mdns, 5353, 5353, b"a", number / 99)
    assert peak(looks(scene), "crowd_dead_flows_5s") == crowd


def test_one_loud_sender_is_no_crowd_and_many_are(scene):
    other = scene.host()
    for number in range(256):
        scene.tcp(scene.client, scene.server, 80, number / 1000, sport=40000).raw().segment(CLIENT, RST)
        scene.tcp(scene.remote(), other, 80, number / 1000).raw().segment(CLIENT, SYN)
    found = looks(scene)
    assert (peak(found, "pair_junk_5s", scene.client), peak(found, "crowd_junk_5s", scene.client)) == (256, 0)
    assert (peak(found, "crowd_dead_flows_5s"), peak(found, "dst_sources_5s")) == (256, 256)


def test_held_connections_are_stalled_until_the_server_answers(scene):
    for number in range(6):
        talk = scene.tcp(scene.client, scene.server, 80, 0).open().ask(b"GET / HTTP/1.1\r\n").settle()
        if number < 2:
            talk.answer(payloads.http_response(10)).settle()
    found = looks(scene)
    assert (peak(found, "service_held_1m"), peak(found, "service_stalled_1m")) == (6, 4)


def test_thinned_samples_stand_for_the_flows_skipped_and_spare_other_sources(scene):
    for port in range(1, 641):
        scene.tcp(scene.client, scene.server, port, port / 1000).refused()
    scene.tcp(scene.router, scene.server, 9, 0.5).refused()
    found = looks(scene)
    weights = [look["weight"] for look in found if look["src"] == scene.client.address]
    assert (len(weights), sum(weights), len(found)) == (24, 640, 25)


def test_a_client_that_is_served_during_a_flood_is_no_part_of_the_crowd(scene):
    for number in range(100):
        scene.tcp(scene.remote(), scene.server, 80, number / 1000).raw().segment(CLIENT, SYN)
    scene.tcp(scene.client, scene.server, 80, 1.5).open().exchange(b"a", b"b")
    found = looks(scene)
    assert (peak(found, "crowd_dead_flows_5s"), peak(found, "crowd_dead_flows_5s", scene.client)) == (100, 0)


@pytest.mark.parametrize(("filling", "ports", "flows"), [(8, 40, 0), (500, 0, 40)])
def test_datagrams_to_many_ports_are_probes_only_if_small(scene, filling, ports, flows):
    for port in range(2000, 2040):
        scene.udp(scene.client, scene.server, 50000, port, bytes(filling), 0)
    found = looks(scene)
    assert (peak(found, "pair_dead_ports_1h"), peak(found, "pair_flows_5s")) == (ports, flows)


def test_a_dhcp_servers_offers_are_no_sweep(scene):
    ports = (547, 546) if scene.v6 else (67, 68)
    for host in scene.hosts(20):
        scene.udp(scene.router, host, *ports, b"an offer", 0)
    found = looks(scene)
    assert (len(found) > 0, peak(found, "sweep_dead_hosts_1h")) == (True, 0)


def test_probes_in_tiny_fragments_are_probes_and_no_junk():
    scene = Scene(2)
    scanner, target = scene.hosts(2)
    for port in range(1, 21):
        header = pack("!HHIIBBHHH", 40000, port, 7, 0, 0x60, SYN, 1024, 0, 0) + bytes(4)
        scanner.ident += 1
        for piece in range(3):
            scene.ip(
                scanner, target, TCP, header[8 * piece :][:8], port / 100 + piece / 1e5, 0x2000 * (piece < 2) | piece
            )
    found = looks(scene)
    assert (peak(found, "pair_dead_ports_1h"), peak(found, "pair_junk_5s")) == (20, 0)


def test_a_fast_sweep_does_not_make_a_bystanders_retries_look_like_new_targets(scene):
    scanner = scene.host()
    for number in range(12_000):
        scene.tcp(scanner, scene.remote(), 23, number / 100).unanswered(1)
    for at in range(20, 120, 10):
        scene.tcp(scene.client, scene.server, 443, at).refused()
    assert peak(looks(scene, memory_mb=2), "sweep_dead_hosts_1h", scene.client) == 1
