# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined"
"""A hash table that remembers its latest entries and forgets the oldest.

Entries sit in a ring, and each bucket chains them from newest to oldest by serial number. A chain ends at the first
serial that the ring has overwritten, so nothing is ever deleted, and what is forgotten depends only on the order of
arrival. Keys are 64-bit fingerprints made with `mix`, whose secret keeps a sender from aiming at a bucket.
"""

import os

import cython
import numpy as np
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memmove
from cython.cimports.rimewatch.meter.core.bits import fetch, prefetch
from cython.cimports.rimewatch.meter.decode.entries import Node

BUCKETS_PER_ENTRY = 2


class Recent:
    def __init__(self, entry_bytes: int, memory_bytes: float) -> None:
        self.stride = cython.sizeof(Node) + (entry_bytes + 7) // 8 * 8
        fitting = int(memory_bytes / (self.stride + 8 * BUCKETS_PER_ENTRY))
        self.capacity = 1 << max(fitting, 16).bit_length() - 1
        self.ring = np.zeros(self.capacity * self.stride, np.uint8)
        self.buckets = np.zeros(self.capacity * BUCKETS_PER_ENTRY, np.uint64)
        self.bucket_mask = self.buckets.shape[0] - 1
        self.serial = self.forgotten = self.aged = self.capacity  # the 0 of an empty bucket is already too old
        self.secret[0], self.secret[1] = int.from_bytes(os.urandom(8)), int.from_bytes(os.urandom(8))

    def node(self, serial: uint64_t) -> cython.pointer[Node]:
        return cython.cast(cython.pointer[Node], cython.address(self.ring[(serial & self.capacity - 1) * self.stride]))

    def search(self, serial: uint64_t, key: uint64_t) -> cython.p_void:
        while serial > self.forgotten:
            node: cython.pointer[Node] = self.node(serial)
            if node.key == key:
                return node + 1
            serial = node.older
        return cython.NULL

    def find(self, key: uint64_t) -> cython.p_void:
        """The newest entry under this key, or NULL."""
        return self.search(self.buckets[key & self.bucket_mask], key)

    def find_older(self, entry: cython.p_void) -> cython.p_void:
        """The next entry under the same key, or NULL."""
        node: cython.pointer[Node] = cython.cast(cython.pointer[Node], entry) - 1
        return self.search(node.older, node.key)

    def add(self, key: uint64_t) -> cython.p_void:
        """A new entry in place of the table's oldest, whose bytes it still holds."""
        self.serial += 1
        self.forgotten = max(self.forgotten, self.serial - self.capacity)
        node: cython.pointer[Node] = self.node(self.serial)
        node.key, node.serial, node.older = key, self.serial, self.buckets[key & self.bucket_mask]
        self.buckets[key & self.bucket_mask] = self.serial
        return node + 1

    def renew(self, entry: cython.p_void) -> cython.p_void:
        """Keep an entry that is in use: move it to the front once it is aged or half way round the ring."""
        node: cython.pointer[Node] = cython.cast(cython.pointer[Node], entry) - 1
        if node.serial > self.aged and self.serial - node.serial < self.capacity // 2:
            return entry
        key: uint64_t = node.key
        node.key = 0
        return memmove(self.add(key), entry, self.stride - cython.sizeof(Node))

    def keep(self, found: cython.p_void, key: uint64_t) -> cython.p_void:
        """Renew what `find` gave, or add an entry if it gave none."""
        return self.renew(found) if found else self.add(key)

    def approach(self, key: uint64_t) -> cython.void:
        """Start to fetch a key's bucket from memory, so that the waits of several searches overlap."""
        prefetch(cython.address(self.buckets[key & self.bucket_mask]))

    def expect(self, key: uint64_t) -> cython.void:
        """Likewise its newest entry, once the bucket has come."""
        fetch(self.node(self.buckets[key & self.bucket_mask]), self.stride + 8)

    def age(self) -> cython.void:
        """Forget what was not added or renewed since the last call. Short chains save a search its cache misses."""
        self.forgotten, self.aged = max(self.forgotten, self.aged), self.serial
