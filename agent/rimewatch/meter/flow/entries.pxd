# The entries of the context's tables. A "target" is a host and port, and a "dead" one has never answered this source.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from rimewatch.meter.core.sketch cimport Sketch
from rimewatch.meter.core.table cimport Key, Link, Slot
from rimewatch.meter.core.window cimport Window

cdef extern from *:  # the spans of the windows, in microseconds, which is too much for an enum
    const int64_t BRIEF "5000000LL"
    const int64_t MINUTE "60000000LL"
    const int64_t HOUR "3600000000LL"
    const int64_t DAY "86400000000LL"

cdef struct Budget:  # of snapshots
    int64_t since
    uint32_t asked
    uint32_t owed  # new flows skipped since the last sample

cdef struct Source:
    Slot slot
    Budget budget
    uint64_t last_hi  # its latest new target
    uint64_t last_lo
    Sketch dead
    Window flows_1m
    Window targets_1h
    Window dead_1h
    Window dead_near_1h
    Window dead_swept_1h
    uint8_t two_way  # the sensor has seen both directions of one of its flows
    uint8_t hears_neighbours  # ... and the answers of two of its neighbours to its ARP requests
    uint16_t first_neighbour  # the end of the address of the first of those

cdef struct Destination:
    Slot slot
    Budget budget
    uint64_t last_mac  # that the latest flow came from
    uint64_t last_source  # of the latest flow or junk packet
    Window sources_5s
    Window dead_flows_5s[2]  # other protocols, and UDP
    Window junk_5s[2]
    Window requests_5s
    Window half_open_1m
    Window excused_1m  # newcomers that it refused
    Window retrying_1m
    uint16_t popular_port  # by majority vote
    uint8_t votes
    uint8_t alive
    uint8_t two_way

cdef struct Pair:  # a source and a destination, with UDP apart from the rest
    Slot slot
    int64_t seen
    int64_t busy_at  # when it last sent so much that some of its flows may have been lost or evicted
    int64_t traced_at
    int64_t retried_at  # when it was last counted among the destination's retrying clients
    Sketch dead
    Window flows_5s
    Window junk_5s
    Window unanswered_5s
    Window retries_1m
    Window dead_1m
    Window dead_1h
    Window dead_1d
    Window dead_low_1h
    Window dead_padded_1h
    Window unused_1h
    uint16_t traced_port  # of the latest probe that ran out of hops
    uint8_t one_way_votes  # above 0 while its answers seem real, to questions that the sensor cannot see

cdef struct Block:  # the addresses tried in one /24
    uint64_t tried[4]
    int64_t since
    uint32_t prefix
    uint16_t hosts
    uint8_t strays

cdef struct Sweep:  # a source and a port
    Slot slot
    uint64_t last_hi  # its latest new host
    uint64_t last_lo
    Sketch dead
    Block block
    Window hosts_1h
    Window dead_1m
    Window dead_1h
    Window dead_near_1h

cdef struct Channel:  # a source and a target
    Slot slot
    Budget budget
    Link visitor
    int64_t seen
    int64_t dead_since
    int64_t answered_at  # for the first time
    Window flows_5s
    Window requests_5s
    Window held_1m
    Window stalled_1m
    uint8_t alive  # it has held a real exchange
    uint8_t failures  # connections in a row that were not accepted
    uint8_t retrying  # they were enough to call it that
    uint8_t named  # DNS gave its address
    uint8_t padded  # first tried with more payload than a port scan's probes carry
    uint8_t near  # to the source's previous new target
    uint8_t neighbour  # of the previous new host on this port
    uint8_t swept  # on a port where the source had met several dead hosts already
    uint8_t in_source  # it owns a bit of that entry's sketch
    uint8_t in_pair
    uint8_t in_sweep

cdef struct Asker:  # a host's UDP port that has sent a question
    Slot slot
    int64_t asked

cdef struct Visitor:  # a source and a web server that lacked a page for it
    Slot slot
    Sketch missed
    Window misses_1h
    Window served_1h

cdef union AnyEntry:
    Source source
    Destination destination
    Pair pair
    Sweep sweep
    Channel channel
    Visitor visitor

cdef struct Links:  # one connection's place in the context, and when it was counted there
    Key key  # from actor to target, with the target's port alone
    Link source
    Link destination
    Link pair
    Link sweep
    Link channel
    int64_t dead_at
    int64_t held_at
    int64_t stalled_at
    uint8_t echoes  # it only answers, so it is no act of its source; set before the connection is counted
    uint8_t unasked  # it began like an answer to nothing; set then too
    uint8_t named  # DNS gave the target's address
    uint8_t probes  # one of the first few tries of a target that has never held an exchange
    uint8_t seeks_neighbour  # ARP or its IPv6 twin; set before the connection is counted
    uint8_t to_group  # likewise
    uint8_t in_doubt  # it seeks a neighbour, whose answer the sensor may have missed
    uint8_t may_retry  # it has the looks of an honest client's SYN
    uint8_t is_junk
    uint8_t in_crowd
    uint8_t in_far_crowd
    uint8_t is_half_open

cdef void* blank() noexcept

cdef inline void* entry(Link link) noexcept:
    return <void*>link.slot if link.slot.serial == link.serial else blank()
