cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from rimewatch.meter.app.dispatch cimport Dispatcher
from rimewatch.meter.core.cache cimport Cache, CacheEntry
from rimewatch.meter.core.table cimport Key, Slot, Table
from rimewatch.meter.flow.connection cimport Connection
from rimewatch.meter.flow.entries cimport HOUR

cdef struct Tally:  # what a flow has carried within one hour, and has yet to add to its link
    int64_t hour_end  # a stamp; 0 while the tally is empty
    int64_t first
    int64_t last
    uint64_t bytes[2]  # sent by each end of the flow's key
    uint8_t opened  # it holds the start of a connection

cdef struct LinkEntry:  # the key runs from client to server, with the server's port and the FOLDED bits in `ports`
    Slot slot
    int64_t first  # stamps; `last` is 0 while there is nothing to pass on
    int64_t last
    uint64_t client_mac
    uint64_t server_mac
    uint64_t to_server
    uint64_t to_client
    uint32_t connections
    uint32_t asked[3]
    uint8_t talked
    uint8_t passed_on

cdef inline bint is_of_hour(Tally* tally, int64_t stamp) noexcept:
    return <uint64_t>(tally.hour_end - 1 - stamp) < <uint64_t>HOUR

cdef inline void count_bytes(Tally* tally, int64_t stamp, int sender, uint32_t length) noexcept:
    tally.bytes[sender] += length
    tally.first, tally.last = min(tally.first, stamp), max(tally.last, stamp)

@cython.final
cdef class Traffic:
    cdef readonly Table links
    cdef readonly list counted
    cdef readonly uint64_t folded
    cdef Dispatcher parsers
    cdef Cache pairs, clients, servers
    cdef int64_t now, window
    cdef uint64_t made[2]

    cdef int64_t begin_hour(self, Tally* tally, int64_t stamp) noexcept
    cdef int book(self, Tally* tally, Key* key, Connection* connection, int64_t now) except -1
    cdef int client_end(self, Key* key, Connection* connection) noexcept
    cdef LinkEntry* entry_for(self, Key* key, bint talked) except NULL
    cdef CacheEntry* share(self, Cache shares, uint64_t key) noexcept
    cdef Slot* find_folded(self, Key* key, uint32_t end, uint64_t excess) noexcept
    cdef int pass_on(self, LinkEntry* link) except -1
