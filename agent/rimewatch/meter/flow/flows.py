# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False
"""The flow table: cuts packets into CICFlowMeter's records, and decides when each is looked at."""

import mmap

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.meter.app.dispatch import Dispatcher
from cython.cimports.rimewatch.meter.core.bits import fetch
from cython.cimports.rimewatch.meter.core.clock import ORIGIN, Clock, time_of
from cython.cimports.rimewatch.meter.core.octets import Octets
from cython.cimports.rimewatch.meter.core.protocol import ACK, ARP, FIN, ICMP, ICMP6, LINK, RST, SECOND, SYN, TCP, UDP
from cython.cimports.rimewatch.meter.core.rows import first_row
from cython.cimports.rimewatch.meter.core.span import Span
from cython.cimports.rimewatch.meter.core.table import CROWD, ESTABLISHED, PROBATION, Key, Slot, Table
from cython.cimports.rimewatch.meter.core.timers import Timer, Timers
from cython.cimports.rimewatch.meter.flow.beacons import IGNORED
from cython.cimports.rimewatch.meter.flow.check_ins import PLAIN, slows_down
from cython.cimports.rimewatch.meter.flow.cic_stats import CLOSED, Detail, add_packet, begin_record
from cython.cimports.rimewatch.meter.flow.connection import (
    BUSY,
    URGENT,
    Connection,
    aim,
    begin,
    is_superseded,
    review,
    take_error,
    track,
)
from cython.cimports.rimewatch.meter.flow.context import Context, admit, count_held, fetch_entries
from cython.cimports.rimewatch.meter.flow.covert import Covert
from cython.cimports.rimewatch.meter.flow.flows import Flow, Stub, Upcoming
from cython.cimports.rimewatch.meter.flow.keys import read_key, read_quoted_key, sort_ends
from cython.cimports.rimewatch.meter.flow.original import Original, add_to_original
from cython.cimports.rimewatch.meter.flow.progress import REPLY, is_icmp_error, is_stalled
from cython.cimports.rimewatch.meter.flow.samples import SampleWriter
from cython.cimports.rimewatch.meter.flow.traffic import Traffic, count_bytes, is_of_hour
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.app.ics.bacnet import Bacnet
from rimewatch.meter.app.names.dns import Dns
from rimewatch.meter.app.names.server_names import ServerNames
from rimewatch.meter.flow.catalogue import METER_SETTINGS
from rimewatch.meter.layout import PACKET, Rows

