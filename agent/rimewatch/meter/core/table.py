# cython: language_level=3, cdivision=True
# mypy: disable-error-code="attr-defined, has-type"
"""A hash table of fixed size whose newcomers cannot push out its established entries.

Entries queue by age in three tiers. The established tier may fill three quarters of the table, and only
another established entry demotes one. Which entry goes never depends on the hash.
The buckets are probed in a row and hold the hashes, so a search touches no entry but the one that it finds.
They grow in number with the entries, so that a small network's lie close together.
"""

import mmap
import os

import cython
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.meter.core.bits import fetch, fold, prefetch
from cython.cimports.rimewatch.meter.core.table import CROWD, ESTABLISHED, PROBATION, Bucket, Key, Slot

SHORT_MEMORY = cython.declare(cython.ushort, 2 * 4)  # in ticks: as long as an hour's window fades
LONG_MEMORY = cython.declare(cython.ushort, 8 * 24 * 4)  # a weekly job's targets stay known
FIRST_BUCKETS = 512
BUCKETS_EACH = cython.declare(cython.int, 3)  # fewer, and searches run on for longer than they can be predicted
MOST_BYTES = 1 << 34  # that places can tell apart


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def hash_of(table: Table, key: cython.pointer[Key]) -> uint32_t:  # noqa: F821
    """Without the secret, nobody can choose keys that collide."""
    secret: cython.pointer[uint64_t] = table.secret
    ends: uint64_t = fold(key.a_hi ^ secret[0], key.a_lo ^ secret[1]) + fold(key.b_hi ^ secret[2], key.b_lo ^ secret[3])
    rest: uint64_t = fold(key.segment ^ secret[4], (cython.cast(uint64_t, key.ports) << 32 | key.proto) ^ secret[5])
    return fold(ends ^ secret[6], rest ^ secret[7]) >> 32


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_same(one: cython.pointer[Key], other: cython.pointer[Key]) -> cython.bint:
    ends: uint64_t = one.a_hi ^ other.a_hi | one.a_lo ^ other.a_lo | one.b_hi ^ other.b_hi | one.b_lo ^ other.b_lo
    return not (ends | one.ports ^ other.ports | one.proto ^ other.proto | one.segment ^ other.segment)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def home(table: Table, hashed: uint32_t) -> uint64_t:  # noqa: F821
    return hashed * table.bucket_count >> 32


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def after(table: Table, bucket: uint64_t) -> uint64_t:  # noqa: F821
    return bucket + 1 if bucket + 1 < table.bucket_count else 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def at(table: Table, place: uint32_t) -> cython.pointer[Slot]:  # noqa: F821
    return cython.cast(cython.pointer[Slot], table.buckets + place)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def place_of(table: Table, slot: cython.pointer[Slot]) -> uint32_t:  # noqa: F821
    return cython.cast(cython.pointer[Bucket], slot) - table.buckets


