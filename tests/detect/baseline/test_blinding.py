"""Nothing that one host does, and no incident, rule or quota, keeps the baseline from seeing something else."""

import pytest

from rimewatch.detect.baseline import learner
from tests.detect.baseline.plant import (
    CAMERA,
    HMI,
    LAPTOP,
    PLC,
    STRANGER,
    Host,
    browsing,
    connection,
    datagrams,
    lookup,
    outside,
    probes,
    repeated,
    routine,
)

LATER = routine(3600, 10)
C2 = outside("203.0.113.9")


def told(alerts):
    return [
        (each["rimewatch"]["family"], each["src_ip"], each["dest_ip"], each["alert"]["severity"]) for each in alerts
    ]


@pytest.mark.parametrize("rules", ["[]", "[{family: scan}]"])
def test_a_scan_hides_only_its_probes(learned, rules):
    (config := learned.folder / "site.yaml").write_text(f"site: {{rules: {rules}}}")
    scan = probes(3700, CAMERA, PLC, range(400, 600))
    then = connection(3701, CAMERA, PLC, 502) + probes(3702, CAMERA, C2, [4444])
    anomalies = [each for each in told(learned.alerts(LATER + scan + then, "--config", config)) if each[0] != "scan"]
    assert anomalies == [("anomaly", CAMERA.address, PLC.address, 2), ("anomaly", CAMERA.address, C2.address, 2)]


def test_harmless_new_clients_do_not_mute_one_from_outside(learned):
    crowd = [Host(f"10.1.0.{last}", f"00:1b:00:00:00:{last:02x}") for last in range(100, 120)]
    visits = [packet for host in crowd for packet in connection(3700, host, PLC, 502)]
    alerts = told(learned.alerts(LATER + visits + connection(3900, C2, PLC, 502)))
    assert [each[3] for each in alerts if each[3] < 3] == [2, 2, 2, 1]
    assert alerts[-1] == ("anomaly", C2.address, PLC.address, 1)


def test_an_outside_peer_an_industrial_port_and_a_critical_device_each_raise_severity(learned):
    def severity(server, port, *options):
        (alert,) = learned.alerts(LATER + connection(3700, HMI, server, port), *options)
        return alert["alert"]["severity"]

    (config := learned.folder / "site.yaml").write_text(f"devices: [{{address: {HMI.address}, critical: true}}]")
    assert [severity(CAMERA, 80), severity(C2, 80), severity(CAMERA, 502), severity(C2, 502)] == [3, 2, 2, 1]
    assert severity(CAMERA, 80, "--config", config) == 2


def test_a_beacon_stays_one_open_incident_and_is_counted(learned):
    events = learned.events(routine(3600, 130) + repeated(range(3610, 11000, 300), connection, PLC, C2, 8443))
    events = [event for event in events if event["src_ip"] == PLC.address]
    states = [event["rimewatch"]["state"] for event in events]
    assert (states[0], set(states[1:-1]), states[-1]) == ("open", {"update"}, "close")
    assert events[-1]["rimewatch"]["flows"] == len(range(3610, 11000, 300))


def test_laptops_use_up_no_habits_of_the_plants(bench, monkeypatch):
    monkeypatch.setattr(learner, "MAX_HABITS", 100)
    laptops = [Host(f"10.1.0.{last}", f"f0:18:98:00:00:{last:02x}") for last in range(100, 130)]
    bench.learn([packet for host in laptops for packet in browsing(0, host)] + routine(150, 10))
    assert bench.device(PLC)["verdict"] == "steady"
    assert len(bench.alerts(LATER + connection(3700, PLC, C2, 443))) == 1


def test_a_pcs_browsing_is_not_stored(bench):
    bench.learn(routine(0, 10) + browsing(0, LAPTOP) + connection(400, LAPTOP, PLC, 502))
    assert (bench.device(LAPTOP)["verdict"], bench.device(LAPTOP)["uses"]) == ("varied", {"tcp/502": [PLC.mac]})


def test_a_pc_is_judged_by_what_it_serves_and_who_reaches_it_from_outside(bench):
    bench.learn(routine(0, 10) + browsing(0, LAPTOP) + connection(9, STRANGER, LAPTOP, 3389))
    ordinary = (
        browsing(3600, LAPTOP, 50) + connection(3610, STRANGER, LAPTOP, 7680) + datagrams(3620, C2, LAPTOP, 50000)
    )
    assert bench.alerts(LATER + ordinary) == []
    news = connection(3700, C2, LAPTOP, 3389) + connection(3800, STRANGER, LAPTOP, 4444)
    assert [(each["src_ip"], each["dest_port"]) for each in bench.alerts(LATER + news)] == [
        (C2.address, 3389),
        (STRANGER.address, 4444),
    ]


def test_a_noisy_host_does_not_use_up_the_contacts_of_a_quiet_one(bench):
    bench.learn(routine(0, 10) + browsing(0, LAPTOP))
    servers = [outside(f"81.{number // 200}.{number % 200}.1") for number in range(3000)]
    noise = [packet for at, server in enumerate(servers) for packet in datagrams(3700 + at / 400, LAPTOP, server, 9)]
    assert PLC.address in [alert["src_ip"] for alert in bench.alerts(LATER + noise + connection(3707, PLC, C2, 443))]


def test_one_tenant_of_a_cloud_does_not_vouch_for_another(bench):
    def calls(start, name, address):
        return lookup(start, CAMERA, name, address) + repeated(
            range(start + 1, start + 590, 60), connection, CAMERA, outside(address), 8883
        )

    bench.learn(routine(0, 10) + calls(5, "api.maker.herokuapp.com", "54.1.0.1"))
    assert bench.alerts(LATER + calls(3605, "eu.maker.herokuapp.com", "34.2.0.1")) == []
    assert len(bench.alerts(LATER + calls(3605, "other.herokuapp.com", "54.1.0.2"))) == 1
