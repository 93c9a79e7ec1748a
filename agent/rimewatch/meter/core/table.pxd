cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:  # tiers
    CROWD  # newcomers during a flood, which push out only each other
    PROBATION  # seen once
    ESTABLISHED

cdef struct Key:
    uint64_t a_hi
    uint64_t a_lo
    uint64_t b_hi
    uint64_t b_lo
    uint32_t ports
    uint32_t proto
    uint64_t segment

cdef struct Slot:  # the first member of every entry
    Key key
    uint64_t serial  # 0 once removed
    uint32_t older  # a place, or 0
    uint32_t newer
    uint32_t hash
    uint16_t used_at  # the table's `tick`
    uint8_t tier

cdef struct Bucket:
    uint32_t hash
    uint32_t place  # of the entry, in words from the first bucket; 0 if the bucket is empty

cdef struct Link:  # a pointer that knows when its entry has gone
    Slot* slot
    uint64_t serial

@cython.final
cdef class Table:
    cdef object memory
    cdef char* entries
    cdef Bucket* buckets
    cdef uint64_t bucket_count
    cdef uint32_t spare
    cdef uint32_t oldest[3]
    cdef uint32_t newest[3]
    cdef Py_ssize_t sizes[3]
    cdef uint64_t secret[8]
    cdef size_t stride
    cdef Py_ssize_t touched
    cdef readonly Py_ssize_t capacity, used
    cdef uint64_t inserted
    cdef uint16_t tick  # in quarters of an hour. While it stands still, nothing is forgotten.

    cdef uint32_t approach(self, Key* key) noexcept
    cdef bint expect(self, uint32_t hashed) noexcept
    cdef Slot* search(self, Key* key, uint32_t hashed) noexcept
    cdef void enter(self, Slot* slot) noexcept
    cdef void grow(self) noexcept
    cdef void enqueue(self, Slot* slot, int tier) noexcept
    cdef void dequeue(self, Slot* slot) noexcept
    cdef Slot* find(self, Key* key) noexcept
    cdef Slot* victim(self) noexcept
    cdef Slot* insert(self, Key* key, int tier) noexcept
    cdef void remove(self, Slot* slot) noexcept
    cdef void establish(self, Slot* slot) noexcept
