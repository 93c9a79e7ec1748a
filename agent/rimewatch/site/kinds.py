"""The kinds of device, and how much of a device the sensor sees, in plain words. Pages import this: keep it light."""

KINDS = {
    "pc": "PC",
    "phone": "Phone or tablet",
    "personal": "PC or phone",  # a person browses with it, and no more is known
    "computer": "Computer",  # of general purpose, but perhaps with nobody at it
    "server": "Server",
    "storage": "Network storage",
    "printer": "Printer",
    "camera": "Camera",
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
