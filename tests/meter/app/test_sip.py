"""SIP registrations, as telephones and guessers make them."""

import pytest

from rimewatch_trainer.simulator import Scene
from tests.support.scenes import alerts, opened


def register(scene, client, server, user, at, status, port):
    """The challenge, and the try that follows it."""
    for number, (offer, answer) in enumerate(
        (("", "401 Unauthorized"), (f'Authorization: Digest username="{user}",response="{at}"\r\n', status))
    ):
        sequence = f"CSeq: {int(at) * 2 + number} REGISTER\r\n"
        asked, answered = f"REGISTER sip:pbx SIP/2.0\r\n{sequence}{offer}\r\n", f"SIP/2.0 {answer}\r\n{sequence}\r\n"
        scene.udp_exchange(client, server, 5060, asked.encode(), answered.encode(), at + number / 2, port)


@pytest.mark.parametrize("port", [None, 5060], ids=["a port each", "one socket"])
@pytest.mark.parametrize(
    ("users", "period", "status", "families"),
    [
        (range(100, 160), 1, "403 Forbidden", ["brute_force"]),
        ([100] * 60, 1, "401 Unauthorized", ["brute_force"]),
        (range(100, 160), 1, "200 OK", []),
        ([100] * 60, 1, "401 Unauthorized\r\nWWW-Authenticate: Digest stale=true", []),
        ([100] * 30, 60, "403 Forbidden", ["malfunction"]),
    ],
    ids=["many extensions", "many passwords", "a trunk's users", "stale nonces", "an outdated password"],
)
def test_refused_registrations_are_logins(users, period, status, families, port):
    scene = Scene(5)
    client, server = scene.host(), scene.host()
    for number, user in enumerate(users):
        register(scene, client, server, user, period * number, status, port)
    assert [family for family, _, _ in opened(alerts(scene))] == families


@pytest.mark.parametrize(("wait", "families"), [(120, []), (1, ["brute_force"])], ids=["renewals", "guesses"])
def test_a_new_challenge_refuses_a_login_only_if_the_last_one_was_fresh(wait, families):
    scene = Scene(5)
    gateway, server = scene.host(), scene.host()
    for turn in range(4):
        for line in range(24):
            sequence = f"CSeq: {turn} REGISTER\r\n"
            offer = f'Authorization: Digest username="{line}", cnonce="a", nonce="{line}-{turn - 1}"\r\n'
            asked = f"REGISTER sip:pbx SIP/2.0\r\n{sequence}{offer}\r\n"
            answer = f'SIP/2.0 401 Unauthorized\r\n{sequence}WWW-Authenticate: Digest nonce="{line}-{turn}"\r\n\r\n'
            scene.udp_exchange(gateway, server, 5060, asked.encode(), answer.encode(), wait * turn + line / 50, 5060)
    assert [family for family, _, _ in opened(alerts(scene))] == families
