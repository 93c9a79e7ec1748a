cimport cython
from libc.stdint cimport uint8_t, uint64_t

from rimewatch.meter.core.bits cimport fold
from rimewatch.meter.decode.entries cimport Node
from rimewatch.meter.layout cimport Packet

@cython.final
cdef class Recent:
    cdef uint64_t[::1] buckets
    cdef uint8_t[::1] ring
    cdef uint64_t capacity, stride, serial, bucket_mask
    cdef uint64_t forgotten, aged  # serial numbers up to which entries are gone, and due to go
    cdef uint64_t secret[2]

    cdef Node* node(self, uint64_t serial) noexcept
    cdef void* search(self, uint64_t serial, uint64_t key) noexcept
    cdef void* find(self, uint64_t key) noexcept
    cdef void* find_older(self, void* entry) noexcept
    cdef void* add(self, uint64_t key) noexcept
    cdef void* renew(self, void* entry) noexcept
    cdef void approach(self, uint64_t key) noexcept
    cdef void expect(self, uint64_t key) noexcept
    cdef void age(self) noexcept
    cdef void* keep(self, void* found, uint64_t key) noexcept

cdef inline uint64_t mix(Recent table, uint64_t a, uint64_t b) noexcept:
    return fold(a ^ table.secret[0], b ^ table.secret[1])

cdef inline uint64_t source_key(Recent table, Packet* packet) noexcept:
    return mix(table, packet.src_hi, packet.src_lo)

cdef inline uint64_t target_key(Recent table, Packet* packet) noexcept:
    return mix(table, packet.dst_hi, packet.dst_lo)
