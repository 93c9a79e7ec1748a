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
    Slot* chain
    Slot* older
    Slot* newer
    uint64_t serial  # 0 once removed
    uint32_t bucket
    uint16_t used_at  # the table's `tick`
    uint8_t tier

cdef struct Link:  # a pointer that knows when its entry has gone
    Slot* slot
    uint64_t serial

@cython.final
cdef class Table:
    cdef object memory
    cdef char* entries
    cdef Slot** buckets
    cdef Slot* spare
    cdef Slot* oldest[3]
    cdef Slot* newest[3]
    cdef Py_ssize_t sizes[3]
    cdef uint64_t secret[13]
    cdef size_t stride
    cdef int shift
    cdef Py_ssize_t touched
    cdef readonly Py_ssize_t capacity, used
    cdef uint64_t inserted
    cdef uint16_t tick  # in quarters of an hour. While it stands still, nothing is forgotten.

    cdef uint32_t bucket_of(self, Key* key) noexcept
    cdef void enqueue(self, Slot* slot, int tier) noexcept
    cdef void dequeue(self, Slot* slot) noexcept
    cdef Slot* find(self, Key* key) noexcept
    cdef Slot* victim(self) noexcept
    cdef Slot* insert(self, Key* key, int tier) noexcept
    cdef void remove(self, Slot* slot) noexcept
    cdef void establish(self, Slot* slot) noexcept
