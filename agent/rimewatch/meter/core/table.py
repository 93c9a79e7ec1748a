# cython: language_level=3, cdivision=True
# mypy: disable-error-code="attr-defined, has-type"
"""A hash table of fixed size whose newcomers cannot push out its established entries.

Entries queue by age in three tiers. The established tier may fill three quarters of the table, and only
another established entry demotes one. Which entry goes never depends on the hash.
"""

import mmap
import os

import cython
from cython.cimports.libc.string import memcmp, memcpy, memset
from cython.cimports.rimewatch.meter.core.table import CROWD, ESTABLISHED, PROBATION, Key, Slot

SHORT_MEMORY = cython.declare(cython.ushort, 2 * 4)  # in ticks: as long as an hour's window fades
LONG_MEMORY = cython.declare(cython.ushort, 8 * 24 * 4)  # a weekly job's targets stay known


class Table:
    def __init__(self, stride: int, budget_bytes: float) -> None:
        self.stride = stride
        self.capacity = max(16, int(budget_bytes) // (stride + 16))
        bits = int(self.capacity).bit_length()
        self.shift = 64 - bits
        index_bytes = cython.sizeof(cython.p_void) << bits
        # Anonymous pages cost nothing until they are written, so a quiet network keeps the process small.
        self.memory = mmap.mmap(-1, index_bytes + self.capacity * stride, flags=mmap.MAP_PRIVATE)
        view: cython.uchar[::1] = self.memory
        self.buckets = cython.cast(cython.pointer[cython.pointer[Slot]], cython.address(view[0]))
        self.entries = cython.cast(cython.p_char, cython.address(view[index_bytes]))
        for i in range(13):
            self.secret[i] = int.from_bytes(os.urandom(8)) | 1

    def bucket_of(self, key: cython.pointer[Key]) -> cython.uint:
        """Pair-multiply-shift hashing: without the secret, nobody can choose keys that collide."""
        words: cython.p_uchar = cython.cast(cython.p_uchar, key)
        total: cython.ulonglong = 0
        word: cython.ulonglong = 0
        i: cython.int
        for i in range(6):
            memcpy(cython.address(word), words + 8 * i, 8)
            total += (self.secret[2 * i] + (word >> 32)) * (self.secret[2 * i + 1] + cython.cast(cython.uint, word))
        return ((total ^ total >> 32) * self.secret[12]) >> self.shift

    def enqueue(self, slot: cython.pointer[Slot], tier: cython.int) -> cython.void:
        slot.tier, slot.used_at = tier, self.tick
        slot.older = self.newest[tier]
        slot.newer = cython.NULL
        if slot.older:
            slot.older.newer = slot
        else:
            self.oldest[tier] = slot
        self.newest[tier] = slot
        self.sizes[tier] += 1

    def dequeue(self, slot: cython.pointer[Slot]) -> cython.void:
        if slot.older:
            slot.older.newer = slot.newer
        else:
            self.oldest[slot.tier] = slot.newer
        if slot.newer:
            slot.newer.older = slot.older
        else:
            self.newest[slot.tier] = slot.older
        self.sizes[slot.tier] -= 1

    def find(self, key: cython.pointer[Key]) -> cython.pointer[Slot]:
        slot: cython.pointer[Slot] = self.buckets[self.bucket_of(key)]
        while slot and memcmp(cython.address(slot.key), key, cython.sizeof(Key)):
            slot = slot.chain
        return slot

    def victim(self) -> cython.pointer[Slot]:
        """The entry that the next insertion would replace. While there is room, only a long-forgotten one."""
        tier: cython.int
        if self.used < self.capacity:
            for tier in range(3):
                slot: cython.pointer[Slot] = self.oldest[tier]
                memory: cython.ushort = LONG_MEMORY if tier == ESTABLISHED else SHORT_MEMORY
                if slot and cython.cast(cython.ushort, self.tick - slot.used_at) > memory:
                    return slot
            return cython.NULL
        return self.oldest[CROWD if self.sizes[CROWD] > self.capacity // 8 else PROBATION]

    def insert(self, key: cython.pointer[Key], tier: cython.int) -> cython.pointer[Slot]:
        """Add a zeroed entry to one of the two lower tiers, for a key that is not in the table."""
        slot: cython.pointer[Slot] = self.victim()
        if slot:
            self.remove(slot)
        if self.spare:
            slot = self.spare
            self.spare = slot.chain
        else:
            slot = cython.cast(cython.pointer[Slot], self.entries + self.touched * self.stride)
            self.touched += 1
        memset(slot, 0, self.stride)
        self.inserted += 1
        self.used += 1
        slot.key = key[0]
        slot.serial = self.inserted
        slot.bucket = self.bucket_of(key)
        slot.chain = self.buckets[slot.bucket]
        self.buckets[slot.bucket] = slot
        self.enqueue(slot, tier)
        return slot

    def remove(self, slot: cython.pointer[Slot]) -> cython.void:
        place: cython.pointer[cython.pointer[Slot]] = self.buckets + slot.bucket
        while place[0] != slot:
            place = cython.address(place[0].chain)
        place[0] = slot.chain
        self.dequeue(slot)
        slot.serial = 0
        slot.chain = self.spare
        self.spare = slot
        self.used -= 1

    def establish(self, slot: cython.pointer[Slot]) -> cython.void:
        """Make an entry the newest established one."""
        self.dequeue(slot)
        self.enqueue(slot, ESTABLISHED)
        if self.sizes[ESTABLISHED] > self.capacity * 3 // 4:
            slot = self.oldest[ESTABLISHED]
            self.dequeue(slot)
            self.enqueue(slot, PROBATION)
