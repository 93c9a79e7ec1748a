import pytest
from scapy.layers.inet import TCP

from rimewatch.config import load_config
from rimewatch.errors import InputError
from tests.support.kept import Kept
from tests.support.lan import (
    HMI,
    INTRUDER,
    LAPTOP,
    PLC,
    ROUTER,
    answer,
    connection,
    discover,
    host,
    lease,
    lldp,
    mdns,
    netbios,
    packet,
    present,
    question,
    stamped,
    tagged,
    watch,
)

SCAN = [frame for port in range(1, 200) for frame in packet(100 + port / 20, INTRUDER, PLC, TCP(dport=port))]


@pytest.fixture
def configured(tmp_path):
    def load(text):
        (tmp_path / "site.yaml").write_text(text)
        return load_config(tmp_path / "site.yaml")

    return load


def laptop(*traffic):
    return watch(present(0, LAPTOP, ROUTER) + [frame for each in traffic for frame in each]).devices.at(0, LAPTOP.ip)


@pytest.mark.parametrize(
    "traffic",
    [
        lease(5, LAPTOP, "Office-7"),
        lease(5, LAPTOP, "office-7.example.com\0"),
        discover(5, LAPTOP, ("client_FQDN", b"\x04\0\0\x08office-7\x03lan\0")),
        mdns(5, LAPTOP, "Office-7"),
        netbios(5, LAPTOP, "OFFICE-7") + netbios(4, LAPTOP, "WORKGROUP", group=True),
        netbios(5, LAPTOP, "OFFICE-7", asker=HMI),
        answer(5, LAPTOP, HMI, "OFFICE-7", LAPTOP.ip, port=5355),
        lldp(5, LAPTOP.mac, LAPTOP.mac, "office-7.example.com"),
    ],
)
def test_each_protocol_names_a_device(traffic):
    assert laptop(traffic).name == "office-7"


def test_the_better_source_of_a_name_wins_in_any_order():
    assert laptop(mdns(5, LAPTOP, "alias"), lease(9, LAPTOP, "true"), netbios(12, LAPTOP, "SHORT")).name == "true"


def test_what_a_host_says_of_others_names_nobody():
    devices = watch(present(0, ROUTER, LAPTOP) + mdns(5, ROUTER, "printer", LAPTOP.ip)).devices
    assert [each.name for each in devices] == [None, None]


def test_a_hostile_name_stays_plain_text():
    assert laptop(lease(5, LAPTOP, b"\x1b[2J<b>=1\n\xffx")).name == "__2j_b__1__x"


def test_roles_come_from_what_a_device_serves():
    broker, switch = host(2), host(3)
    traffic = present(0, ROUTER) + lease(3, HMI) + connection(5, HMI, PLC, 502) + connection(6, HMI, broker, 1883)
    traffic += question(7, HMI, ROUTER, "a.example") + answer(7.1, ROUTER, HMI, "a.example", "203.0.113.9")
    traffic += connection(8, HMI, ROUTER.forwarding("203.0.113.9"), 8883)
    traffic += lldp(9, switch.mac, switch.mac, address=switch.ip, capabilities=4)
    traffic += packet(10, LAPTOP, HMI, TCP(dport=502)) + packet(10.1, HMI, LAPTOP, TCP(sport=502, dport=20, flags="RA"))
    assert {each["addresses"][0]: each["roles"] for each in watch(traffic).devices.describe()} == {
        ROUTER.ip: ["dhcp_server", "dns_server", "router"],
        broker.ip: ["broker"],
        switch.ip: ["switch"],
        PLC.ip: ["plc"],
        HMI.ip: [],
        LAPTOP.ip: [],
    }


def test_a_pc_is_known_by_its_system_its_name_or_its_browsing():
    def visits(count):
        return [connection(10 + site, LAPTOP, ROUTER.forwarding(f"80.{site}.0.1"), 443) for site in range(count)]

    assert laptop(discover(5, LAPTOP, ("vendor_class_id", "MSFT 5.0"))).is_pc
    assert laptop(mdns(5, LAPTOP, "Kims-MacBook-Air")).is_pc
    assert laptop(*visits(30)).is_pc
    assert not laptop(lease(5, LAPTOP, "ipcam"), *visits(8)).is_pc


