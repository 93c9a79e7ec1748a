import csv
import gzip
import io
import json
import lzma
import os
import signal
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import polars as pl
import psutil
import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP

from rimewatch.cli import main
from rimewatch.meter.flow.catalogue import CONTEXT
from tests.support.captures import at, pcap_bytes, write_pcap
from tests.support.needs import shared
from tests.support.netns import wait_until
from tests.support.wrappings import SENDER, ether

OUT, BACK = ether() / IP(src="10.0.0.1", dst="10.0.0.2"), ether() / IP(src="10.0.0.2", dst="10.0.0.1")
CONNECTION = [
    at(0, OUT / TCP(sport=40000, dport=80, flags="S")),
    at(0.1, BACK / TCP(sport=80, dport=40000, flags="SA", ack=1)),
    at(0.3, OUT / TCP(sport=40000, dport=80, flags="PA", seq=1, ack=1) / bytes(10)),
]


@pytest.fixture
def flows(tmp_path):
    def run(packets, *options):
        source = packets if isinstance(packets, Path) else write_pcap(tmp_path / "in.pcap", packets)
        assert main(["flows", str(source), "-o", str(tmp_path / "out.csv"), *options]) == 0
        with open(tmp_path / "out.csv", newline="") as table:
            return list(csv.DictReader(table))

    return run


def test_a_row_reads_like_cicflowmeters(flows):
    (row,) = flows(CONNECTION)
    assert len(row) == 94
    assert list(row.values())[:13] == [
        "10.0.0.1-10.0.0.2-40000-80-6", "10.0.0.1", "40000", "10.0.0.2", "80", "6", "2023-11-14 22:13:20.000000",
        "300000", "2", "1", "10", "0", "10",
    ]  # fmt: skip
    assert float(row["Flow Bytes/s"]) == 10 / 0.3
    assert (row["ICMP Type"], row["Label"]) == ("-1", "NeedManualLabel")


def test_ipv6_and_icmp_are_measured_and_arp_is_not(flows):
    six = ether() / IPv6(src="2001:db8::a", dst="2001:db8::b") / UDP() / bytes(7)
    rows = flows([at(0, six), at(1, OUT / ICMP() / bytes(56)), at(2, ether() / ARP(hwsrc=SENDER, psrc="10.0.0.1"))])
    assert [(row["Src IP"], row["Total Length of Fwd Packet"]) for row in rows] == [
        ("2001:db8::a", "7"),
        ("10.0.0.1", "56"),
    ]


def test_copies_are_dropped_on_request(flows):
    doubled = [packet for packet in CONNECTION for _ in range(2)]
    assert flows(doubled)[0]["Total Fwd Packet"] == "4"
    assert flows(doubled, "--drop-copies") == flows(CONNECTION)


def test_context_columns_come_before_the_label(flows):
    assert list(flows(CONNECTION, "--context")[0])[93:] == [*(feature.name for feature in CONTEXT), "Label"]


def test_a_flow_carries_across_rotated_files(flows, tmp_path):
    (folder := tmp_path / "rotated").mkdir()
    write_pcap(folder / "cap9", CONNECTION[:2])
    write_pcap(folder / "cap10", CONNECTION[2:])
    assert flows(folder) == flows(CONNECTION)


def test_an_empty_result_has_a_header_and_a_reason(flows, tmp_path, caplog):
    assert flows([at(0, ether(type=0x88CC) / bytes(50))]) == []
    assert (tmp_path / "out.csv").read_text().startswith("Flow ID,")
    assert "1 not IP" in caplog.text


def test_standard_input_to_standard_output(flows):
    command = [sys.executable, "-m", "rimewatch", "flows", "-"]
    done = subprocess.run(command, input=pcap_bytes(CONNECTION), capture_output=True, check=True)
    assert list(csv.DictReader(io.StringIO(done.stdout.decode()))) == flows(CONNECTION)


