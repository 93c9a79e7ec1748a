"""What counts as a dead target, a retry, or an answer to nothing."""

import pytest

from rimewatch_trainer.simulator import Scene, names, payloads
from rimewatch_trainer.simulator.tcp import CLIENT, SERVER
from rimewatch_trainer.simulator.wire import ACK, SYN, arp_frame
from tests.support.scenes import looks, peak, sent_by


@pytest.fixture(params=[False, True], ids=["IPv4", "IPv6"])
def scene(request):
    scene = Scene(3, v6=request.param)
    scene.client, scene.server = scene.host(600), scene.host(601)
    return scene


@pytest.mark.parametrize("one_way", [False, True])
def test_a_port_that_accepts_is_not_dead_though_it_is_never_used(scene, one_way):
    for port in range(100, 130):
        scene.tcp(scene.client, scene.server, port, 0).open().close()
    found = looks(scene, **({"keep": sent_by(scene.client)} if one_way else {}))
    assert (peak(found, "pair_dead_ports_1h"), peak(found, "pair_unused_ports_1d")) == (0, 30)


@pytest.mark.parametrize("look_up", [names.resolve, names.reverse])
def test_a_host_that_dns_named_is_no_dead_host_but_its_ports_are_dead_ports(scene, look_up):
    hosts = scene.hosts(10)
    for host in hosts:
        scene.tcp(scene.client, host, 443, look_up(scene, scene.client, host, 0)).refused()
    for port in range(1, 6):
        scene.tcp(scene.client, hosts[0], port, 2).refused()
    found = looks(scene)
    assert (peak(found, "sweep_dead_hosts_1h"), peak(found, "pair_dead_ports_1h")) == (0, 6)


def test_a_path_trace_is_no_port_scan_and_hides_none(scene):
    for number in range(60):
        probe = scene.udp(scene.client, scene.server, 40000, 33434 + number, bytes(32), number)
        if number < 3:
            scene.error(scene.router, scene.client, "ttl", probe, number)
    for port in range(5000, 5007):
        scene.udp(scene.client, scene.server, 40000, port, b"", 61)
    assert peak(looks(scene), "pair_dead_ports_1h") == 7


def test_a_range_is_counted_whatever_the_order_and_whoever_answers(scene):
    hosts = [scene.host(number) for number in range(2, 202)]
    for number, host in enumerate(scene.dice.sample(hosts, 200) * 2):
        scene.ping(scene.client, host, number)
    assert peak(looks(scene), "sweep_block_hosts") == 200


def test_a_poller_that_is_served_walks_no_range(scene):
    for number in range(2, 202):
        scene.tcp(scene.client, scene.host(number), 502, number).open().exchange(b"a", b"b").close()
    assert peak(looks(scene), "sweep_block_hosts") == 0


def test_a_router_that_checks_on_its_neighbours_walks_no_range():
    scene = Scene(3)
    for number in range(2, 202):
        host = scene.host(number)
        scene.frame(host.mac + arp_frame(1, scene.router.mac, scene.router.ip, None, host.ip)[6:], number)
    found = looks(scene)
    assert (len(found), peak(found, "sweep_block_hosts")) == (200, 0)


def test_a_client_that_retries_many_ports_is_no_crowd(scene):
    for number in range(100):
        scene.tcp(scene.client, scene.server, 8000 + number % 20, number / 10).refused()
    assert peak(looks(scene), "crowd_retrying_1m") == 1


def test_a_day_holds_the_ports_that_an_hour_has_lost_and_each_once(scene):
    for number in range(20):
        scene.tcp(scene.client, scene.server, 2000 + number, number * 1800).refused()
    for number in range(40):  # each is forgotten before it comes again
        scene.tcp(scene.router, scene.server, 2000 + number % 5, number * 1900).refused()
    found = looks(scene)
    assert peak(found, "pair_dead_ports_1h", scene.client) <= 3
    assert peak(found, "pair_unused_ports_1d", scene.client) == 20
    assert peak(found, "pair_unused_ports_1d", scene.router) <= 6


def test_a_target_that_a_full_table_forgets_is_still_one_target(scene):
    office = scene.hosts(5)
    for number in range(4000):
        scene.tcp(office[number % 5], scene.server, 1000 + number, number / 10).open().exchange(b"a", b"b").close()
    for at in range(0, 400, 20):
        scene.tcp(scene.client, scene.server, 502, at).refused()
    found = looks(scene, memory_mb=0.15)
    for name in ("sweep_dead_hosts_1h", "pair_dead_ports_1h", "src_dead_targets_1h"):
        assert peak(found, name, scene.client) == 1


