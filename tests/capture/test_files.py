import csv
import gzip
import lzma
import os
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rimewatch.capture.files import BUFFER_BYTES, read_frames
from rimewatch.errors import InputError
from rimewatch.meter.decode import Decoder
from rimewatch.meter.layout import SECOND
from tests.support import pcapng
from tests.support.captures import START, at, pcap_bytes, write_pcap
from tests.support.needs import shared

THREE = pcap_bytes([b"one", b"two", b"three"])
THREE_NG = pcapng.section() + pcapng.interface() + b"".join(pcapng.packet(1, w) for w in (b"one", b"two", b"three"))
TUNNELS_AND_FRAGMENTS = ("erspan-vxlan", "vxlan", "geneve", "ipv4-fragments", "ipv6-fragments")


def unpack(batches):
    for data, index in batches:
        for stamp, offset, captured, _, link, _ in index.tolist():
            yield stamp, link, bytes(data[offset : offset + captured])


def contents(*paths):
    return [data for _, _, data in unpack(read_frames(paths))]


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "capture").write_bytes(data)
        return tmp_path / "capture"

    return save


def test_every_ordinary_capture_gives_wiresharks_counts_and_times():
    folder = shared("capture-formats")
    with open(folder / "EXPECTED.csv", newline="") as table:
        expected = list(csv.DictReader(table))
    assert len(expected) >= 59
    for row in expected:
        decoder, stamps = Decoder(), []
        for frames in read_frames([folder / row["file"]]):
            decoder.decode(frames)
            stamps += frames.index["stamp"].tolist()
        counters = decoder.counters()
        plain = not row["file"].startswith(TUNNELS_AND_FRAGMENTS)
        for name in ("packets", "tcp_packets", "udp_packets") if plain else ("packets",):
            assert counters[name] == int(row[name]), (row["file"], name)
        assert set(counters["skipped"]) <= {"not_ip", "duplicate", "tunnel_overhead"}, row["file"]
        if row["last_time"]:
            assert stamps[-1] == int(row["last_time"].replace(".", "")) // 1000, row["file"]


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 1)], ids=["plain", "gzip"])
def test_records_straddle_the_buffer(saved, pack):
    packets = [bytes([n % 251]) * size for n, size in enumerate([60] * 20_000 + [500_000] * 5 + [0, 1500] * 900)]
    assert contents(saved(pack(pcap_bytes(packets, snap=2**20)))) == packets


@pytest.mark.parametrize("whole", [THREE, THREE_NG], ids=["pcap", "pcapng"])
def test_captures_joined_by_cat_are_read_through(saved, whole):
    assert contents(saved(whole * 2)) == contents(saved(gzip.compress(whole) * 2)) == [b"one", b"two", b"three"] * 2


@pytest.mark.parametrize("order", "<>")
def test_each_pcapng_interface_has_its_own_link_and_clock(saved, order):
    clocks = [(None, None, 5_000_001), (9, 100, 5_000_001_999), (0x8A, -2, 5 * 1024 + 512), (18, None, 55 * 10**17)]
    data = pcapng.section(order)
    for number, (resolution, shift, ticks) in enumerate(clocks):
        data += pcapng.interface(100 + number, resolution, shift, order=order)
        data += pcapng.packet(ticks, b"x", number, order)
    found = [(stamp, link) for stamp, link, _ in unpack(read_frames([saved(data)]))]
    assert found == [(5_000_001, 100), (105_000_001, 101), (3_500_000, 102), (5_500_000, 103)]


def test_a_packet_without_a_possible_time_takes_the_last_one(saved):
    data = THREE_NG + pcapng.simple_packet(b"four!") + pcapng.packet(2**63, b"five")
    assert list(unpack(read_frames([saved(data)])))[3:] == [(1, 1, b"four!"), (1, 1, b"five")]


def test_a_block_that_is_no_packet_may_be_larger_than_the_buffer(saved):
    data = THREE_NG + pcapng.block(10, bytes(3 * BUFFER_BYTES)) + pcapng.packet(2, b"four")
    assert contents(saved(data))[-1] == b"four"


@pytest.mark.parametrize(
    "data",
    [
        THREE[:-1],
        THREE[:-15],
        THREE_NG[:-1],
        gzip.compress(THREE, 0)[:-10],
        THREE[:-21] + bytes(4096),
        THREE_NG[:-40] + bytes(4096),
    ],
    ids=["in a packet", "in a header", "pcapng", "gzip", "zeros after a power cut", "zeros in pcapng"],
)
def test_a_cut_off_file_is_read_up_to_the_cut_with_one_warning(saved, caplog, data):
    assert contents(saved(data)) == [b"one", b"two"]
    assert ["cut off" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\xd4", "not a pcap"),
        (b"Flow ID,Src IP\n", "not a pcap"),
        (gzip.compress(b"some text"), "not a pcap"),
        (b"\x1f is no gzip", "gzip"),
        (lzma.compress(THREE), "packed with xz"),
        (THREE[:20], "cut off"),
        (THREE + struct.pack("<4I", 0, 0, 2**31, 2**31), "byte 83: a record claims .* the limit is 786,432"),
        (THREE_NG + pcapng.packet(1, b"x", number=1), "interface 1"),
        (THREE_NG + pcapng.packet(1, b"x")[:-4] + bytes(4), "lengths disagree"),
        (THREE_NG + pcapng.interface(resolution=99), "resolution"),
        (THREE_NG + pcapng.interface() * 4096, "limit of 4,096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_are_refused_by_name_and_cause(saved, data, cause):
    with pytest.raises(InputError, match=f"capture: .*{cause}"):
        contents(saved(data))


def test_every_file_is_checked_before_the_first_is_read(saved, tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        read_frames([saved(THREE), tmp_path / "absent"])


def test_rotated_files_are_read_in_time_order(tmp_path, caplog):
    for name, seconds in (("cap10", 2), ("cap2", 1), ("cap3", 3)):
        write_pcap(tmp_path / name, [at(seconds, name.encode())])
    assert contents(*sorted(tmp_path.iterdir())) == [b"cap2", b"cap10", b"cap3"]
    (tmp_path / "README").write_text("what these are")
    (tmp_path / "cap4").touch()
    assert contents(tmp_path) == [b"cap2", b"cap10", b"cap3"]
    assert "left out 2 file(s)" in caplog.text


def test_a_folder_without_captures_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no pcap"):
        read_frames([tmp_path])


@pytest.mark.parametrize("packed", [False, True])
def test_a_pipe_delivers_packets_while_it_is_open(packed):
    packer = zlib.compressobj(wbits=31)
    data = packer.compress(THREE) + packer.flush(zlib.Z_SYNC_FLUSH) if packed else THREE
    reading, writing = os.pipe()
    with ThreadPoolExecutor() as pool, open(reading), open(writing, "wb", buffering=0) as pipe:
        pipe.write(data)
        packets = unpack(read_frames([Path(f"/dev/fd/{reading}")]))
        assert pool.submit(next, packets).result(timeout=30) == (START * SECOND, 1, b"one")


def test_a_dash_is_standard_input():
    count = "from rimewatch.capture.files import read_frames; print(sum(len(f.index) for f in read_frames(['-'])))"
    assert subprocess.run([sys.executable, "-c", count], input=THREE, capture_output=True).stdout == b"3\n"
