import json
import os

import pytest
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import TCP, UDP

from rimewatch.config import Config
from rimewatch.detect.indicators import files
from rimewatch.errors import InputError
from rimewatch.sensor import Options, assemble
from tests.support.agent import rimewatch
from tests.support.captures import START, frames, write_pcap
from tests.support.lan import LAPTOP, ROUTER, answer, connection, host, packet, present, question, stamped, watch
from tests.support.netns import wait_until

BAD, GOOD = ROUTER.forwarding("203.0.113.9"), ROUTER.forwarding("198.51.100.9")
RESOLVER = host(53)


def told(tmp_path, text, traffic):
    """The worst severity for each source of an `indicator` incident."""
    (path := tmp_path / "bad.txt").write_text(text, newline="")
    alerts = watch(present(0, ROUTER, LAPTOP, RESOLVER) + traffic, Config(indicators=[str(path)])).alerts
    alerts.sort(key=lambda each: -each["alert"]["severity"])
    return {each["src_ip"]: each["alert"]["severity"] for each in alerts if each["rimewatch"]["family"] == "indicator"}


def resolved(time, name, address="198.51.100.80", client=LAPTOP, server=ROUTER):
    return question(time, client, server, name) + answer(time + 0.1, server, client, name, address)


@pytest.mark.parametrize(
    "text",
    [
        "# Feed\n#\n203.0.113.9\r\n",
        "\ufeff203.0.113.9",
        "; Drop list\n203.0.112.0/22 ; SBL1\n",
        '{"cidr":"203.0.113.0/24","sblid":"SBL1"}\n{"type":"metadata","terms":"https://good.example/terms/"}\n',
        '[\n {\n  "ip_address": "203.0.113.9",\n  "hostname": "good.example",\n  "as_name": "good.example"\n }\n]\n',
        'List from good.example\n"seen","dst_ip","port"\n\n"2026-01-02 03:04:05","203.0.113.9","443"\n',
        '"2026-01-02 03:04:05", "7", "203.0.113.9:443", "ip:port", "https://good.example"\n',
        '["198.51.100.7", "198.51.100.8","203.0.113.9"]',
        "hxxp[://]203.0.113[.]9/bin.sh\n",
        "02.01.2026;203.0.113.9;198.51.100.9\n",
        "http://203.0.113.9:8080/bin.sh\nhttps://good.example/someones/malware.exe\n",
        "0.0.0.0/8\n10.0.0.0/8\n224.0.0.0/3\n203.0.113.5-203.0.113.20\n",
    ],
)
def test_addresses_are_read_as_published_and_nothing_beside_them(tmp_path, text):
    other = host(51)
    innocent = (
        connection(5, other, GOOD, 443) + connection(6, other, LAPTOP, 80) + resolved(7, "good.example", client=other)
    )
    assert told(tmp_path, text, connection(10, LAPTOP, BAD, 443) + innocent) == {LAPTOP.ip: 2}


@pytest.mark.parametrize(
    "text",
    [
        "Evil.Example.\n",
        "127.0.0.1 localhost\n::1 localhost\n0.0.0.0 0.0.0.0\n0.0.0.0\ta.example evil.example # good.example\n",
        "! Title\n||evil.example^\n||good.example^$third-party\n",
        "*.evil.example  # since May\n",
        "https://evil.example/\n",
        "a.example\nevil[.]example\n",
        '["evil.example","a.example"]\n',
    ],
)
def test_a_domain_covers_the_names_under_it_and_no_others(tmp_path, text):
    others = ("good.example", "notevil.example", "evil.example.org", "localhost")
    innocent = [frame for at, name in enumerate(others) for frame in resolved(5 + at, name, client=host(51))]
    assert told(tmp_path, text, resolved(10, "cdn.EVIL.example") + innocent) == {LAPTOP.ip: 2}


def test_ipv6_networks_match(tmp_path):
    ours = LAPTOP.at("fd00::50")
    assert told(tmp_path, "2001:db8:bad::/48\n", connection(5, ours, ROUTER.forwarding("2001:db8:bae::1"), 443)) == {}
    listed = connection(5, ours, ROUTER.forwarding("2001:db8:bad:7::1"), 443)
    assert told(tmp_path, "2001:db8:bad::/48\n", listed) == {ours.ip: 2}


def segment(time, sender, receiver, flags, ports=(40000, 22)):
    return packet(time, sender, receiver, TCP(sport=ports[0], dport=ports[1], flags=flags))


def datagram(time, sender, receiver, *ports):
    return packet(time, sender, receiver, UDP(sport=ports[0], dport=ports[1]) / b"hello")


def failed(time, name, **fields):
    body = UDP(sport=53, dport=40000 + time) / DNS(id=time, qr=1, qd=DNSQR(qname=name), **fields)
    return question(time, LAPTOP, ROUTER, name) + packet(time + 0.1, ROUTER, LAPTOP, body)


def asking_for(name):
    request = TCP(sport=40000, dport=80, flags="PA") / f"GET / HTTP/1.1\r\nHost: {name}\r\n\r\n".encode()
    return packet(5, LAPTOP, GOOD, request)


