# What the decoder remembers, each kind in its own `Recent` table.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef struct Node:  # comes before each entry
    uint64_t key
    uint64_t serial
    uint64_t older  # serial number of the next node in the bucket

cdef struct Sighting:
    int64_t stamp  # of the latest identical frame
    uint64_t link  # stands for both MACs
    uint32_t segment
    uint32_t gap  # between the latest two identical frames
    uint32_t repeats  # identical frames since the first
    uint8_t ttl
    uint8_t forwards  # forwarded copies that may still come
    uint8_t in_pairs  # the identical frames have come two by two so far

cdef struct Pair:
    int64_t asked  # stamp of the opener's latest packet
    int64_t answered  # stamp of the other host's latest packet in `segment`
    uint32_t segment  # of the opener's latest packet
    uint32_t far_segment  # where copies of the pair's packets appear; `segment` if nowhere
    bint opener  # which of the two hosts spoke first

cdef struct Datagram:
    int64_t stamp
    uint16_t proto
    uint16_t header  # of the transport, which tiny fragments spread out
    uint16_t src_port
    uint16_t dst_port
    uint8_t icmp_type
    uint8_t icmp_code

cdef struct Tunnel:
    int64_t stamp
    uint64_t src  # these five describe the latest inner packet
    uint64_t dst
    uint32_t length
    uint16_t src_port
    uint16_t dst_port
    int strangers  # packets from the start that were each unrelated to the last; -1 once one was related
