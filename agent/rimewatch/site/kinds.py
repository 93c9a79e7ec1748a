"""The kinds of device, how sure we are of one, and how much of a device the sensor sees,. Pages import this."""

from typing import NamedTuple

KINDS = {
    "pc": "PC",
    "phone": "Phone or tablet",
    "personal": "PC or phone",  # a person browses with it, and no more is known
    "computer": "Computer",  # of general purpose, but perhaps with nobody at it
    "server": "Server",
    "storage": "Network storage",
    "printer": "Printer",
    "camera": "Camera or recorder",
    "tv": "TV or media player",
    "speaker": "Speaker",
    "game_console": "Game console",
    "smart_home": "Smart-home device",
    "telephone": "Desk phone",
    "router": "Router",
    "switch": "Switch",
    "access_point": "Wi-Fi access point",
    "controller": "Controller",  # or other field device: a drive, a meter, remote I/O
    "hmi": "Operator panel",
}
PERSONAL = frozenset({"pc", "phone", "personal"})

BOTH_WAYS, ONE_WAY, BROADCASTS = "both_ways", "one_way", "broadcasts"
SEEN = {BOTH_WAYS: "Both directions", ONE_WAY: "One direction only", BROADCASTS: "Broadcasts only"}

# How much a sign of a kind counts. A higher rank replaces a lower one.
HINT = 1  # a maker, or a user agent, which malware copies from browsers
GENERAL = 2  # Linux, which runs on anything
SERVES = 3
PERSON = 4  # it is used as a person uses a PC or phone
SYSTEM = 5  # its operating system or its name
PRODUCT = 6
ROUTES = 7  # a router repeats what others say, so this counts for more
DECLARED = 8  # to its neighbours on the cable, and never passed on


class Guess(NamedTuple):
    rank: int = 0
    kind: str = ""
    basis: str = ""  # how we know

    def with_(self, other: "Guess") -> "Guess":
        """The better of two. That it is a PC or phone does not make us forget which."""
        best, rest = (other, self) if other.rank > self.rank else (self, other)
        is_refined = best.kind == "personal" and rest.kind in PERSONAL - {"personal"}
        return rest._replace(rank=best.rank) if is_refined else best


UNKNOWN = Guess()
BROWSES = Guess(PERSON, "personal", "it visits as many sites as a browser does")
BY_ROLE = {
    "router": Guess(ROUTES, "router", "it acts as a router"),
    "plc": Guess(SERVES, "controller", "it answers an industrial protocol"),
    "printer": Guess(SERVES, "printer", "it takes print jobs"),
    "camera": Guess(SERVES, "camera", "it serves video by RTSP"),
    "broker": Guess(GENERAL, "server", "it is an MQTT broker"),
}