OUTCOMES = {
    "a call that nobody answers": (segment(5, LAPTOP, BAD, "S"), {LAPTOP.ip: 3}),
    "a call that is refused": (
        segment(5, LAPTOP, BAD, "S") + segment(5.1, BAD, LAPTOP, "RA", (22, 40000)),
        {LAPTOP.ip: 3},
    ),
    "a knock from outside": (segment(5, BAD, LAPTOP, "S") + datagram(6, BAD, LAPTOP, 40000, 5060), {}),
    "a forged knock on an open port": (segment(5, BAD, LAPTOP, "S") + segment(5.1, LAPTOP, BAD, "SA", (22, 40000)), {}),
    "a forged answer": (segment(5, BAD, LAPTOP, "SA", (443, 40000)) + segment(6, BAD, LAPTOP, "PA", (443, 40000)), {}),
    "a visitor who is served": (connection(5, BAD, LAPTOP, 22), {BAD.ip: 2}),
    "an answered datagram": (
        datagram(5, LAPTOP, BAD, 40000, 9000) + datagram(5.1, BAD, LAPTOP, 9000, 40000),
        {LAPTOP.ip: 2},
    ),
    "a time server": (datagram(5, LAPTOP, BAD, 40000, 123) + datagram(5.1, BAD, LAPTOP, 123, 40000), {LAPTOP.ip: 3}),
    "a look-up sent nowhere": (resolved(5, "evil.example", "0.0.0.0"), {LAPTOP.ip: 4}),
    "a look-up sent to the filter": (resolved(5, "evil.example", RESOLVER.ip), {LAPTOP.ip: 4}),
    "a look-up that is refused": (failed(5, "evil.example", rcode=3), {LAPTOP.ip: 4}),
    "a text record": (
        failed(5, "evil.example", an=[DNSRR(rrname="evil.example", type="TXT", rdata="go")]),
        {LAPTOP.ip: 2},
    ),
    "a name in a request": (asking_for("www.evil.example:80"), {LAPTOP.ip: 2}),
    "a look-up through a resolver": (
        question(5, LAPTOP, RESOLVER, "evil.example")
        + resolved(5.1, "evil.example", client=RESOLVER, server=GOOD)
        + answer(5.3, RESOLVER, LAPTOP, "evil.example", "198.51.100.80"),
        {LAPTOP.ip: 2},
    ),
}


@pytest.mark.parametrize("case", OUTCOMES)
def test_only_an_answered_contact_pages_and_the_client_is_named(tmp_path, case):
    traffic, wanted = OUTCOMES[case]
    assert told(tmp_path, "203.0.113.9\nevil.example\n", traffic) == wanted


def test_a_changed_list_is_taken_up_and_a_broken_one_leaves_the_old_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "POLL_S", 0.02)
    path, alerts = tmp_path / "bad.txt", []
    engine = assemble(Config(indicators=str(path)), Options(), alerts.append, live=True)

    def contact(time, client):
        engine.feed(frames(stamped(connection(time, client, BAD, 443))))
        engine.advance((START + time + 1) * 10**6)
        return client.ip in {each["src_ip"] for each in alerts}

    def publish(text):
        (draft := tmp_path / "draft").write_text(text)
        os.replace(draft, path)

    assert "bad.txt" in engine.troubles()["indicators", "lists"] and not contact(1, LAPTOP)
    publish("203.0.113.9\n")
    wait_until(lambda: engine.site.indicators.lists and ("indicators", "lists") not in engine.troubles(), "the list")
    assert contact(3, LAPTOP)
    publish("<html>Too many requests</html>\n")
    assert "stays in use" in wait_until(lambda: engine.troubles().get(("indicators", "lists")), "the trouble")
    assert contact(5, host(51))
    engine.close()


@pytest.mark.parametrize(("data", "cause"), [(b"\x1f\x8b\x08\0", "not plain text"), (b"# none\n", "holds no address")])
def test_what_is_no_list_is_refused_by_name(tmp_path, data, cause):
    (path := tmp_path / "bad.txt").write_bytes(data)
    with pytest.raises(InputError, match=f"bad.txt: {cause}"):
        assemble(Config(), Options(indicators=[path]))


def test_replay_takes_lists_from_its_command_line_and_beside_its_configuration(tmp_path):
    traffic = connection(5, LAPTOP, BAD, 443) + resolved(6, "evil.example", client=host(51))
    capture = write_pcap(tmp_path / "a.pcap", stamped(traffic))
    (tmp_path / "addresses").write_text("203.0.113.0/24\n")
    (tmp_path / "domains").write_text("evil.example\n")
    (config := tmp_path / "rimewatch.yaml").write_text("indicators: domains\n")
    done = rimewatch("replay", capture, "--json", "--config", config, "--indicators", tmp_path / "addresses")
    assert {each["rimewatch"]["reasons"][0]["text"] for each in map(json.loads, done.stdout.splitlines())} == {
        "10.1.0.50 called 203.0.113.9, which addresses lists as 203.0.113.0/24, and was answered",
        "10.1.0.51 looked up evil.example, which domains lists, and was given an answer",
    }
