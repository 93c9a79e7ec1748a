# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type"
"""The rhythm of a host's TCP contacts with outside addresses that have no good name.

Nearly every device calls home on a timer, so a contact is followed only if nothing vouches for its peer. A beat is
data from the host after a pause, on one long connection or on a new one.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.names.lookups import Lookups
from cython.cimports.rimewatch.meter.app.names.resolved_addresses import Named
from cython.cimports.rimewatch.meter.app.web.greeting import BARE_REPORT, BARE_TLS, NAMES_SERVER, OTHER, greeting_of
from cython.cimports.rimewatch.meter.core.cache import Cache, mix
from cython.cimports.rimewatch.meter.core.inside import Inside
from cython.cimports.rimewatch.meter.core.protocol import SECOND, TCP
from cython.cimports.rimewatch.meter.core.shares import tier_of_new
from cython.cimports.rimewatch.meter.core.span import Span, part, starts, u8
from cython.cimports.rimewatch.meter.core.table import PROBATION, Key, Table
from cython.cimports.rimewatch.meter.core.window import add, total
from cython.cimports.rimewatch.meter.flow.beacons import FOLLOWED, IGNORED, UNSEEN, Contact, Party
from cython.cimports.rimewatch.meter.flow.connection import Connection
from cython.cimports.rimewatch.meter.flow.entries import DAY, HOUR
from cython.cimports.rimewatch.meter.flow.progress import REQUEST
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.ports import INDUSTRIAL

PAUSE = cython.declare(int64_t, 7 * SECOND // 10)  # longer than a round trip
HANDSHAKE = cython.declare(int64_t, 3 * SECOND)  # what a new connection sends in this time is one beat
JITTER = cython.declare(
    cython.double, 1.8
)  # a gap within this factor of the period is in step, as 40% of chance ones are
MISS_COST = cython.declare(cython.int, 2)  # in beats, so that chance cannot build up a run
SMALL = cython.declare(uint32_t, 16384)  # bytes of a beat; more is an upload
IAC = cython.declare(cython.int, 0xFF)

# The registered ports of services whose clients are often given an address, and poll it or keep it alive.
SERVICES = cython.declare(cython.uchar[65536])
for _port in (
    *(INDUSTRIAL.keys() - {2222}),  # which over TCP is a favourite of shells
    *(1883, 8883, 5671, 5672, 5683, 5684, 4222, 61613, 61616),  # brokers
    *(5222, 5223, 5228, 5060, 5061, 3478, 5349, 554, 1935, 2101),  # push, calls and streams
    *(53, 853, 1194, 1723, 3389, 5900, 5938, 6568, 8291, 8333, 22000, 22067),  # names, VPNs, desktops and peers
    *(514, 601, 6514, 1514, 2003, 5044, 8086, 9100, 9200, 9997, 10050, 10051),  # logs and monitoring
    *(139, 445, 389, 636, 465, 587, 993, 995, 1433, 1521, 3306, 5432, 6379, 27017),  # files, mail and databases
):
    SERVICES[_port] = True


@cython.cfunc
@cython.exceptval(check=False)
def oddness(port: cython.int, greeting: cython.int, data: Span) -> cython.int:
    """-1 for what is usual, 0 for the web on its ports, 1 for any other, and 2 for a false service."""
    if port in (21, 22, 23, 25, 110, 143):
        speaks_it: cython.bint = u8(data, 0) == IAC or u8(data, 0) in (10, 13) or 32 <= u8(data, 0) < 127
        return -1 if (starts(data, b"ssh-") if port == 22 else speaks_it) else 2
    if SERVICES[port]:
        return -1
    if port in (80, 443) and greeting == OTHER:
        return -1  # messengers and devices speak their own protocols there, to pass firewalls
    return greeting == OTHER or port not in (80, 443, 8000, 8080, 8443)


@cython.cfunc
@cython.exceptval(check=False)
def beat(contact: cython.pointer[Contact], now: int64_t, calls: cython.bint) -> cython.void:
    gap: int64_t = now - contact.beat_at
    if not contact.beat_at or gap > max(HOUR, 8 * contact.period):
        contact.beats = contact.calls = 0
        contact.period = gap if contact.beat_at else 0
    elif contact.period / JITTER <= gap <= contact.period * JITTER and contact.burst_bytes <= SMALL:
        contact.beats += 1
        contact.calls += calls
        contact.misses = 0
        contact.period += (gap - contact.period) // min(contact.beats + 1, 8)
    else:
        contact.beats = max(0, contact.beats - MISS_COST)
        contact.calls = max(0, contact.calls - MISS_COST)
        contact.misses += 1
        if not contact.beats or contact.misses >= 3:
            contact.period, contact.misses = gap, 0
    contact.beat_at, contact.burst_bytes = now, 0


class Contacts:
    def __init__(self, named: Named, lookups: Lookups, inside: Inside) -> None:
        self.inside = inside
        self.named, self.lookups, self.known, self.made = named, lookups, Cache(11), Cache(8)
        self.contacts = Table(cython.sizeof(Contact), 2**19)
        self.parties = Table(cython.sizeof(Party), 2**19)

    def take(self, connection: cython.pointer[Connection], packet: cython.pointer[Packet], batch: Span) -> cython.void:
        """Data from the client of a connection that is not ignored."""
        now: int64_t = packet.time
        calls: cython.bint = connection.identity.contact == UNSEEN
        contact: cython.pointer[Contact]
        if calls:
            contact = self.meet(connection, packet, part(batch, packet.offset, packet.captured))
        elif packet.length == 1:  # TCP's own keep-alive
            return
        else:
            contact = cython.cast(cython.pointer[Contact], self.contacts.find(cython.address(connection.links.key)))
        connection.identity.contact = FOLLOWED if contact else IGNORED
        if not contact:
            return
        paused: cython.bint = now - contact.sent_at >= max(PAUSE, contact.period // 4 if contact.beats > 1 else 0)
        if paused and (calls or now - contact.called_at >= HANDSHAKE):
            beat(contact, now, calls)
            if contact.beats > 1:
                self.contacts.establish(cython.address(contact.slot))
        if calls:
            contact.called_at = now
        contact.sent_at = now
        contact.burst_bytes = min(contact.burst_bytes + packet.length, 2 * SMALL)

    def meet(
        self, connection: cython.pointer[Connection], packet: cython.pointer[Packet], data: Span
    ) -> cython.pointer[Contact]:
        """The contact that a connection belongs to, going by its first data, or NULL if it is not to be followed."""
        key: cython.pointer[Key] = cython.address(connection.links.key)
        now: int64_t = packet.time
        dynamic: cython.bint = self.lookups.visit(key, now)
        # Nobody knows what name a connection was opened by if it is older than the sensor, or if answers are not seen.
        if key.proto != TCP or connection.progress.opening != REQUEST or not connection.progress.two_way:
            return cython.NULL
        if not self.inside.leaves(key.a_hi, key.a_lo, key.b_hi, key.b_lo, packet.ttl):
            return cython.NULL
        greeting: cython.int = greeting_of(data)
        odd: cython.int = oddness(key.ports, greeting, data)
        if greeting == NAMES_SERVER or odd < 0:
            return cython.NULL
        named: cython.bint = self.was_named(key, now)
        if named and not (odd and (dynamic or greeting == BARE_TLS)):
            return cython.NULL
        contact = cython.cast(cython.pointer[Contact], self.contacts.find(key))
        if not contact:
            contact = cython.cast(cython.pointer[Contact], self.contacts.insert(key, tier_of_new(self.made, key, now)))
            self.count_party(key[0], False, now, odd == 1)
            self.count_party(key[0], True, now, True)
        contact.nameless, contact.odd_port, contact.reports = not named, odd, greeting == BARE_REPORT
        return contact

    def was_named(self, key: cython.pointer[Key], now: int64_t) -> cython.bint:
        """A device may look its server up once, when it starts, so a name holds for as long as it is in use."""
        peer: uint64_t = mix(mix(1, key.b_hi), key.b_lo)
        if not (self.named.has(key.b_hi, key.b_lo, now) or self.known.holds(peer, now - DAY)):
            return False
        self.known.put(peer, 0, now)
        return True

    def count_party(self, key: Key, peer: cython.bint, now: int64_t, joins: cython.bint) -> cython.double:
        """The contacts of a contact's host on odd ports, or those of its peer. With `joins`, it is one more."""
        if peer:
            key.a_hi = key.a_lo = 0
        else:
            key.b_hi = key.b_lo = key.ports = 0
        party = cython.cast(cython.pointer[Party], self.parties.find(cython.address(key)))
        if not party:
            if not joins:
                return 0
            party = cython.cast(cython.pointer[Party], self.parties.insert(cython.address(key), PROBATION))
        if joins:
            add(cython.address(party.contacts_1d), DAY, now, 1)
        if party.contacts_1d.current + party.contacts_1d.previous > 1:
            self.parties.establish(cython.address(party.slot))
        # A peer's devices come once and stay, so they do not fade.
        return (
            party.contacts_1d.current + party.contacts_1d.previous
            if peer
            else total(cython.address(party.contacts_1d), DAY, now)
        )