def test_a_busy_scanner_does_not_erase_a_slow_one(scene):
    scanner, targets = scene.host(), scene.hosts(3)
    for number in range(9000):
        scene.tcp(scanner, targets[number % 3], 1 + number // 3, number / 30).unanswered(1)
    for number in range(5):
        scene.tcp(scene.client, scene.host(), 22, 40 + 60 * number).refused()
    assert peak(looks(scene, memory_mb=1), "sweep_dead_hosts_1h", scene.client) == 5


@pytest.mark.parametrize("across", ["ports", "hosts"])
def test_a_busy_network_does_not_erase_a_slow_scan(scene, across):
    for number in range(3000):
        client, server = scene.remote(), scene.remote()
        for at in (number / 10, number / 10 + 0.5):
            scene.udp_exchange(client, server, 2000, b"question", b"answer", at)
    for number in range(5):
        target = (scene.server, 8000 + number) if across == "ports" else (scene.host(), 22)
        scene.tcp(scene.client, *target, 40 + 60 * number).refused()
    found = looks(scene, memory_mb=1)
    assert peak(found, "pair_dead_ports_1h" if across == "ports" else "sweep_dead_hosts_1h", scene.client) == 5


@pytest.mark.parametrize(("rate", "ports"), [(10, 100), (1000, 0)])
def test_padded_datagrams_are_probes_but_at_the_pace_of_a_flood(scene, rate, ports):
    for number in range(rate * 10):
        scene.udp(scene.client, scene.server, 40000, 2000 + number, bytes(300), number / rate)
    assert peak(looks(scene), "pair_unused_ports_1d") == ports


@pytest.mark.parametrize(("sport", "refused", "ports"), [(53, False, 0), (53, True, 20), (83, False, 20)])
def test_a_well_known_source_port_excuses_only_what_may_be_an_answer(scene, sport, refused, ports):
    for number in range(21):
        probe = scene.udp(scene.client, scene.server, sport, 20000 + number, bytes(40), number)
        if refused:
            scene.error(scene.server, scene.client, "port", probe, number)
    assert peak(looks(scene), "pair_dead_ports_1h") == pytest.approx(ports, abs=bool(ports))


def test_answers_whose_questions_were_lost_are_no_probes(scene):
    scene.udp_exchange(scene.client, scene.server, 53, *payloads.dns(scene.dice), 0)
    for number in range(30):
        scene.udp(scene.server, scene.client, 53, 40000 + number, payloads.dns(scene.dice)[1], 1 + number)
    assert peak(looks(scene), "pair_dead_ports_1h") == 0


@pytest.mark.parametrize(("before", "junk"), [("nothing", 0), ("a visit", 100), ("a flood", 0)])
def test_a_syn_ack_is_junk_if_its_syn_would_have_been_seen(scene, before, junk):
    if before != "nothing":
        scene.tcp(scene.client, scene.router, 80, -9).open().exchange(b"a", b"b").close()
    for _ in range(50 if before == "a flood" else 0):
        scene.tcp(scene.client, scene.server, 80, -8).raw().segment(CLIENT, SYN)
    for _ in range(100):
        scene.tcp(scene.client, scene.server, 80, 0).segment(SERVER, SYN | ACK)
    assert peak(looks(scene), "pair_junk_5s", scene.server) == junk


@pytest.mark.parametrize(("tool", "rate", "storm"), [(False, 200, True), (True, 200, False), (False, 5000, False)])
def test_refused_retries_are_no_junk_if_a_real_client_could_send_them(scene, tool, rate, storm):
    for number in range(2 * rate):
        talk = scene.tcp(scene.client, scene.server, 443, number / rate)
        (talk.raw() if tool else talk).refused()
    found = looks(scene)
    assert peak(found, "pair_junk_5s") < 10 if storm else peak(found, "pair_junk_5s") > rate
    assert (peak(found, "pair_retries_1m") > 390) != tool


def test_a_crowd_that_sends_its_syns_again_is_not_forged(scene):
    for number in range(100):
        client = scene.remote()
        for at in range(0, 40, 10):
            scene.tcp(client, scene.server, 1883, at + number / 10).unanswered(2)
    found = looks(scene)
    assert peak(found, "crowd_half_open_1m") <= 11 and peak(found, "crowd_retrying_1m") == 100


@pytest.mark.parametrize(("scrap", "stalled"), [(b"X-a: b\r\n", 20), (payloads.mqtt_publish("level", b"1"), 0)])
def test_an_old_connection_is_stalled_if_it_trickles_text_unanswered(scene, scrap, stalled):
    for _ in range(20):
        scene.tcp(scene.client, scene.server, 80, 0).ask(scrap).wait(10).ask(scrap).settle()
    assert peak(looks(scene), "service_stalled_1m") == stalled


@pytest.mark.parametrize(("paths", "status", "misses"), [(30, 404, 30), (1, 404, 1), (30, 401, 0), (30, 302, 0)])
def test_a_web_miss_is_a_different_page_that_is_not_there(scene, paths, status, misses):
    talk = scene.tcp(scene.client, scene.server, 8080, 0).open()
    for number in range(30):
        talk.exchange(payloads.http_request(scene.server, f"/{number % paths}"), payloads.http_response(9, status))
    assert peak(looks(scene), "web_misses_1h") == misses


@pytest.mark.parametrize("network", ["10.0.0.0/24", "192.168.1.0/24", "172.20.9.0/24"])
def test_a_sweep_counts_in_full_whatever_its_addresses(network):
    scene = Scene(1, network=network)
    sweeper = scene.host(66)
    for number in range(80):
        scene.tcp(sweeper, scene.host(100 + number), 445, number / 20).unanswered(1)
    assert peak(looks(scene), "src_dead_targets_1h") >= 72
