import msgspec
import pytest

from rimewatch.errors import InputError
from rimewatch.site.directory import Directory
from rimewatch.site.record import DeviceRecord, Notes, look_up
from tests.support.lan import HMI, LAPTOP, PLC, ROUTER, connection, lease, present, watch

SITE = lease(0, LAPTOP, "office-7") + present(1, ROUTER, HMI) + connection(5, LAPTOP, PLC, 502)
SITE += connection(9, ROUTER.forwarding("10.2.0.5"), PLC, 502)


@pytest.fixture
def devices():
    return watch(SITE).devices


def test_records_restore_the_same_devices(devices):
    devices.note(devices.look_up(PLC.ip), Notes(name="Filler", zone="hall", critical=True))
    stored = b"[%s]" % b",".join(value for _, _, value in devices.take_changes().devices)
    again = Directory()
    again.restore(msgspec.json.decode(stored, type=list[DeviceRecord]))
    assert len(again.describe()) == 5 and again.describe() == devices.describe()
    assert again.is_critical(0, PLC.ip) and again.look_up("filler").stated.zone == "hall"


def test_only_changed_devices_are_given_again(devices):
    assert len(devices.take_changes().devices) == 5
    assert devices.take_changes() == ([], [], [])
    devices.note(devices.look_up(HMI.ip), Notes(owner="Kim"))
    assert [msgspec.json.decode(value)["notes"] for _, _, value in devices.take_changes().devices] == [{"owner": "Kim"}]


@pytest.mark.parametrize("text", ["Office-7", LAPTOP.ip, LAPTOP.mac.upper(), LAPTOP.mac.replace(":", "-")])
def test_a_device_is_found_by_name_address_or_mac(devices, text):
    assert devices.look_up(f" {text} ") is devices.at(0, LAPTOP.ip)


def test_an_unknown_or_shared_name_is_refused():
    twins = [DeviceRecord(id, 0, 0, name="plug") for id in "ab"]
    with pytest.raises(InputError, match="any of a, b"):
        look_up(twins, "plug")
    with pytest.raises(InputError, match="no device"):
        look_up(twins, "lamp")
    assert look_up([*twins, DeviceRecord("c", 0, 0, notes=Notes(name="Plug"))], "plug").id == "c"
