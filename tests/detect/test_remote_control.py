import socket
import subprocess

import pytest

from rimewatch_trainer.simulator import Scene
from tests.support.control import CONTROL, HONEST, IRC, converse
from tests.support.scenes import alerts, opened


@pytest.mark.parametrize("kind", CONTROL)
def test_miners_and_reverse_shells_open_one_incident_for_their_host(kind):
    scene = Scene(1)
    host, peer = scene.host(), scene.remote()
    for at in (0, 100):
        converse(scene.tcp(host, peer, 4444, at).open(), CONTROL[kind])
    events = alerts(scene)
    assert opened(events) == [("c2", host.address, peer.address)]
    assert ("mining pool" if "miner" in kind else "shell") in events[0]["rimewatch"]["reasons"][0]["text"]
    assert events[0]["alert"]["severity"] == (2 if "miner" in kind else 1)


@pytest.mark.parametrize("size", [1, 20])
def test_a_miners_call_is_put_together_from_small_segments(size):
    scene = Scene(1)
    host, peer, call = scene.host(), scene.remote(), CONTROL["bitcoin miner"][0]
    talk = scene.tcp(host, peer, 3333, 0).open()
    for start in range(0, len(call), size):
        talk.ask(call[start : start + size])
    assert opened(alerts(scene)) == [("c2", host.address, peer.address)]


@pytest.mark.parametrize("kind", HONEST)
def test_look_alikes_are_quiet(kind):
    scene = Scene(1)
    host = scene.host()
    scene.arp(host, scene.router, 0)
    converse(scene.tcp(host, scene.remote(), 4444, 1000).open(), HONEST[kind])
    assert not alerts(scene)


@pytest.mark.parametrize("port", [23, 2323, 4001])
@pytest.mark.parametrize("seen_from", [0, 5])
def test_a_shell_that_a_server_offers_is_no_reverse_shell(port, seen_from):
    scene = Scene(1)
    talk = scene.tcp(scene.host(), scene.host(), port, 0).open().until(10)
    for _ in range(3):
        talk.answer(b"root@gateway:~# ").ask(b"id\n").answer(b"uid=0(root) gid=0(root)\n")
    scene.first = seen_from
    assert not alerts(scene)


@pytest.mark.parametrize(("case", "count"), [("device", 1), ("browses", 0), ("just met", 0)])
def test_irc_is_remote_control_only_from_a_device_known_to_be_no_pc(case, count):
    scene = Scene(1)
    host, peer = scene.host(), scene.remote()
    scene.arp(host, scene.router, 0)
    for number in range(60 if case == "browses" else 0):
        scene.tcp(host, scene.remote(), 443, number).open().exchange(b"hello", b"hello").close()
    talk = converse(scene.tcp(host, peer, 6667, 100).open(), IRC)
    for at in range(200, 500 if case == "just met" else 1000, 100):
        talk.until(at).answer(b"PING :irc.example\r\n").ask(b"PONG :irc.example\r\n")
    assert opened(alerts(scene)) == [("c2", host.address, peer.address)] * count


@pytest.mark.parametrize("shell", [("bash", "--norc", "-i"), ("sh", "-i")], ids=" ".join)
@pytest.mark.parametrize("joined", [False, True], ids=["each write alone", "joined after the first"])
def test_the_greeting_of_a_real_shell_is_known_however_tcp_cuts_it(shell, joined):
    ours, its = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, its:
        subprocess.run(shell, stdin=subprocess.DEVNULL, stdout=its, stderr=its, start_new_session=True, timeout=30)
        its.close()
        writes = list(iter(lambda: ours.recv(4096), b""))
    scene = Scene(1)
    host, peer = scene.host(), scene.remote()
    talk = scene.tcp(host, peer, 4444, 0).open()
    for data in (writes[0], b"".join(writes[1:])) if joined else writes:
        talk.ask(data)
    assert opened(alerts(scene)) == [("c2", host.address, peer.address)], writes


@pytest.mark.parametrize(
    ("port", "turns", "count"),
    [
        (53, (b"", b"Microsoft Windows XP [Version 5.1.2600]\r\n"), 1),
        (4444, (b"id\n", b"uid=0(root) gid=0(root)\n"), 1),
        (1524, (b"", b"root@box:/# ", b"whoami\n", b"root\n"), 1),
        (4444, (b"id\n", b"unknown command\n"), 0),
        (2222, (b"", b"login: ", b"pi\n", b"pi@box:~$ ", b"id\n", b"uid=1000(pi)\n"), 0),
    ],
)
def test_a_shell_that_listens_with_no_login_is_blamed_on_its_host(port, turns, count):
    scene = Scene(1)
    user, host = scene.host(), scene.host()
    converse(scene.tcp(user, host, port, 0).open(), turns)
    assert opened(alerts(scene)) == [("c2", host.address, user.address)] * count


@pytest.mark.parametrize(
    ("port", "first", "count"),
    [
        (80, IRC[0], 1),
        (6667, b"NICK [USA|XP]482913\r\nUSER a 0 * :a\r\n", 1),
        (6667, IRC[0], 0),
        (80, b"PASS oauth:abc\r\n" + IRC[0], 0),
    ],
)
def test_irc_from_any_device_is_remote_control_on_a_web_port_or_under_a_bots_name(port, first, count):
    scene = Scene(1)
    host, peer = scene.host(), scene.remote()
    converse(scene.tcp(host, peer, port, 0).open(), (first, *IRC[1:]))
    assert opened(alerts(scene)) == [("c2", host.address, peer.address)] * count
