# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type"
"""The rhythm of each host's contacts with the outside, for the model's features and for the baseline.

Nearly every device calls home on a timer. So the features count beats only where nothing vouches for a TCP peer, packet
by packet. The baseline knows which contacts are habits, and is told of all that last, going by their snapshots.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.names.lookups import Lookups
from cython.cimports.rimewatch.meter.app.names.resolved_addresses import Named
from cython.cimports.rimewatch.meter.app.web.greeting import BARE_REPORT, BARE_TLS, NAMES_SERVER, OTHER, greeting_of
from cython.cimports.rimewatch.meter.core.addresses import is_group
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, afford, mix
from cython.cimports.rimewatch.meter.core.inside import Inside
from cython.cimports.rimewatch.meter.core.protocol import ICMP, ICMP6, SECOND, TCP, UDP
from cython.cimports.rimewatch.meter.core.span import Span, part, starts, u8
from cython.cimports.rimewatch.meter.core.table import PROBATION, Key, Table
from cython.cimports.rimewatch.meter.core.table_shares import tier_of_new
from cython.cimports.rimewatch.meter.core.window import add, total
from cython.cimports.rimewatch.meter.flow.beacons import FOLLOWED, IGNORED, UNSEEN, Contact, Party, Series
from cython.cimports.rimewatch.meter.flow.connection import Connection
from cython.cimports.rimewatch.meter.flow.entries import DAY, HOUR
from cython.cimports.rimewatch.meter.flow.progress import REQUEST
from cython.cimports.rimewatch.meter.layout import Packet, Sample

from rimewatch.meter.layout import AppEvent
from rimewatch.ports import INDUSTRIAL

PAUSE = cython.declare(int64_t, 7 * SECOND // 10)  # longer than a round trip
HANDSHAKE = cython.declare(int64_t, 3 * SECOND)  # what a new connection sends in this time is one beat
JITTER = cython.declare(cython.double, 1.8)  # a gap within this factor of the period is in step, as 40% are by chance
MISS_COST = cython.declare(cython.int, 2)  # in beats, so that chance cannot build up a run
SMALL = cython.declare(uint32_t, 16384)  # bytes of a beat; more is an upload
IAC = cython.declare(cython.int, 0xFF)

SHORTEST_GAP_S = cython.declare(uint32_t, 15)  # longer than the time between snapshots of a flow that goes on
BREAK = cython.declare(cython.float, 6)  # a gap of this many times the usual one starts a series afresh
LASTING_S = cython.declare(uint32_t, 170)
PERSISTENT_S = cython.declare(uint32_t, 840)  # longer than a look at a camera, or an update
PER_SECOND = cython.declare(int64_t, 500)  # beats told
BUSY_PACKETS = cython.declare(uint32_t, 1000)  # in one record of two minutes: a call, a stream or a download
BUSY_BYTES = cython.declare(uint64_t, 500_000)
PAGE_BYTES = cython.declare(uint64_t, 30_000)
PAGE_SERVERS = cython.declare(uint64_t, 4)  # turning to this many new ones ...
PAGE_TIME = cython.declare(int64_t, 3 * SECOND)  # ... within this time is the loading of a page

# The registered ports of services whose clients are often given an address, and poll it or keep it alive.
SERVICES = cython.declare(cython.uchar[65536])
for _port in (
    *(INDUSTRIAL.keys() - {2222}),  # which over TCP is a favourite of shells
    *(1883, 8883, 5671, 5672, 5683, 5684, 4222, 61613, 61616),  # brokers
    *(5222, 5223, 5228, 5060, 5061, 3478, 5349, 554, 1935, 2101),  # push, calls and streams
    *(53, 853, 1194, 1723, 3389, 5900, 5938, 6568, 8291, 8333, 22000, 22067),  # names, VPNs, desktops and peers
    *(514, 601, 6514, 1514, 2003, 5044, 8086, 9100, 9200, 9997, 10050, 10051),  # logs and monitoring
    *(5140, 8089, 8125, 8200, 12201, 24224, 25826),  # more of them
    *(139, 445, 389, 636, 465, 587, 993, 995, 1433, 1521, 3306, 5432, 6379, 27017),  # files, mail and databases
):
    SERVICES[_port] = True


class Beat(AppEvent):
    """A contact has lasted for minutes. It is told again as it goes on, less and less often."""

    talked: bool
    opened: bool  # the sensor saw it begin, and so the look-up before that
    browsed: bool  # it began as a page was loaded, or has fetched as much as a page
    flows: int  # begun since it was last told of
    connections: int  # the occasions on which it has connected anew ...
    connecting_s: int  # ... and over how long
    regular: bool  # and persistent
    reconnects: bool  # the rhythm is one of new connections, and not of heartbeats on one
    period_s: float
    lasted_s: int

    src, dst = AppEvent.src_ip, AppEvent.dest_ip


@cython.cfunc
@cython.exceptval(check=False)
def extend(series: cython.pointer[Series], now: uint32_t) -> cython.bint:
    gap: cython.float = now - series.last
    if series.last and gap < SHORTEST_GAP_S:
        return False
    if not series.last or (series.gaps and gap * series.gaps > BREAK * series.total):
        series.began, series.gaps, series.total, series.squares = now, 0, 0, 0
    else:
        kept: cython.float = 1 if series.gaps < 32 else 31.0 / 32  # so that a ragged start is forgotten
        series.gaps, series.total = series.gaps * kept + 1, series.total * kept + gap
        series.squares = series.squares * kept + gap * gap
    series.last = now
    return True


@cython.cfunc
@cython.exceptval(check=False)
def lasted(series: Series) -> uint32_t:
    return series.last - series.began if series.gaps >= 2 else 0


@cython.cfunc
@cython.exceptval(check=False)
def is_regular(series: Series) -> cython.bint:
    """Gaps drawn by chance deviate by as much as their mean, and a timer's by 0.58 of it even with full jitter.

    The fewer the gaps, the closer they must be.
    """
    if series.gaps < 3 or lasted(series) < PERSISTENT_S:
        return False
    most: cython.float = 0.65 if series.gaps >= 12 else 0.45 if series.gaps >= 6 else 0.3 if series.gaps >= 4 else 0.15
    return series.squares * series.gaps <= (1 + most * most) * series.total * series.total


@cython.cfunc
@cython.exceptval(check=False)
def is_ntp(row: cython.pointer[Sample]) -> cython.bint:
    """Its 48 bytes, with or without a key's digest, or the longer extension fields of NTS."""
    size: uint64_t = row.src_bytes // max(row.src_packets, 1)
    return row.proto == UDP and row.dst_port == 123 and (size in (0, 48, 68, 72) or (size >= 188 and size % 4 == 0))