class Table:
    def __init__(self, stride: int, budget_bytes: float) -> None:
        self.stride = stride
        self.capacity = max(16, min(int(budget_bytes), MOST_BYTES) // (stride + BUCKETS_EACH * cython.sizeof(Bucket)))
        self.bucket_count = min(FIRST_BUCKETS, BUCKETS_EACH * self.capacity)
        index_bytes = BUCKETS_EACH * self.capacity * cython.sizeof(Bucket)
        # Anonymous pages cost nothing until they are written, so a quiet network keeps the process small.
        self.memory = mmap.mmap(-1, index_bytes + self.capacity * stride, flags=mmap.MAP_PRIVATE)
        view: cython.uchar[::1] = self.memory
        self.buckets = cython.cast(cython.pointer[Bucket], cython.address(view[0]))
        self.entries = cython.cast(cython.p_char, cython.address(view[index_bytes]))
        i: cython.int
        for i in range(8):
            self.secret[i] = int.from_bytes(os.urandom(8))

    def enqueue(self, slot: cython.pointer[Slot], tier: cython.int) -> cython.void:
        slot.tier, slot.used_at = tier, self.tick
        slot.older, slot.newer = self.newest[tier], 0
        self.newest[tier] = place_of(self, slot)
        if slot.older:
            at(self, slot.older).newer = self.newest[tier]
        else:
            self.oldest[tier] = self.newest[tier]
        self.sizes[tier] += 1

    def dequeue(self, slot: cython.pointer[Slot]) -> cython.void:
        if slot.older:
            at(self, slot.older).newer = slot.newer
        else:
            self.oldest[slot.tier] = slot.newer
        if slot.newer:
            at(self, slot.newer).older = slot.older
        else:
            self.newest[slot.tier] = slot.older
        self.sizes[slot.tier] -= 1

    def approach(self, key: cython.pointer[Key]) -> uint32_t:
        """Start to fetch a key's bucket from memory, so that the waits of several searches overlap. Gives its hash."""
        hashed: uint32_t = hash_of(self, key)
        prefetch(self.buckets + home(self, hashed))
        return hashed

    def expect(self, hashed: uint32_t) -> cython.bint:
        """Start to fetch the entry itself, some time before it is needed. False if there seems to be none."""
        bucket: uint64_t = home(self, hashed)
        while self.buckets[bucket].place:
            if self.buckets[bucket].hash == hashed:
                fetch(at(self, self.buckets[bucket].place), self.stride)
                return True
            bucket = after(self, bucket)
        return False

    def find(self, key: cython.pointer[Key]) -> cython.pointer[Slot]:
        return self.search(key, hash_of(self, key))

    def search(self, key: cython.pointer[Key], hashed: uint32_t) -> cython.pointer[Slot]:
        bucket: uint64_t = home(self, hashed)
        while self.buckets[bucket].place:
            slot: cython.pointer[Slot] = at(self, self.buckets[bucket].place)
            if self.buckets[bucket].hash == hashed and is_same(cython.address(slot.key), key):
                return slot
            bucket = after(self, bucket)
        return cython.NULL

    def victim(self) -> cython.pointer[Slot]:
        """The entry that the next insertion would replace. While there is room, only a long-forgotten one."""
        tier: cython.int
        if self.used < self.capacity:
            for tier in range(3):
                slot: cython.pointer[Slot] = at(self, self.oldest[tier])
                memory: cython.ushort = LONG_MEMORY if tier == ESTABLISHED else SHORT_MEMORY
                if self.oldest[tier] and cython.cast(cython.ushort, self.tick - slot.used_at) > memory:
                    return slot
            return cython.NULL
        return at(self, self.oldest[CROWD if self.sizes[CROWD] > self.capacity // 8 else PROBATION])

    def insert(self, key: cython.pointer[Key], tier: cython.int) -> cython.pointer[Slot]:
        """Add a zeroed entry to one of the two lower tiers, for a key that is not in the table."""
        slot: cython.pointer[Slot] = self.victim()
        if slot:
            self.remove(slot)
        if BUCKETS_EACH * self.used >= self.bucket_count:
            self.grow()
        if self.spare:
            slot = at(self, self.spare)
            self.spare = slot.newer
        else:
            slot = cython.cast(cython.pointer[Slot], self.entries + self.touched * self.stride)
            self.touched += 1
        memset(slot, 0, self.stride)
        self.inserted += 1
        self.used += 1
        slot.key, slot.serial, slot.hash = key[0], self.inserted, hash_of(self, key)
        self.enter(slot)
        self.enqueue(slot, tier)
        return slot

    def enter(self, slot: cython.pointer[Slot]) -> cython.void:
        bucket: uint64_t = home(self, slot.hash)
        while self.buckets[bucket].place:
            bucket = after(self, bucket)
        self.buckets[bucket] = Bucket(hash=slot.hash, place=place_of(self, slot))

    def grow(self) -> cython.void:
        self.bucket_count = min(4 * self.bucket_count, BUCKETS_EACH * self.capacity)
        memset(self.buckets, 0, self.bucket_count * cython.sizeof(Bucket))
        i: cython.Py_ssize_t
        for i in range(self.touched):
            slot = cython.cast(cython.pointer[Slot], self.entries + i * self.stride)
            if slot.serial:
                self.enter(slot)

    def remove(self, slot: cython.pointer[Slot]) -> cython.void:
        hole: uint64_t = home(self, slot.hash)
        while self.buckets[hole].place != place_of(self, slot):
            hole = after(self, hole)
        # Close the hole with each later entry whose search passes through it. The differences wrap around.
        bucket: uint64_t = after(self, hole)
        while self.buckets[bucket].place:
            if bucket - home(self, self.buckets[bucket].hash) >= bucket - hole:
                self.buckets[hole], hole = self.buckets[bucket], bucket
            bucket = after(self, bucket)
        self.buckets[hole].place = 0
        self.dequeue(slot)
        if slot.newer:  # likely the next to go
            prefetch(self.buckets + home(self, at(self, slot.newer).hash))
            fetch(at(self, at(self, slot.newer).newer), self.stride)
        slot.serial, slot.newer, self.spare = 0, self.spare, place_of(self, slot)
        self.used -= 1

    def establish(self, slot: cython.pointer[Slot]) -> cython.void:
        """Make an entry the newest established one."""
        self.dequeue(slot)
        self.enqueue(slot, ESTABLISHED)
        if self.sizes[ESTABLISHED] > self.capacity * 3 // 4:
            slot = at(self, self.oldest[ESTABLISHED])
            self.dequeue(slot)
            self.enqueue(slot, PROBATION)
