"""From packets to the rows of the traffic history."""

import random
import struct
from socket import inet_aton

import pytest
from scapy.layers.inet import TCP, UDP

from rimewatch.config import Config
from rimewatch.site.link_counts import MANY, OUTSIDE, End, HistorySettings
from rimewatch.store import traffic
from tests.support import industrial, lan
from tests.support.captures import START
from tests.support.history import record
from tests.support.lan import HMI, INTRUDER, LAPTOP, PLC, ROUTER

SITE = lan.present(0, ROUTER, HMI, PLC, LAPTOP, INTRUDER)
CLOUD = ROUTER.forwarding("93.184.216.34")
NEXT_HOUR = 3600 - START % 3600


def rows_of(folder, packets, **options):
    return list(traffic.hours(record(folder, lan.stamped(SITE + packets), **options)))


def summed(rows):
    sums = {}
    for row in rows:
        key, counts = (row.client_address, row.server_address, row.service), row.counts
        before = sums.get(key, (0, 0, 0))
        sums[key] = before[0] + counts.connections, before[1] + counts.to_server, before[2] + counts.to_client
    return sums


def patched(traffic, time, at, value):
    """Copies of frames, which scapy would be slow to build."""
    return [(time + offset, frame[:at] + value + frame[at + len(value) :]) for offset, frame in traffic]


def test_connections_and_bytes_are_split_at_the_hour_whatever_the_batches(tmp_path):
    packets = [frame for time in (5, 200, NEXT_HOUR - 0.025) for frame in lan.connection(time, HMI, PLC, 80)]
    first, second = rows = rows_of(tmp_path / "a", packets)
    assert (first.client, first.server, first.service) == (End("device", HMI.mac), End("device", PLC.mac), "tcp/80")
    assert summed([first]) == {(HMI.ip, PLC.ip, "tcp/80"): (3, 9, 12)}
    assert summed([second]) == {(HMI.ip, PLC.ip, "tcp/80"): (0, 0, 6)}
    assert (first.counts.first, first.counts.last) == (int(START + 5), START + NEXT_HOUR - 1)
    assert rows == rows_of(tmp_path / "b", packets, batch=1) == rows_of(tmp_path / "c", packets, batch=1, live=True)


def test_a_long_connection_that_was_met_at_an_answer_counts_once_and_the_right_way_round(tmp_path):
    line, (request, answer) = industrial.Line("EtherNet/IP"), industrial.enip(industrial.STOP_CIP)
    line.ends = (industrial.HMI, 1100), line.ends[1]
    line.send(1, answer).wait(1).exchange(*[(request, answer)] * 10, pause=50)
    assert summed(traffic.hours(record(tmp_path, line.packets))) == {
        (industrial.HMI, industrial.PLC, "tcp/44818"): (1, 10 * len(request), 11 * len(answer))
    }


def test_a_port_scan_and_a_sweep_fold_and_the_scanners_real_link_stays(tmp_path):
    probe = lan.packet(0, INTRUDER, PLC, TCP(sport=40000, dport=445, flags="S"))
    packets = [f for port in range(1, 3001) for f in patched(probe, 5 + port / 100, 36, struct.pack(">H", port))]
    packets += [f for n in range(2000) for f in patched(probe, 40 + n / 100, 32, struct.pack(">H", 256 + n))]
    sums = summed(rows_of(tmp_path, packets + lan.connection(70, INTRUDER, HMI, 22)))
    assert sums.pop((INTRUDER.ip, HMI.ip, "tcp/22")) == (1, 3, 6)
    assert sums.keys() == {(INTRUDER.ip, PLC.ip, "tcp/*"), (INTRUDER.ip, "*", "tcp/445")}
    assert sum(connections for connections, _, _ in sums.values()) == 5000


def test_a_flood_from_forged_senders_pushes_out_nobody(tmp_path):
    chance, datagram = random.Random(1), lan.packet(0, CLOUD, PLC, UDP(sport=4000, dport=514) / b"12345")
    log = lan.packet(0, HMI, PLC, UDP(sport=4000, dport=514) / b"log")
    packets = [frame for second in range(2, 60, 2) for frame in patched(log, second, 0, b"")]
    for number in range(40_000):
        source = bytes([chance.randint(11, 99)]) + chance.randbytes(3)
        packets += patched(datagram, 20 + number / 2000, 26, source)
    rows = rows_of(tmp_path, packets + lan.connection(45, LAPTOP, PLC, 502), batch=500, live=True)
    sums = summed(rows)
    assert sums.pop((HMI.ip, PLC.ip, "udp/514"))[1] == 3 * 29
    assert sums.pop((LAPTOP.ip, PLC.ip, "tcp/502")) == (1, 3, 6)
    assert sums == {("*", PLC.ip, "udp/514"): (40_000, 200_000, 0)}
    assert {row.client for row in rows if row.folded} <= {MANY, OUTSIDE}