@cython.cfunc
@cython.exceptval(check=False)
def is_public_resolver(hi: uint64_t, lo: uint64_t) -> cython.bint:
    """Google's, Cloudflare's, Quad9's, OpenDNS's, AdGuard's or Alibaba's. Encrypted DNS goes to these by address."""
    top: uint32_t = hi >> 32
    third: uint32_t = hi >> 16 & 0xFFFF
    if hi:
        return (top == 0x20014860 and third == 0x4860) or top == 0x262000FE or (top == 0x26064700 and third == 0x4700)
    network: uint32_t = lo >> 8 & 0xFFFFFF
    return network in (0x080808, 0x080804, 0x010101, 0x010000, 0x090909, 0x957070, 0xD043DE, 0x5E8C0E, 0xDF0505)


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
    def __init__(self, named: Named, lookups: Lookups, inside: Inside, events: list) -> None:
        self.inside, self.events, self.pages = inside, events, Cache(12)
        self.named, self.lookups, self.known, self.made = named, lookups, Cache(11), Cache(10)
        self.contacts = Table(cython.sizeof(Contact), 3 * 2**19)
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
        if not contact.unvouched:
            contact.unvouched = True
            self.count_party(key[0], False, now, odd == 1)
            self.count_party(key[0], True, now, True)
        contact.nameless, contact.odd_port, contact.reports = not named, odd, greeting == BARE_REPORT
        return contact

    def look(self, snapshot: cython.pointer[Sample]) -> cython.void:
        """Count a snapshot into its contact's two series, and tell of the contact if that is due."""
        row: Sample = snapshot[0]
        is_ping: cython.bint = row.proto in (ICMP, ICMP6) and row.icmp_type in (8, 128)
        if not (is_ping or row.proto in (TCP, UDP)) or is_group(row.dst_hi, row.dst_lo, row.dst_mac):
            return
        if self.inside.is_listed(row.dst_hi, row.dst_lo):
            if row.opening == REQUEST or not row.talked or self.inside.is_listed(row.src_hi, row.src_lo):
                return
            # It is older than the sensor, and the far end spoke first.
            row.src_hi, row.src_lo, row.dst_hi, row.dst_lo = row.dst_hi, row.dst_lo, row.src_hi, row.src_lo
            row.src_mac, row.dst_mac, row.src_port, row.dst_port = row.dst_mac, row.src_mac, row.dst_port, row.src_port
            row.src_bytes, row.dst_bytes = row.dst_bytes, row.src_bytes
            row.src_packets, row.dst_packets = row.dst_packets, row.src_packets
        if is_ntp(cython.address(row)):
            return
        if is_ping:
            row.src_port, row.dst_port = row.icmp_type, 0
        contact: cython.pointer[Contact] = self.contact_of(cython.address(row))
        now: uint32_t = row.time // SECOND
        record: uint32_t = mix(mix(row.flow, row.start), row.src_packets) >> 32
        if record == contact.record:
            return
        begins: cython.bint = row.first and row.opening == REQUEST
        contact.record, contact.opened = record, contact.opened or begins
        contact.flows += begins and contact.flows < 0xFFFF
        contact.browsed |= row.dst_bytes > PAGE_BYTES
        fresh: cython.bint = extend(cython.address(contact.sendings), now)
        fresh |= begins and not is_ping and extend(cython.address(contact.connections), now)
        if row.src_packets + row.dst_packets > BUSY_PACKETS or row.src_bytes + row.dst_bytes > BUSY_BYTES:
            contact.sendings.began = contact.sendings.last  # connections on a timer are a rhythm whatever they carry
        if fresh and max(lasted(contact.connections), lasted(contact.sendings)) >= LASTING_S:
            self.contacts.establish(cython.address(contact.slot))
            self.tell(contact, cython.address(row))
        elif (
            fresh and contact.sendings.gaps and contact.slot.tier <= PROBATION
        ):  # it has come back, so it is no crowd's
            self.contacts.dequeue(cython.address(contact.slot))
            self.contacts.enqueue(cython.address(contact.slot), PROBATION)

    def contact_of(self, row: cython.pointer[Sample]) -> cython.pointer[Contact]:
        """A server that DNS has named is followed from address to address."""
        key: Key = Key(row.src_hi, row.src_lo, row.dst_hi, row.dst_lo, row.dst_port, row.proto, row.segment)
        name: uint64_t = self.named.name_of(row.dst_hi, row.dst_lo, row.time)
        contact = cython.cast(cython.pointer[Contact], self.contacts.find(cython.address(key)))
        if name and not (contact and contact.sendings.last):
            key.b_hi, key.b_lo = 0, name
            contact = cython.cast(cython.pointer[Contact], self.contacts.find(cython.address(key)))
        if contact:
            return contact
        share: Key = key
        share.a_hi += 1  # apart from that of its unvouched contacts, which browsing must not use up
        tier: cython.int = tier_of_new(self.made, cython.address(share), row.time)
        contact = cython.cast(cython.pointer[Contact], self.contacts.insert(cython.address(key), tier))
        if row.opening == REQUEST and row.dst_port in (80, 443):
            self.note_page(contact, mix(mix(1, row.src_hi), row.src_lo), row.time)
        return contact

    def note_page(self, contact: cython.pointer[Contact], host: uint64_t, now: int64_t) -> cython.void:
        """Count a host's new web contacts. Once they make a page, the first few are marked too."""
        count: uint64_t = self.pages.slot(host).value + 1 if self.pages.holds(host, now - PAGE_TIME) else 1
        self.pages.put(host, count, self.pages.slot(host).time if count > 1 else now)
        place: uint64_t
        contact.browsed = count >= PAGE_SERVERS
        if count < PAGE_SERVERS:
            self.pages.put(mix(host, count), cython.cast(uint64_t, contact), contact.slot.serial)
        for place in range(1, PAGE_SERVERS if count == PAGE_SERVERS else 0):
            noted: cython.pointer[CacheEntry] = self.pages.slot(mix(host, place))
            earlier = cython.cast(cython.pointer[Contact], noted.value)
            if noted.key == mix(host, place) and earlier.slot.serial == cython.cast(uint64_t, noted.time):
                earlier.browsed = True

    def tell(self, contact: cython.pointer[Contact], row: cython.pointer[Sample]) -> cython.int:
        """A regular contact is told each minute of its first hour, so that its incident can count its flows."""
        reconnects: cython.bint = is_regular(contact.connections)
        series: Series = contact.connections if reconnects or not lasted(contact.sendings) else contact.sendings
        regular: cython.bint = is_regular(series)
        wait: uint32_t = 60 if regular and lasted(series) < 3600 else min(max(lasted(series) // 4, 60), 600)
        if series.last - contact.told_s < wait and regular <= contact.was_regular:
            return 0
        if not afford(cython.address(self.budget), row.time, PER_SECOND):
            self.shed += 1
            return 0
        ends = row.src_hi, row.src_lo, row.dst_hi, row.dst_lo, row.src_mac, row.dst_mac
        flow = row.time, row.stamp, row.segment, *ends, row.proto, row.src_port, row.dst_port
        signs = bool(row.talked), bool(contact.opened), bool(contact.browsed), contact.flows
        connecting = round(contact.connections.gaps) + 1, lasted(contact.connections)
        self.events.append(
            Beat(*flow, *signs, *connecting, regular, reconnects, series.total / series.gaps, lasted(series))
        )
        contact.told_s, contact.was_regular = series.last, contact.was_regular or regular
        contact.flows = 0 if regular else contact.flows
        return 0

    def was_named(self, key: cython.pointer[Key], now: int64_t) -> cython.bint:
        """A device may look its server up once, when it starts, so a name holds for as long as it is in use."""
        peer: uint64_t = mix(mix(1, key.b_hi), key.b_lo)
        if is_public_resolver(key.b_hi, key.b_lo):
            return True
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