LIFETIME = cython.declare(int64_t, int(METER_SETTINGS["flow_timeout_s"]) * SECOND)
FIRST_LOOK = cython.declare(int64_t, 6 * SECOND // 10)  # long enough for an answer from the other side of the world
SETTLE = cython.declare(int64_t, SECOND)  # from a flow's close or its waking to the snapshot
IDLE = cython.declare(int64_t, 3 * SECOND)  # the silence that settles an open record; it doubles each time
PERIOD = cython.declare(int64_t, 10 * SECOND)  # between snapshots of a flow that goes on
DNS_PERIOD = cython.declare(int64_t, 3 * SECOND)  # ... or of one that goes on asking DNS, as a tunnel may
BUSY_PERIOD = cython.declare(int64_t, SECOND // 4)  # ... or of one that has sent BUSY packets since the last
AHEAD = cython.declare(cython.int, 3)  # packets; `feed` keeps the keys of twice as many
FLOW_SHARE = cython.sizeof(Flow) / float(cython.sizeof(Flow) + cython.sizeof(Detail))

assert PACKET.itemsize == cython.sizeof(Packet)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def ends_record(flow: cython.pointer[Flow], packet: cython.pointer[Packet]) -> cython.bint:
    if packet.proto == TCP:
        return flow.record.state == CLOSED and packet.flags & SYN
    if packet.proto not in (ICMP, ICMP6) or packet.fragment == 2:
        return False
    return packet.icmp_type != flow.record.icmp_type and packet.icmp_code != flow.record.icmp_code


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def settles_at(flow: cython.pointer[Flow]) -> int64_t:
    """When the record will have closed or fallen idle, unless another packet comes."""
    return flow.record.last + (SETTLE if flow.record.state == CLOSED else IDLE << min(flow.rests, 6))


@cython.final
@cython.cclass
class FlowTable:
    flows = cython.declare(Table, visibility="readonly")
    stubs = cython.declare(Table, visibility="readonly")
    context = cython.declare(Context, visibility="readonly")
    covert = cython.declare(Covert, visibility="readonly")
    parsers = cython.declare(Dispatcher, visibility="readonly")
    snapshots = cython.declare(SampleWriter, visibility="public")  # None if they are not wanted
    finished = cython.declare(SampleWriter, visibility="public")
    settled = cython.declare(SampleWriter, visibility="public")  # needs `snapshots`
    traffic = cython.declare(Traffic, visibility="public")  # None unless a history is kept
    watches = cython.declare(cython.bint, visibility="readonly")  # follows connections and keeps the context
    now = cython.declare(int64_t, visibility="readonly")
    records = cython.declare(uint64_t, visibility="readonly")
    evicted = cython.declare(uint64_t, visibility="readonly")
    shed = cython.declare(uint64_t, visibility="readonly")
    connections: uint64_t
    wall: Clock
    timers: Timers
    payload: Octets
    details: cython.uchar[::1]  # one for each place in `flows`, in pages that cost nothing until they are written
    originals: cython.uchar[::1]  # likewise

    def __init__(self, budget_bytes: float, watches: bool, inside: object) -> None:
        self.watches = watches
        self.flows = Table(cython.sizeof(Flow), 0.6 * budget_bytes * FLOW_SHARE)
        self.details = mmap.mmap(-1, self.flows.capacity * cython.sizeof(Detail), flags=mmap.MAP_PRIVATE)
        self.originals = mmap.mmap(-1, self.flows.capacity * cython.sizeof(Original), flags=mmap.MAP_PRIVATE)
        self.stubs = Table(cython.sizeof(Stub), 0.04 * budget_bytes)
        self.payload, self.parsers = Octets(), Dispatcher(0.02 * budget_bytes)
        by_kind = {type(parser): parser for parser in self.parsers.parsers}
        named = by_kind[ServerNames].named = by_kind[Dns].named
        self.context = Context(0.3 * budget_bytes, named)
        self.covert = Covert(self.parsers.parsers, inside, self.parsers.events)
        by_kind[Bacnet].inside = inside
        self.timers = Timers(self.flows.capacity)

    def feed(self, data: object, packets: Rows) -> int:
        """Meter packets until a batch of samples is full. Returns how many were taken."""
        if not len(packets):
            return 0
        self.payload.data = data
        self.parsers.batch = Span(bytes=cython.NULL, size=len(self.payload.data))
        if self.parsers.batch.size:
            self.parsers.batch.bytes = cython.address(self.payload.data[0])
        first = cython.cast(cython.pointer[Packet], first_row(packets, cython.sizeof(Packet)))
        i: cython.Py_ssize_t
        count: cython.Py_ssize_t = len(packets)
        ahead = cython.declare(Upcoming[8])
        try:
            for i in range(min(2 * AHEAD, count)):
                self.approach(first + i, ahead + i)
            for i in range(count):
                if i + 2 * AHEAD < count:
                    self.approach(first + i + 2 * AHEAD, ahead + (i + 2 * AHEAD) % 8)
                if i + AHEAD < count and not self.flows.expect(ahead[(i + AHEAD) % 8].hash):
                    self.expect_new(first + i + AHEAD, ahead + (i + AHEAD) % 8)
                if not self.run_until(self.clock(first[i].stamp)):
                    return i
                first[i].time = self.now
                if self.watches:
                    self.parsers.see(first + i)
                if first[i].proto != LINK:
                    self.add(first + i, ahead + i % 8, self.clock(first[i].stamp))
            return len(packets)
        finally:
            self.payload.data = b""  # a capture ring cannot be closed while a view of it is held

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def approach(self, packet: cython.pointer[Packet], upcoming: cython.pointer[Upcoming]) -> cython.void:
        upcoming.sender = read_key(packet, cython.address(upcoming.key))
        upcoming.hash = self.flows.approach(cython.address(upcoming.key))

    @cython.cfunc
    @cython.exceptval(check=False)
    def expect_new(self, packet: cython.pointer[Packet], upcoming: cython.pointer[Upcoming]) -> cython.void:
        if packet.proto < ARP:
            self.stubs.approach(cython.address(upcoming.key))
            if self.watches:
                self.context.approach(packet)

    @cython.ccall
    @cython.exceptval(check=False)
    def clock(self, stamp: int64_t) -> int64_t:
        """The time of a stamp."""
        time: int64_t = time_of(cython.address(self.wall), stamp, self.now)
        self.now = self.now or time
        return time

    @property
    def offset(self) -> int:
        """From a stamp to the clock."""
        return self.wall.offset

    def limit_pauses(self, longest: int) -> None:
        self.wall.longest_pause = longest

    @cython.ccall
    @cython.exceptval(-1)
    def run_until(self, time: int64_t) -> cython.bint:
        """Fire the timers that are due. False if a batch of samples filled up first."""
        while not self.is_full():
            timer: cython.pointer[Timer] = self.timers.next_due(time)
            if not timer:
                if time - self.now > ORIGIN:  # nothing remembers that far back, and so jumps cannot add up to overflow
                    self.wall.offset -= time - self.now - ORIGIN
                self.now = max(self.now, min(time, self.now + ORIGIN))
                return True
            self.now = max(self.now, timer.due)
            fetch(cython.cast(cython.p_char, timer) - cython.sizeof(Slot), cython.sizeof(Flow))
            self.fire(cython.cast(cython.pointer[Flow], cython.cast(cython.p_char, timer) - cython.sizeof(Slot)))
        return False

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def is_full(self) -> cython.bint:
        return (
            (self.snapshots is not None and self.snapshots.is_full())
            or (self.finished is not None and self.finished.is_full())
            or (self.settled is not None and self.settled.is_full())
        )

    @cython.cfunc
    @cython.exceptval(-1)
    def add(self, packet: cython.pointer[Packet], found: cython.pointer[Upcoming], at: int64_t) -> cython.int:
        key: cython.pointer[Key] = cython.address(found.key)
        sender: cython.int = found.sender
        flow: cython.pointer[Flow] = cython.cast(cython.pointer[Flow], self.flows.search(key, found.hash))
        if flow and ends_record(flow, packet):
            self.end(flow, False)
            flow = cython.NULL
        if not flow:
            announces: cython.bint = packet.icmp_type != 1 or packet.src_lo == packet.dst_lo
            if packet.proto == ARP and (announces or self.snapshots is None):
                return 0
            flow = self.open(packet, key, sender, at)
        add_packet(cython.address(flow.record), packet, at, sender != flow.forward)
        if self.settled is not None and packet.proto != ARP:
            if self.settled.wants_original and flow.record.detail:
                self.keep_original(flow, packet, at, sender != flow.forward)
            flow.grown = True
            if settles_at(flow) < flow.timer.due:
                self.schedule(flow, flow.look_at)

        connection: cython.pointer[Connection] = cython.address(flow.connection)
        if not self.watches:
            connection.progress.talked = flow.record.packets[0] > 0 and flow.record.packets[1] > 0
            connection.progress.closed = flow.record.state == CLOSED
            self.keep_if_real(flow)
            return 0
        if packet.proto in (ICMP, ICMP6) and is_icmp_error(packet) and self.explains(packet, flow):
            self.tally(flow, packet, sender)
            return 0  # a victim's refusal is not an act of its own
        if connection.progress.started and is_superseded(connection, packet, sender == connection.identity.actor):
            count_held(cython.address(connection.links), self.now, False, False)
            if packet.flags & SYN:  # or else it is the same connection, now understood
                self.book(flow)
                flow.tally.opened = True
            memset(connection, 0, cython.sizeof(Connection))
            aim(connection, self.payload, packet, True)
            self.connect(connection, packet, sender, PROBATION)
            self.schedule(flow, min(flow.look_at, self.now + FIRST_LOOK))
        self.tally(flow, packet, sender)
        flow.fresh += track(
            connection, self.context, self.parsers, packet, sender == connection.identity.actor, self.now
        )
        if connection.identity.contact != IGNORED and packet.length and sender == connection.identity.actor:
            self.covert.contacts.take(connection, packet, self.parsers.batch)
        if packet.length and self.covert.check_ins.wanted:
            from_client: cython.bint = sender == connection.identity.actor
            if from_client and packet.proto == TCP and slows_down(cython.address(connection.pace), packet):
                self.covert.check_ins.note_slowing(connection, self.now)
            if connection.identity.check_in != PLAIN:
                self.covert.check_ins.take(connection, packet, from_client, self.parsers.batch)
        self.keep_if_real(flow)

        period: int64_t = DNS_PERIOD if packet.dst_port == 53 else PERIOD
        due: int64_t = max(flow.sampled_at + period, self.now + (SETTLE if connection.identity.sampled else FIRST_LOOK))
        if flow.fresh >= BUSY:
            due = self.now if flow.fresh >= URGENT else max(flow.sampled_at + BUSY_PERIOD, self.now)
        elif packet.flags & (FIN | RST):
            due = min(due, self.now + SETTLE)
        if due < flow.look_at:
            self.schedule(flow, due)
        return 0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1)
    def tally(self, flow: cython.pointer[Flow], packet: cython.pointer[Packet], sender: cython.int) -> cython.int:
        if self.traffic is not None and packet.proto != ARP:
            stamp: int64_t = packet.stamp
            if not is_of_hour(cython.address(flow.tally), stamp):
                self.book(flow)
                stamp = self.traffic.begin_hour(cython.address(flow.tally), stamp)
            count_bytes(cython.address(flow.tally), stamp, sender, packet.length)
        return 0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1)
    def book(self, flow: cython.pointer[Flow]) -> cython.int:
        if flow.tally.hour_end:
            key: cython.pointer[Key] = cython.address(flow.slot.key)
            self.traffic.book(cython.address(flow.tally), key, cython.address(flow.connection), self.now)
        return 0

    def book_all(self) -> None:
        """Add what the open flows have carried so far to their links."""
        place: cython.Py_ssize_t
        for place in range(self.flows.touched):
            self.book(cython.cast(cython.pointer[Flow], self.flows.entries) + place)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def keep_if_real(self, flow: cython.pointer[Flow]) -> cython.void:
        if flow.connection.progress.talked and flow.slot.tier != ESTABLISHED:
            self.flows.establish(cython.address(flow.slot))

    @cython.cfunc
    def explains(self, packet: cython.pointer[Packet], own: cython.pointer[Flow]) -> cython.bint:
        """Whether an ICMP error answers a flow that is being metered."""
        key = cython.declare(Key)
        if not read_quoted_key(self.payload, packet, cython.address(key)):
            return False
        sort_ends(cython.address(key))
        flow = cython.cast(cython.pointer[Flow], self.flows.find(cython.address(key)))
        if not flow or flow == own:
            return False
        take_error(cython.address(flow.connection), packet, self.now)
        return flow.connection.progress.refusals <= flow.record.packets[0] + flow.record.packets[1]

    @cython.cfunc
    def open(
        self, packet: cython.pointer[Packet], key: cython.pointer[Key], sender: cython.int, at: int64_t
    ) -> cython.pointer[Flow]:
        if self.flows.victim():
            self.evicted += self.flows.victim().key.proto != ARP
            self.end(cython.cast(cython.pointer[Flow], self.flows.victim()), self.flows.victim().tier != CROWD)
        fresh = cython.declare(Connection)
        memset(cython.address(fresh), 0, cython.sizeof(Connection))
        aim(cython.address(fresh), self.payload, packet, True)
        tier: cython.int = self.context.tier_for(cython.address(fresh.links.key)) if self.watches else PROBATION
        flow = cython.cast(cython.pointer[Flow], self.flows.insert(key, tier))
        flow.stamp, flow.expires = packet.stamp, at + LIFETIME + 1
        flow.sampled_at = self.now - PERIOD
        self.records += packet.proto != ARP
        self.schedule(flow, flow.expires)

        stub = cython.cast(cython.pointer[Stub], self.stubs.find(key))
        if stub and (at - stub.last <= LIFETIME if packet.proto == UDP else not (stub.over and packet.flags & SYN)):
            flow.forward = stub.forward
            begin_record(cython.address(flow.record), self.detail_for(flow), packet, at, sender != flow.forward)
            flow.record.connection_start = stub.connection_start
            self.resume(cython.address(flow.connection), stub, packet, sender)
        else:
            flow.forward = sender ^ (packet.flags & (SYN | ACK) == SYN | ACK)
            begin_record(cython.address(flow.record), self.detail_for(flow), packet, at, sender != flow.forward)
            flow.connection, flow.tally.opened = fresh, True
            self.connect(cython.address(flow.connection), packet, sender, tier)
        if stub:
            self.stubs.remove(cython.address(stub.slot))
        return flow

    @cython.cfunc
    def detail_for(self, flow: cython.pointer[Flow]) -> cython.pointer[Detail]:
        if not (
            (self.snapshots is not None and self.snapshots.wants_detail)
            or (self.finished is not None and self.finished.wants_detail)
            or (self.settled is not None and self.settled.wants_detail)
        ):
            return cython.NULL
        place: cython.Py_ssize_t = flow - cython.cast(cython.pointer[Flow], self.flows.entries)
        return cython.cast(cython.pointer[Detail], cython.address(self.details[place * cython.sizeof(Detail)]))

    @cython.cfunc
    @cython.exceptval(check=False)
    def keep_original(
        self, flow: cython.pointer[Flow], packet: cython.pointer[Packet], at: int64_t, backward: cython.bint
    ) -> cython.void:
        detail: cython.pointer[Detail] = flow.record.detail
        if flow.record.packets[0] + flow.record.packets[1] == 1:
            place: cython.Py_ssize_t = flow - cython.cast(cython.pointer[Flow], self.flows.entries)
            detail.original = cython.address(self.originals[place * cython.sizeof(Original)])
            memset(detail.original, 0, cython.sizeof(Original))
        if detail.original:
            add_to_original(cython.cast(cython.pointer[Original], detail.original), packet, at, backward)

    @cython.cfunc
    @cython.exceptval(check=False)
    def connect(
        self,
        connection: cython.pointer[Connection],
        packet: cython.pointer[Packet],
        sender: cython.int,
        tier: cython.int,
    ) -> cython.void:
        self.connections += 1
        connection.identity.serial, connection.identity.actor = self.connections, sender
        if self.watches:
            begin(connection, self.context, packet, self.now, tier)

    @cython.cfunc
    def resume(
        self,
        connection: cython.pointer[Connection],
        stub: cython.pointer[Stub],
        packet: cython.pointer[Packet],
        sender: cython.int,
    ) -> cython.int:
        connection.identity = stub.identity
        progress = cython.address(connection.progress)
        progress.opening, progress.talked, progress.closed = stub.opening, stub.talked, stub.closed
        progress.started, progress.ends[1].has_data = True, stub.has_data
        connection.links.echoes = stub.opening == REPLY and packet.proto != UDP
        connection.links.unasked = stub.identity.unasked
        connection.session = stub.session
        aim(connection, self.payload, packet, sender == stub.identity.actor)
        if self.watches:
            self.context.attach(cython.address(connection.links), self.now, PROBATION)
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def leave_stub(self, flow: cython.pointer[Flow]) -> cython.void:
        stub = cython.cast(cython.pointer[Stub], self.stubs.insert(cython.address(flow.slot.key), PROBATION))
        progress = cython.address(flow.connection.progress)
        stub.identity, stub.forward = flow.connection.identity, flow.forward
        stub.connection_start, stub.last = flow.record.connection_start, flow.record.last
        stub.opening, stub.talked, stub.closed = progress.opening, progress.talked, progress.closed
        stub.over, stub.has_data = flow.record.state == CLOSED, progress.ends[1].has_data
        stub.session = flow.connection.session
        if progress.talked and not progress.closed and flow.record.proto == TCP:
            self.stubs.establish(cython.address(stub.slot))

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def schedule(self, flow: cython.pointer[Flow], due: int64_t) -> cython.void:
        flow.look_at = due = flow.expires if self.snapshots is None else min(due, flow.expires)
        if flow.grown:
            due = min(due, settles_at(flow))
        if due != flow.timer.due:
            self.timers.set(cython.address(flow.timer), due, flow.slot.serial)

    @cython.cfunc
    @cython.exceptval(-1)
    def fire(self, flow: cython.pointer[Flow]) -> cython.int:
        if self.now >= flow.expires:
            return self.end(flow, True)
        if flow.grown and self.now >= settles_at(flow):
            self.settle(flow)
        if self.now < flow.look_at:
            self.schedule(flow, flow.look_at)
            return 0
        self.snapshot(flow)
        # Silence is what a stalled connection does, so it is looked at again without a packet.
        stalled: cython.bint = is_stalled(cython.address(flow.connection.progress), flow.connection.session.turn)
        self.schedule(flow, self.now + PERIOD if stalled else flow.expires)
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def settle(self, flow: cython.pointer[Flow]) -> cython.void:
        if self.settled is not None:
            self.settled.write(flow, self.now, self.now - self.wall.offset, 1, not flow.rests)
        flow.grown, flow.rests = False, min(flow.rests + 1, 0xFF)

    @cython.cfunc
    @cython.exceptval(-1)
    def snapshot(self, flow: cython.pointer[Flow]) -> cython.int:
        connection: cython.pointer[Connection] = cython.address(flow.connection)
        fetch_entries(cython.address(connection.links))
        first: cython.bint = not connection.identity.sampled
        progress = cython.address(connection.progress)
        review(connection, self.context, self.now)
        connection.identity.sampled = True
        flow.fresh, flow.sampled_at = 0, self.now
        weight: int64_t = admit(cython.address(connection.links), self.now, first, progress.talked)
        if weight < 0:
            self.shed += 1
        else:
            self.snapshots.write(flow, self.now, self.now - self.wall.offset, weight, first)
        return 0

    @cython.cfunc
    @cython.exceptval(-1)
    def end(self, flow: cython.pointer[Flow], may_continue: cython.bint) -> cython.int:
        if flow.fresh and self.snapshots is not None:
            self.snapshot(flow)
        if flow.grown:
            self.settle(flow)
        identity = cython.address(flow.connection.identity)
        if self.finished is not None and flow.record.proto != ARP:
            first: cython.bint = not identity.recorded
            self.finished.write(flow, self.now, self.now - self.wall.offset, first, first)
        identity.recorded = True
        self.book(flow)
        count_held(cython.address(flow.connection.links), self.now, False, False)
        if may_continue and flow.record.proto in (TCP, UDP):
            self.leave_stub(flow)
        self.timers.cancel(cython.address(flow.timer))
        self.flows.remove(cython.address(flow.slot))
        return 0
