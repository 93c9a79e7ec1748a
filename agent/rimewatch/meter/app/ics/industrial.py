# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type"
"""The base of the industrial parsers. It pairs requests with answers, and passes on only those that are news."""

import mmap

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.meter.app.ics.industrial import (
    ABSENT,
    ACCEPTED,
    ADDRESSES,
    CODES,
    FUNCTIONS,
    OUTPUTS,
    PENDING,
    UNITS,
    Item,
    Pair,
    Pending,
    Run,
    stem_of,
)
from cython.cimports.rimewatch.meter.app.parser import NEED_MORE, NO_MESSAGE, PROVEN, Message, Parser
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.protocol import LINK, SECOND, TCP
from cython.cimports.rimewatch.meter.core.shares import Shares
from cython.cimports.rimewatch.meter.core.span import Span, after, copy, digest, first
from cython.cimports.rimewatch.meter.core.table import ESTABLISHED, PROBATION, Key, Table
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.app.ics.requests import EVENTS, Answer, Effect, Function, Identity, Overload, Probing, Request
from rimewatch.text import printable

ROUTINE = cython.declare(cython.int, Effect.ROUTINE)
READ = cython.declare(cython.int, Effect.READ)
WRITE = cython.declare(cython.int, Effect.WRITE)
SWITCH = cython.declare(cython.int, Effect.SWITCH)
OPERATE = cython.declare(cython.int, Effect.OPERATE)
PROGRAM = cython.declare(cython.int, Effect.PROGRAM)

MINUTE = cython.declare(int64_t, 60 * SECOND)
AREA = cython.declare(uint32_t, 100)  # addresses
MOST_AREAS = cython.declare(uint32_t, 20)  # in one write: Modbus allows 1,968 coils
FIRST_MARK = cython.declare(uint32_t, 7)  # a rising rate is reported at 7, 13, 25, 49 ... writes in the minute
TOLD_LATELY = cython.declare(int64_t, 30 * MINUTE)  # to report such an area again is only a reminder
SUSPECT = cython.declare(uint32_t, 8)  # failures of one kind from which a run is reported ...
CLOSELY = cython.declare(uint32_t, 512)  # ... at each of this many changes, and at every 64th from there on
LATEST_ANSWER = cython.declare(int64_t, 30 * SECOND)
RUN_GAP = cython.declare(int64_t, 10 * MINUTE)
PROBE_MEMORY = cython.declare(int64_t, 25 * 60 * MINUTE)  # a daily job's requests stay known

# Lanes of the budget, so that none hides another. What is left out from `WRITES` on might have been an incident.
READS = cython.declare(cython.int, 0)
REMINDERS = cython.declare(cython.int, 1)
RUNS = cython.declare(cython.int, 2)
WRITES = cython.declare(cython.int, 3)  # plus the effect
COMMANDS = cython.declare(cython.int, 32)  # plus the code

ASKED = cython.declare(uint64_t, 0)  # what is known of a probe
SETTLED = cython.declare(uint64_t, 1)  # and anything greater: a poll, which is no news before that time


def words(span: Span) -> str:
    return printable(copy(first(span, 64)).lstrip(b"\0").partition(b"\0")[0].decode("utf-8", "replace").strip())


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def hosts_of(packet: cython.pointer[Packet], from_client: cython.bint) -> Key:
    """The client and the device: their addresses, or their MACs where the protocol runs without IP."""
    source: uint64_t = packet.src_mac if packet.proto == LINK else packet.src_lo
    target: uint64_t = packet.dst_mac if packet.proto == LINK else packet.dst_lo
    if from_client:
        return Key(packet.src_hi, source, packet.dst_hi, target, 0, 0, 0)
    return Key(packet.dst_hi, target, packet.src_hi, source, 0, 0, 0)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def exchange_key(packet: cython.pointer[Packet], from_client: cython.bint, tag: uint64_t) -> uint64_t:
    hosts: Key = hosts_of(packet, True)
    source: uint64_t = hosts.a_hi + (hosts.a_lo << 16) + packet.src_port
    destination: uint64_t = hosts.b_hi + (hosts.b_lo << 16) + (packet.dst_port if packet.proto != LINK else 0)
    ends: uint64_t = mix(mix(1, source), destination) if from_client else mix(mix(1, destination), source)
    return mix(ends, tag) | 1