@pytest.mark.parametrize("batch", [3, 4096])
def test_an_alert_names_both_devices_as_they_were_called_at_the_time(batch):
    traffic = lease(0, INTRUDER, "kali") + present(1, PLC, INTRUDER) + lldp(3, PLC.mac, PLC.mac, "press") + SCAN
    opening = watch(traffic + lease(150, INTRUDER, "renamed"), batch=batch).alerts[0]["rimewatch"]
    assert (opening["src_name"], opening["src_vendor"], opening["dest_name"]) == ("kali", "Siemens AG", "press")
    assert "src_outside" not in opening


def test_an_outside_attacker_does_not_get_the_routers_name():
    far = ROUTER.forwarding("203.0.113.9")
    scan = [frame for port in range(1, 200) for frame in packet(100 + port / 20, far, PLC, TCP(dport=port))]
    opening = watch(present(0, ROUTER, PLC) + mdns(3, ROUTER, "gateway") + scan).alerts[0]
    assert opening["src_ip"] == far.ip and not {"src_name", "src_vendor"} & opening["rimewatch"].keys()
    assert opening["rimewatch"]["src_outside"]


@pytest.mark.parametrize(
    "which", [f"address: {PLC.ip}", f"mac: {PLC.mac}", "mac: 001B.1B00.0014", "mac: 00-1B-1B-00-00-14"]
)
def test_a_critical_device_is_named_and_raises_the_severity(configured, which):
    traffic = present(0, PLC, INTRUDER) + lease(3, PLC, "s7-1200") + SCAN
    plain = watch(traffic).alerts
    marked = watch(traffic, configured(f"devices:\n  - {{{which}, name: Kessel Süd, critical: true}}")).alerts
    assert [each["alert"]["severity"] for each in marked] == [each["alert"]["severity"] - 1 for each in plain] != []
    assert {each["rimewatch"]["dest_name"] for each in marked} == {"Kessel Süd"}


def test_a_name_holds_for_a_device_that_never_speaks_and_for_one_vlan(configured):
    config = configured(f"devices:\n  - {{address: {PLC.ip}, vlan: 7, name: press}}")
    names = [watch(tagged(vlan, SCAN), config).alerts[0]["rimewatch"].get("dest_name") for vlan in (7, 8)]
    assert names == ["press", None]


def test_home_networks_are_inside(configured):
    devices = watch(present(0, PLC), configured("output: {home_networks: [141.81.0.0/16, '2001:db8::/32']}")).devices
    assert [devices.is_outside(ip) for ip in ("141.81.200.1", "2001:db8:5::1", "141.82.0.1")] == [False, False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("devices: [{name: press}]", "needs a `mac` or an `address`"),
        ("devices: [{mac: 00:1b:1b, name: press}]", "not a MAC"),
        ("devices: [{address: 10.1.0.300}]", "10.1.0.300"),
        ("devices: [{address: 10.1.0.3}, {address: 10.1.0.3}]", "earlier entry"),
        ('devices: [{address: 10.1.0.3, name: "a\\nb"}]', "one line"),
    ],
)
def test_a_bad_entry_is_refused_with_its_cause(configured, text, cause):
    with pytest.raises(InputError, match=cause):
        configured(text)


def test_a_restart_keeps_devices_and_calls_none_of_them_new(tmp_path):
    plant = host(9, "141.81.0")
    traffic = lease(0, LAPTOP, "office-7") + present(1, ROUTER, plant) + connection(5, LAPTOP, PLC, 502)
    traffic += connection(9, ROUTER.forwarding("10.2.0.5"), PLC, 502)
    with Kept(tmp_path) as sensor:
        sensor.hear(stamped(traffic))
    before, news = sensor.engine.devices.describe(), []
    with Kept(tmp_path) as sensor:
        devices = sensor.engine.devices
        assert len(before) == 5 and devices.describe() == before
        devices.after_step.append(lambda step: news.extend(devices.news))
        sensor.hear(stamped(present(900, LAPTOP, PLC)))
        assert news == [] and not devices.is_outside("141.81.0.77")
