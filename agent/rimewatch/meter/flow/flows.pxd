cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from rimewatch.meter.app.parser cimport Session
from rimewatch.meter.flow.connection cimport Connection, Identity
from rimewatch.meter.flow.cic_stats cimport Record
from rimewatch.meter.flow.traffic cimport Tally
from rimewatch.meter.core.table cimport Key, Slot
from rimewatch.meter.core.timers cimport Timer

cdef struct Flow:
    Slot slot
    Timer timer
    int64_t stamp  # of the record's first packet
    int64_t expires
    int64_t sampled_at
    int64_t look_at  # when its next snapshot is due
    uint32_t fresh  # activity since the last snapshot
    uint8_t forward  # which end of the key is CICFlowMeter's source
    uint8_t rests  # how often its record has been written as settled ...
    uint8_t grown  # ... and whether it has had a packet since
    Connection connection
    Record record
    Tally tally

cdef struct Stub:  # what an expired record leaves for its continuation
    Slot slot
    Identity identity
    Session session
    int64_t connection_start
    int64_t last
    uint8_t forward
    uint8_t opening
    uint8_t talked
    uint8_t closed
    uint8_t over  # CICFlowMeter's CLOSED
    uint8_t has_data

cdef struct Upcoming:  # a packet whose flow is being fetched
    Key key
    uint32_t hash
    int sender  # its end of the key