@cython.cfunc
@cython.exceptval(check=False)
def is_repeat(reported: Cache, hosts: uint64_t, what: uint64_t, effect: cython.int, now: int64_t) -> cython.bint:
    """Whether this command was passed on within a second. A stop that follows a start repeats nothing."""
    return reported.holds(what, now - SECOND) and (effect == PROGRAM or reported.slot(hosts).value == what)


class Industrial(Parser):
    """A subclass cuts messages with `measure`, and in `read` calls `count`, `request`, `answer` and `identify`."""

    emits = EVENTS
    framed = True
    title = ""
    functions: dict[int, Function] = {}  # by code; one that is not listed is taken for a read

    def __init__(self) -> None:
        self.port, self.via = self.ports[0] if self.ports else -1, ""
        self.pairs = Table(cython.sizeof(Pair), 2**20)
        self.probes, self.reported, self.shares = Cache(14), Cache(13), Shares()
        self.memory = mmap.mmap(-1, 9 * CODES + PENDING * cython.sizeof(Pending), flags=mmap.MAP_PRIVATE)
        view: cython.uchar[::1] = self.memory
        self.counts = cython.cast(cython.pointer[uint64_t], cython.address(view[0]))
        self.effects = cython.cast(cython.pointer[uint8_t], cython.address(view[8 * CODES]))
        self.pending = cython.cast(cython.pointer[Pending], cython.address(view[9 * CODES]))
        for code, function in self.functions.items():
            self.effects[code] = function.effect ^ READ

    def counters(self) -> dict[str, int]:
        name = type(self).__name__.lower()
        return {f"{name}_requests_shed": self.shares.shed, f"{name}_messages_cut": self.cut}

    def requests(self) -> dict[int, int]:
        """How many it has read, by code."""
        return {code: self.counts[code] for code in range(CODES) if self.counts[code]}

    def place(self, code: int, space: int, name: str) -> str:
        """What an item is called, without its address."""
        return name

    def unit_name(self, unit: int) -> str:
        return ""

    def numeral(self, space: int, address: int) -> str:
        return str(address)

    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        size: cython.Py_ssize_t = self.measure(message)
        if size == NO_MESSAGE or message.server_port == self.port:
            return size != NO_MESSAGE
        return size != NEED_MORE and size <= message.length and self.is_unmistakable(message)

    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        """Whether a whole message proves the protocol on any port."""
        return False

    def parse(self, message: cython.pointer[Message]) -> cython.int:
        if not self.wanted:
            return 0
        if message.packet.proto == TCP:
            return self.read(message)
        rest: Span = message.data
        while rest.size:
            message.data = rest
            size: cython.Py_ssize_t = self.measure(message)
            if size <= 0:
                break
            message.data, message.length, rest = first(rest, size), size, after(rest, size)
            self.read(message)
        return 0

    def read(self, message: cython.pointer[Message]) -> cython.int:
        return 0

    def effect_of(self, code: cython.int) -> cython.int:
        return self.effects[code & (CODES - 1)] ^ READ

    def count(self, code: cython.int) -> cython.void:
        self.counts[code & (CODES - 1)] += 1

    def request(self, message: cython.pointer[Message], item: cython.pointer[Item]) -> cython.int:
        """Take an item that the packet's sender asks for."""
        now: int64_t = message.packet.time
        packet: cython.pointer[Packet] = message.packet
        key: uint64_t
        pending: cython.pointer[Pending]
        if self.awaited and now < self.awaited_until:
            key = exchange_key(packet, True, item.tag)
            pending = self.pending + (key >> 32) % PENDING
            if pending.key == key and pending.time != now:  # the tag is used again, so the next answer is not to that
                pending.key, self.awaited = 0, self.awaited - 1
        effect: cython.int = self.effect_of(item.code)
        if effect == ROUTINE:
            return 0
        if message.session and (effect == READ or effect >= WRITE):
            message.session.asked[message.from_client][(effect >= WRITE) + (effect >= PROGRAM)] += 1
        ends: Key = hosts_of(packet, True)
        hosts: uint64_t = mix(mix(ends.a_hi, ends.a_lo) + ends.b_hi, ends.b_lo)
        what: uint64_t = mix(mix(hosts, item.code), digest(item.unit, item.name))
        probe: uint64_t = mix(mix(mix(what, item.space), item.address), item.detail)
        if effect == READ:
            known: cython.pointer[CacheEntry] = self.probes.slot(probe)
            if known.key == probe and known.value > cython.cast(uint64_t, now):
                known.time = now
                return 0
        key = exchange_key(packet, True, item.tag)
        pending = self.pending + (key >> 32) % PENDING
        pair: cython.pointer[Pair] = self.pair_of(message, True)
        reported: cython.bint = False
        if effect == READ:
            if now >= pair.read_at and not item.unconfirmed and self.can_report(message, pair, READS):
                pair.read_at = now + (10 * MINUTE if pair.answers else MINUTE)
                reported = self.report(message, pair, item, item.address, key)
        elif effect < PROGRAM:
            reported = self.report_write(message, pair, item, key)
        elif not is_repeat(self.reported, hosts, what, effect, now) and self.can_report(
            message, pair, COMMANDS + item.code
        ):
            self.reported.put(what, 0, now)
            if effect > PROGRAM:
                self.reported.put(hosts, what, now)
            reported = self.report(message, pair, item, item.address, key)
        if item.unconfirmed:
            return 0
        novel: cython.int = self.probe(message, pair, item, probe)
        if novel or reported:
            self.awaited, self.awaited_until = self.awaited + (not pending.key), now + LATEST_ANSWER
            if pending.key == key and pending.time == now:  # items of one request, which share an answer
                novel, reported = novel | pending.novel, reported | pending.reported
            pending[0] = Pending(key=key, probe=probe, time=now, code=item.code, novel=novel, reported=reported)
            if effect >= PROGRAM:
                pending.probe = what
        return 0

    def answer(self, message: cython.pointer[Message], tag: uint64_t, outcome: cython.int) -> cython.int:
        """Take the device's answer. Returns the code of the request if that was news, or else -1."""
        if not self.awaited or message.packet.time >= self.awaited_until:
            return -1
        key: uint64_t = exchange_key(message.packet, False, tag)
        pending: cython.pointer[Pending] = self.pending + (key >> 32) % PENDING
        if pending.key != key or message.packet.time - pending.time > LATEST_ANSWER:
            return -1
        pending.key, self.awaited = 0, self.awaited - 1
        pair: cython.pointer[Pair] = self.pair_of(message, False)
        pair.answers = True
        if pair.slot.tier != ESTABLISHED:
            self.pairs.establish(cython.address(pair.slot))
        if pending.reported:
            self.emit_for_client(message, False, Answer, (key, outcome == ACCEPTED))
        if outcome != ACCEPTED and self.effect_of(pending.code) >= PROGRAM:
            self.reported.put(pending.probe, 0, message.packet.time - MINUTE)  # the very next try may succeed
        if not pending.novel or pending.novel >> OUTPUTS:
            return pending.code
        run: cython.pointer[Run] = cython.address(pair.run)
        kind: cython.int
        if outcome == ABSENT:
            run.failed[ADDRESSES] += pending.novel >> ADDRESSES & 1
            run.latest = message.packet.time
        else:
            self.probes.put(pending.probe, SETTLED, message.packet.time)
            for kind in range(OUTPUTS):
                if pending.novel >> kind & 1:
                    run.failed[kind] -= kind != ADDRESSES and run.failed[kind] > 0
                    run.found[kind] += 1
                    if run.found[kind] > run.failed[kind]:  # so that earlier polling does not dilute a walk
                        run.found[kind] = run.failed[kind] = 0
        self.report_run(message, pair, False)
        return pending.code

    def identify(
        self, message: cython.pointer[Message], maker: str, model: str, firmware: str, is_module: cython.bint
    ) -> cython.int:
        """Ask `is_news` first: some clients poll for this."""
        return self.emit(message, Identity, (self.title, maker, model, firmware, is_module))

    def is_news(self, message: cython.pointer[Message], key: uint64_t, interval: int64_t) -> cython.bint:
        """Whether the sender has not said this within the interval, in seconds."""
        now: int64_t = message.packet.time
        sender: uint64_t = hosts_of(message.packet, True).a_lo
        key = mix(mix(key, sender), message.packet.segment)
        if self.reported.holds(key, now - interval * SECOND) or not self.shares.affords(interval << 32, sender, now):
            return False
        self.reported.put(key, 0, now)
        return True

    def pair_of(self, message: cython.pointer[Message], from_client: cython.bint) -> cython.pointer[Pair]:
        key: Key = hosts_of(message.packet, from_client)
        slot = self.pairs.find(cython.address(key))
        return cython.cast(cython.pointer[Pair], slot if slot else self.pairs.insert(cython.address(key), PROBATION))

    def report_write(
        self, message: cython.pointer[Message], pair: cython.pointer[Pair], item: cython.pointer[Item], key: uint64_t
    ) -> cython.int:
        """Report each area, or each breaker, once a minute, and the rate whenever it has doubled."""
        now: int64_t = message.packet.time
        effect: cython.int = self.effect_of(item.code)
        if now >= pair.minute:
            pair.writes_before = pair.writes if now < pair.minute + MINUTE else 0
            pair.minute, pair.writes = now + MINUTE, 0
            pair.next_mark = max(FIRST_MARK, 2 * pair.writes_before)
        pair.writes += effect >= WRITE
        rising: cython.bint = pair.writes >= pair.next_mark
        if rising:
            pair.next_mark = 2 * pair.writes - 1
        size: uint32_t = 1 if effect == OPERATE else AREA
        space: uint64_t = mix(mix(mix(pair.slot.serial, effect), item.space), digest(item.unit, stem_of(item)))
        reported: cython.bint = False
        step: uint32_t
        for step in range(min((item.address % size + max(item.count, 1) - 1) // size, MOST_AREAS) + 1):
            area: uint64_t = mix(space, item.address // size + step)
            if not rising and self.reported.holds(area, now - MINUTE):
                continue
            is_reminder: cython.bint = not rising and effect != OPERATE and self.reported.holds(area, now - TOLD_LATELY)
            if self.can_report(message, pair, REMINDERS if is_reminder else WRITES + effect):
                self.reported.put(area, 0, now)
                address: uint32_t = max(item.address, (item.address // size + step) * size)
                reported, rising = self.report(message, pair, item, address, key), False
        return reported

    def report(
        self,
        message: cython.pointer[Message],
        pair: cython.pointer[Pair],
        item: cython.pointer[Item],
        address: uint32_t,
        key: uint64_t,
    ) -> cython.int:
        function = self.functions.get(item.code) or Function(Effect.READ, "an unlisted function")
        target = area = ""
        if function.effect != Effect.READ:
            target = self.place(item.code, item.space, words(item.name))
            area = self.place(item.code, item.space, words(stem_of(item))) if item.stem else target
            if item.count:
                low: uint64_t = address - address % AREA
                unit = self.unit_name(item.unit)
                place, start, end = (
                    self.numeral(item.space, address),
                    self.numeral(item.space, low),
                    self.numeral(item.space, low + AREA - 1),
                )
                target, area = f"{target} {place}{unit}", f"{area} {start}-{end}{unit}"
        writes: uint32_t = max(pair.writes, pair.writes_before)
        self.emit(
            message, Request, (self.title, function, target, area, writes, 0 if item.unconfirmed else key, self.via)
        )
        return True

    def probe(
        self, message: cython.pointer[Message], pair: cython.pointer[Pair], item: cython.pointer[Item], probe: uint64_t
    ) -> cython.int:
        """Returns the ways in which the item is new for this pair, as bits. Those count as failed until answered."""
        now: int64_t = message.packet.time
        run: cython.pointer[Run] = cython.address(pair.run)
        entry: cython.pointer[CacheEntry] = self.probes.slot(probe)
        if entry.key == probe and now - entry.time < PROBE_MEMORY:
            entry.time = now
            if entry.value == ASKED and probe != run.last_probe:  # more than a retry
                entry.value = SETTLED
                run.revisited += 1
                self.report_run(message, pair, True)
            if entry.value != ASKED and self.effect_of(item.code) == READ:
                polled: cython.bint = pair.polls
                entry.value, pair.polls = max(pair.read_at, 1), True
                if not polled:
                    self.report_run(message, pair, True)
            return 0
        self.probes.put(probe, ASKED, now)
        if now - run.latest > RUN_GAP:
            memset(run, 0, cython.sizeof(Run))
        run.latest, run.last_probe = now, probe
        novel: cython.int = self.is_first(mix(mix(pair.slot.serial, -1), item.code), now) << FUNCTIONS
        novel |= self.is_first(mix(mix(pair.slot.serial, -2), item.unit), now) << UNITS
        if self.effect_of(item.code) == SWITCH:
            is_series: cython.bint = now - run.latest_output <= MINUTE  # an operator gets through many in a shift
            run.failed[OUTPUTS], run.latest_output = 1 + run.failed[OUTPUTS] * is_series, now
            novel = 1 << OUTPUTS
        run.failed[FUNCTIONS] += novel >> FUNCTIONS & 1
        run.failed[UNITS] += novel >> UNITS & 1
        if not novel:
            return 1 << ADDRESSES  # silence says nothing of an address: it fails only if it is refused
        self.report_run(message, pair, True)
        return novel

    def is_first(self, key: uint64_t, now: int64_t) -> cython.bint:
        known: cython.bint = self.probes.holds(key, now - PROBE_MEMORY)
        self.probes.put(key, SETTLED, now)
        return not known

    def report_run(
        self, message: cython.pointer[Message], pair: cython.pointer[Pair], from_client: cython.bint
    ) -> cython.int:
        run: cython.pointer[Run] = cython.address(pair.run)
        was_suspect: cython.bint = run.suspect
        run.suspect = max(run.failed[0], run.failed[1], run.failed[2], run.failed[3]) >= SUSPECT
        if not run.suspect:
            run.revisited = run.changes = 0
        run.changes += run.suspect
        if (run.suspect or was_suspect) and (run.changes < CLOSELY or run.changes % 64 == 0):
            if run.suspect and not self.can_report(message, pair, RUNS):  # the end of a run must not be lost
                return 0
            failed = run.failed[0], run.failed[1], run.failed[2], run.failed[3]
            found = run.found[0], run.found[1], run.found[2], run.found[3]
            self.emit_for_client(
                message, from_client, Probing, (self.title, failed, found, run.revisited, pair.answers, pair.polls)
            )
        return 0

    def emit_for_client(
        self, message: cython.pointer[Message], from_client: cython.bint, kind: object, fields: tuple
    ) -> cython.int:
        seen: cython.pointer[Packet] = message.packet
        packet: Packet = seen[0]
        if not from_client:
            packet.src_hi, packet.src_lo, packet.src_mac = seen.dst_hi, seen.dst_lo, seen.dst_mac
            packet.dst_hi, packet.dst_lo, packet.dst_mac = seen.src_hi, seen.src_lo, seen.src_mac
            if seen.proto != LINK:
                packet.src_port, packet.dst_port = seen.dst_port, seen.src_port
        turned: Message = message[0]
        turned.packet = cython.address(packet)
        return self.emit(cython.address(turned), kind, fields)

    def can_report(self, message: cython.pointer[Message], pair: cython.pointer[Pair], lane: cython.int) -> cython.bint:
        """Clients that the device has answered have a budget apart from those that may be forged."""
        now: int64_t = message.packet.time
        is_real: cython.bint = pair.answers or (message.session != cython.NULL and message.session.proof == PROVEN)
        if self.shares.affords(2 * lane + is_real, pair.slot.serial, now):
            return True
        if lane >= WRITES and now >= self.overloaded_until:
            self.overloaded_until = now + SECOND
            self.emit(message, Overload, (self.title,))
        return False
