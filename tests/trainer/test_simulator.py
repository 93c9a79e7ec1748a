import csv
import ipaddress
from collections import defaultdict

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPerror, UDPerror, defragment
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6ND_NA, IPv6
from scapy.layers.l2 import ARP, Ether
from scapy.utils import RawPcapReader, rdpcap

from rimewatch_trainer.simulator import Scene, demo
from rimewatch_trainer.simulator.corpus import SCENARIOS, write_corpus


def manifest(folder):
    with open(folder / "MANIFEST.csv", newline="", encoding="utf-8") as rows:
        return list(csv.DictReader(rows))


def endpoints(path):
    """Return (seconds from the first packet, source, destination) of each packet."""
    places = {b"\x08\x00": (26, 30, 4), b"\x86\xdd": (22, 38, 16), b"\x08\x06": (28, 38, 4)}
    found = []
    with RawPcapReader(str(path)) as reader:
        for frame, record in reader:
            src, dst, size = places[frame[12:14]]
            if size == 16 and frame[20] == 58 and frame[54] == 135:  # a solicitation names its target inside
                dst = 62
            found.append((record.sec * 10**6 + record.usec, frame[src : src + size], frame[dst : dst + size]))
    return [((stamp - found[0][0]) / 1e6, src, dst) for stamp, src, dst in found]


def among(packed, networks):
    return any(ipaddress.ip_address(packed) in network for network in networks)


def written(scene, folder):
    scene.write(folder / "scene.pcap")
    return rdpcap(str(folder / "scene.pcap"))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    out = tmp_path_factory.mktemp("synthetic")
    write_corpus(out, seed=5, variants=1)
    return out


def test_a_capture_depends_only_on_its_seed_and_scenario(corpus, tmp_path):
    chosen = [scenario for scenario in SCENARIOS if scenario.name in ("sweep_tcp", "guess_ftp", "torrent_swarm")]
    for seed in (5, 6):
        write_corpus(tmp_path / str(seed), seed, 1, chosen)
    names = [path.relative_to(tmp_path / "5") for path in tmp_path.glob("5/*/*.pcap")]
    assert len(names) == 3
    for name in names:
        assert (corpus / name).read_bytes() == (tmp_path / "5" / name).read_bytes()
        assert (corpus / name).read_bytes() != (tmp_path / "6" / name).read_bytes()


def test_manifests_list_every_capture(corpus):
    attacks, benign = manifest(corpus / "attack"), manifest(corpus / "benign")
    assert {row["family"] for row in attacks} == {
        "scan",
        "flood",
        "slow_dos",
        "brute_force",
        "malfunction",
        "tunnel",
        "c2",
    }
    assert len(attacks) <= len(benign)
    assert sorted(row["file"] for row in attacks + benign) == sorted(path.name for path in corpus.glob("*/*.pcap"))


def test_labels_match_the_packets(corpus):
    for row in manifest(corpus / "attack"):
        packets = endpoints(corpus / "attack" / row["file"])
        victims = [ipaddress.ip_network(it) for it in row["victims"].replace("*", "0.0.0.0/0 ::/0").split()]
        innocent = {ipaddress.ip_address(address).packed for address in row["bystanders"].split()}
        named = None if row["attackers"] == "*" else ipaddress.ip_address(row["attackers"]).packed
        targets = {dst for dst in {packet[2] for packet in packets} if among(dst, victims)}
        attack = [at for at, src, dst in packets if dst in targets and (src == named if named else src not in innocent)]
        assert len(packets) == int(row["packets"]), row["file"]
        assert len(attack) >= (10 if row["family"] in ("tunnel", "c2") else 25), row["file"]
        assert 0 <= attack[0] - float(row["attack_start_s"]) < 0.01, row["file"]
        if named and row["other_traffic"] == "none":
            strays = [dst for _, src, dst in packets if named not in (src, dst)]
            assert not strays, row["file"]


@pytest.mark.parametrize("v6", [False, True])
def test_scapy_computes_the_same_lengths_and_checksums(v6, tmp_path):
    scene = Scene(1, v6=v6)
    client, server = scene.hosts(2)
    scene.arp(client, server, 0)
    scene.ping(client, server, 1)
    scene.tcp(client, server, 7, 2).open().exchange(b"odd", b"even").close()
    scene.error(server, client, "port", scene.udp(client, server, 4000, 4001, b"hello", 3), 3)
    packets = written(scene, tmp_path)
    for packet in packets:
        rebuilt = packet.copy()
        for layer in list(rebuilt.iterpayloads())[1:3]:
            for field in {"chksum", "cksum", "len", "plen"} & set(layer.fields) if ARP not in packet else ():
                delattr(layer, field)
        assert bytes(rebuilt) == packet.original
    assert (packets[1][ICMPv6ND_NA].tgt if v6 else packets[1][ARP].psrc) == server.address
    assert ICMPv6EchoReply in packets[3] if v6 else packets[3][ICMP].type == 0
    assert packets[-1][IPv6 if v6 else IP].src == server.address
    assert packets[-1][UDPerror].dport == 4001
    assert v6 or packets[-1][IPerror].id == packets[-2][IP].id


def test_tcp_numbers_count_every_byte(tmp_path):
    scene = Scene(2)
    client, server = scene.hosts(2)
    scene.tcp(client, server, 7, 0).open().exchange(bytes(3000), bytes(9000)).wait(5).ask(b"bye").close()
    following, sent = {}, defaultdict(int)
    for packet in written(scene, tmp_path):
        ip, tcp = packet[IP], packet[TCP]
        size = ip.len - 20 - 4 * tcp.dataofs
        assert packet.wirelen >= ip.len + 14
        assert tcp.seq == following.get(ip.src, tcp.seq)
        assert tcp.ack == following.get(ip.dst, 0)
        following[ip.src] = (tcp.seq + size + (tcp.flags.S or tcp.flags.F)) % 2**32
        sent[ip.src] += size
    assert sent == {client.address: 3003, server.address: 9000}


def test_an_unanswered_syn_is_sent_again_with_backoff(tmp_path):
    scene = Scene(3)
    scene.tcp(*scene.hosts(2), 80, 0).unanswered(4)
    packets = written(scene, tmp_path)
    assert [packet.time - packets[0].time for packet in packets] == [0, 1, 3, 7]
    assert len({packet[TCP].seq for packet in packets}) == 1
    assert len({packet[IP].id for packet in packets}) == 4


def test_fragments_reassemble(tmp_path):
    scene = Scene(4)
    scene.fragments(*scene.hosts(2), 4000, 4001, bytes(4000), 0)
    parts = [Ether(bytes(packet).ljust(packet.wirelen, b"\0")) for packet in written(scene, tmp_path)]
    (whole,) = defragment(parts)
    assert len(parts) == 3
    assert bytes(whole[UDP].payload) == bytes(4000)


def test_the_demo_holds_its_attacks_and_shares_no_host_with_training(corpus, tmp_path):
    demo.demo_scene().write(tmp_path / "demo.pcap")
    packets = endpoints(tmp_path / "demo.pcap")
    sources = {src for _, src, _ in packets}
    assert {bytes([192, 0, 2, number]) for number in (demo.SCANNER, demo.GUESSER, demo.SPOOFER)} <= sources
    assert sum(src[0] == 198 for src in sources) > 5000
    for row in manifest(corpus / "attack"):
        named = {
            ipaddress.ip_network(name)[0].packed
            for name in f"{row['attackers']} {row['victims']}".split()
            if name != "*"
        }
        assert not named & sources