def test_a_peer_to_peer_node_folds_but_for_the_domain_that_it_uses(tmp_path):
    out = lan.packet(0, HMI, CLOUD, UDP(sport=6881, dport=6881) / b"ask")
    back = lan.packet(0.01, CLOUD, HMI, UDP(sport=6881, dport=6881) / b"answer")
    packets = lan.answer(30, ROUTER, HMI, "eu.api.example.co.uk", CLOUD.ip) + lan.connection(31, HMI, CLOUD, 443)
    for number in range(3000):
        peer = inet_aton(f"45.{number >> 8}.{number & 255}.9")
        packets += patched(out, 5 + number / 50, 30, peer) + patched(back, 5 + number / 50, 26, peer)
    rows = [row for row in rows_of(tmp_path, packets) if row.service != "udp/53"]
    assert summed(rows) == {(HMI.ip, "*", "udp/6881"): (3000, 9000, 18000), (HMI.ip, CLOUD.ip, "tcp/443"): (1, 3, 6)}
    assert End("outside", "example.co.uk") in {row.server for row in rows}


@pytest.mark.parametrize("named_at", [3, 2 * 3600])
def test_of_a_pc_only_the_total_of_outside_traffic_is_kept(tmp_path, named_at):
    packets = lan.answer(9, ROUTER, LAPTOP, "clinic.example.org", CLOUD.ip) + lan.connection(10, LAPTOP, CLOUD, 443)
    packets += (
        lan.connection(11, LAPTOP, PLC, 80) + lan.present(1900, HMI) + lan.lease(named_at, LAPTOP, "annas-iphone")
    )
    db = record(tmp_path / "default", lan.stamped(SITE + packets), batch=1)
    sums = summed(traffic.hours(db))
    assert sums[LAPTOP.ip, "*", "*"] == sums[LAPTOP.ip, PLC.ip, "tcp/80"] == (1, 3, 6)
    assert not [line for line in db.iterdump() if "example.org" in line or CLOUD.ip in line]
    chosen = rows_of(tmp_path / "chosen", packets, config=Config(history=HistorySettings(browsing=True)))
    assert End("outside", "example.org") in {row.server for row in chosen}


def test_no_days_keeps_nothing(tmp_path):
    assert not rows_of(tmp_path, lan.connection(5, HMI, PLC, 80), config=Config(history=HistorySettings(days=0)))


def test_reads_writes_and_commands_belong_to_whoever_asked(tmp_path):
    s7 = industrial.Line("S7comm").exchange(industrial.s7_stop())
    modbus = industrial.Line("Modbus", now=1)
    modbus.exchange(*[industrial.modbus_read()] * 5, *[industrial.modbus_write()] * 2)
    peers = industrial.Line("BACnet", now=2).exchange(industrial.bacnet(12, industrial.bacnet_object(0, 1)))
    peers.send(1, industrial.bacnet(15, industrial.bacnet_object(2, 1))[0])
    rows = traffic.hours(record(tmp_path, s7.packets + modbus.packets + peers.packets))
    assert {(r.client_address, r.service): (r.counts.reads, r.counts.writes, r.counts.commands) for r in rows} == {
        (industrial.HMI, "tcp/102"): (0, 0, 1),
        (industrial.HMI, "tcp/502"): (5, 2, 0),
        (industrial.HMI, "udp/47808"): (1, 0, 0),
        (industrial.PLC, "udp/50000"): (0, 1, 0),
    }


def test_a_mirrors_copies_count_once_but_a_broadcast_each_time(tmp_path):
    packets = lan.connection(5, HMI, PLC, 80) + lan.packet(6, HMI, lan.EVERYONE, UDP(sport=4000, dport=9) / b"hello")
    sums = summed(rows_of(tmp_path, packets + patched(packets, 0.0001, 0, b"")))
    assert sums == {(HMI.ip, PLC.ip, "tcp/80"): (1, 3, 6), (HMI.ip, lan.EVERYONE.ip, "udp/9"): (1, 10, 0)}
