import csv
import hashlib
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether
from scapy.utils import rdpcap, wrpcap

from tests.lab import hour, recording
from tests.lab.__main__ import main
from tests.lab.catalogue import all_takes
from tests.lab.scene import Attack
from tests.support.needs import REPO, need_root, need_tools


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    need_root()
    need_tools("ip", "tc", "ethtool", "sysctl", "unshare", "openssl", "tcpdump", "nmap", "nginx")
    out = tmp_path_factory.mktemp("lab")
    accounts = Path("/etc/passwd").read_bytes()
    assert main(["smoke", str(out)]) == 0
    assert Path("/etc/passwd").read_bytes() == accounts
    return out


def only_recording(folder):
    (row,) = csv.DictReader((folder / "MANIFEST.csv").read_text().splitlines())
    packets = rdpcap(str(folder / row["file"]))
    assert row["origin"] == "lab"
    assert int(row["packets"]) == len(packets)
    assert row["sha256"] == hashlib.sha256((folder / row["file"]).read_bytes()).hexdigest()
    return row, packets


def test_a_scan_is_recorded_as_labelled(corpus):
    row, packets = only_recording(corpus / "attack")
    probes = [packet for packet in packets if TCP in packet and packet[TCP].flags == "S"]
    assert row["family"] == "scan"
    assert {(probe[IP].src, probe[IP].dst) for probe in probes} == {(row["attackers"], row["victims"])}
    assert {probe.dport for probe in probes} == set(range(1, 101))
    assert float(row["attack_start_s"]) <= probes[0].time - packets[0].time


def test_polling_is_recorded_both_ways_with_payloads(corpus):
    _, packets = only_recording(corpus / "benign")
    payloads = Counter((packet.dport == 502, len(packet.load)) for packet in packets if hasattr(packet, "load"))
    assert set(payloads) == {(True, 12), (False, 29)}  # a request for ten registers, and its reply


def test_a_capture_that_belies_its_label_is_refused(tmp_path):
    need_tools("tcpdump")
    packets = [Ether(dst="02:00:00:00:00:02") / IP(src="10.0.0.1", dst="10.0.0.2") / TCP() for _ in range(5)]
    for second, packet in enumerate(packets):
        packet.time = second
    wrpcap(str(pcap := tmp_path / "slow.pcap"), packets)
    attack = Attack("10.0.0.1", "10.0.0.2", 0, "src host 10.0.0.1")
    scene = SimpleNamespace(expected_packets=[("tcp", 5), ("udp", 1)], attack=attack, settings={})
    with pytest.raises(RuntimeError, match="match 'udp'"):
        recording.verify(pcap, scene)
    with pytest.raises(RuntimeError, match="flood was fast enough"):
        recording.attack_columns(pcap, scene, "flood")


def test_a_take_refuses_to_run_outside_its_sandbox(tmp_path):
    need_root()
    # These namespaces only keep the machine safe should the refusal break. The sandbox has one for processes too.
    command = ["unshare", "--net", "--mount", sys.executable, "-m", "tests.lab.take", "tiny_scan-1", tmp_path, "1"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=REPO)
    assert done.returncode == 1
    assert "only in its sandbox" in done.stderr


def test_the_hour_holds_only_benign_takes():
    takes = all_takes()
    assert {takes[name].side for name in hour.STEADY} == {"benign"}