def test_ctrl_c_on_a_pipe_still_writes_the_open_flows():
    command = [sys.executable, "-m", "rimewatch", "flows", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as meter:
        meter.stdin.write(pcap_bytes(CONNECTION))
        assert meter.stdout.readline().startswith(b"Flow ID")
        wait_until(lambda: psutil.Process(meter.pid).status() == psutil.STATUS_SLEEPING, "the next read")
        meter.send_signal(signal.SIGINT)
        assert meter.stdout.read().startswith(b"10.0.0.1-10.0.0.2-")
    assert meter.returncode == 130


def test_flows_before_damage_are_written_and_the_damage_is_an_error(tmp_path):
    (tmp_path / "in.pcap").write_bytes(pcap_bytes(CONNECTION) + b"\xff" * 99)
    assert main(["flows", str(tmp_path / "in.pcap"), "-o", str(tmp_path / "out.csv")]) == 2
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 2


def test_bad_usage_harms_no_file(tmp_path, capsys):
    capture, older = str(write_pcap(tmp_path / "in.pcap", CONNECTION)), tmp_path / "older.csv"
    older.write_text("kept")
    for words in ([capture, "-o", capture], [str(tmp_path), "-o", capture], ["absent", "-o", str(older)], []):
        assert main(["flows", *words]) == 2
        assert capsys.readouterr().err.count("\n") == 1
    assert (Path(capture).read_bytes(), older.read_text()) == (pcap_bytes(CONNECTION), "kept")


def test_headers_are_the_corrected_forks(flows):
    with open(shared("cicflowmeter", "telnet.corrected.csv"), newline="") as reference:
        assert list(flows(CONNECTION)[0]) == next(csv.reader(reference))


def test_rows_agree_with_cicflowmeter_but_for_the_documented_departures():
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, shared("tools", "compare-flows")]
    *files, summary = subprocess.check_output(command, env=os.environ | path, text=True).splitlines()
    total = json.loads(summary)
    assert total["agree"] >= 0.98 * total["rows"] > 1000
    # Padding behind a VLAN tag, fragments, and one connection in two VLANs.
    assert {line.split(".")[0] for line in files if "(" in line} == {"bot", "dns_fragmented", "mongodb"}


def test_parquet_holds_the_same_rows_with_their_types(flows, tmp_path):
    (row,) = flows(CONNECTION)
    assert main(["flows", str(tmp_path / "in.pcap"), "-o", str(tmp_path / "out.parquet")]) == 0
    (typed,) = pl.read_parquet(tmp_path / "out.parquet").to_dicts()
    assert list(typed) == list(row) and (typed["Dst Port"], typed["Flow Duration"]) == (80, 300_000)
    assert typed["Timestamp"] == datetime.fromisoformat(row["Timestamp"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.pcap", "out.csv", "out.parquet"]


@pytest.mark.parametrize(("other", "label"), [("benign", "benign"), ("unknown", "")])
def test_a_manifest_labels_the_rows(flows, tmp_path, capsys, other, label):
    query = at(1, ether() / IP(src="10.0.0.3", dst="10.0.0.2") / UDP(sport=5000, dport=53))
    manifest = tmp_path / "manifest.csv"
    manifest.write_text(f"file,family,attackers,other_traffic\nin.pcap,scan,10.0.0.1,{other}\n")
    rows = flows([*CONNECTION, query], "--labels", str(manifest))
    assert {row["Src IP"]: row["Label"] for row in rows} == {"10.0.0.1": "scan", "10.0.0.3": label}
    assert main(["flows", str(write_pcap(tmp_path / "more.pcap", CONNECTION)), "--labels", str(manifest)]) == 2
    assert "more.pcap: not listed" in capsys.readouterr().err


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("xz", lzma)])
def test_an_output_named_as_compressed_is(flows, tmp_path, suffix, module):
    flows(CONNECTION)
    assert main(["flows", str(tmp_path / "in.pcap"), "-o", str(out := tmp_path / f"out.csv.{suffix}")]) == 0
    assert module.decompress(out.read_bytes()) == (tmp_path / "out.csv").read_bytes()
