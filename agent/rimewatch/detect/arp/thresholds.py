"""How long and how fast a claim must be repeated before it counts as spoofing.

A round is one burst of the same claim. The weaker the other evidence, the more rounds it takes.
"""

from typing import NamedTuple

from rimewatch.meter.layout import SECOND


class Bound(NamedTuple):
    rounds: int
    mean_gap_s: float = float("inf")  # between rounds, at most


# Replies to one host that did not ask.
REPEATED = Bound(2)  # whatever else is known, one frame may just have been damaged
UNEXPLAINED = Bound(3)  # a question may be lost once or twice, and its answer then looks unasked
POSING = Bound(4, 11)  # by a host that has another address; of the common tools ettercap is slowest, at 10 s
STRANGER = Bound(8, 3.5)  # nothing else is known, so only the pace of arpspoof and bettercap (2 s and 1 s) tells
PUSH_FAILOVER = Bound(12, 5)  # a standby may tell each client a few times; Wi-Fi keep-alives are slower

# Requests and broadcasts, which are how addresses are normally used.
CROSSED_REQUESTS = Bound(3)  # a proxy may ask each side in the other's name, and once more if that is lost
CONTESTED_SHOUTS = Bound(4)  # the owner is still there, but two hosts overlap briefly in a handover
SHOUTS = Bound(12)  # some clusters announce a failover by broadcast replies, up to ten times
POLLS = Bound(5)  # a kernel gives up on a neighbour after three
CONTESTED = Bound(6)  # keepalived announces five times, while the old master may still be letting go
FAILOVER = Bound(15, 3.5)  # longer than a failover's burst, and faster than a periodic refresh

HANDOVER = SECOND  # the old owner's last packets may cross the new one's first
LETTING_GO = 10 * SECOND  # a cluster's old leader may announce until its lease has run out
RESTORE_ROUNDS = 5  # a tool that exits puts the true binding back up to this many times
PROXY_ADDRESSES = 3  # a host that answers for this many is a proxy, and rightly speaks for both sides
