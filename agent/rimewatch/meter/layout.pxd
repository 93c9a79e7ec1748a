# The C side of the arrays in layout.py. Field order and types must match.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef struct Frame:
    int64_t stamp
    uint32_t offset
    uint32_t captured
    uint32_t length
    uint16_t link
    uint16_t vlan

cdef struct Packet:
    int64_t stamp
    int64_t time
    uint64_t src_hi
    uint64_t src_lo
    uint64_t dst_hi
    uint64_t dst_lo
    uint64_t src_mac
    uint64_t dst_mac
    uint32_t segment
    uint32_t offset
    uint32_t captured
    uint32_t length
    uint32_t seq
    uint32_t ack
    uint32_t digest
    uint16_t src_port
    uint16_t dst_port
    uint16_t proto
    uint16_t header
    uint16_t window
    uint16_t harmless
    uint8_t flags
    uint8_t icmp_type
    uint8_t icmp_code
    uint8_t fragment
    uint8_t ttl
    uint8_t tunnelled

cdef struct Sample:
    int64_t stamp
    int64_t time
    int64_t start
    uint64_t src_hi
    uint64_t src_lo
    uint64_t dst_hi
    uint64_t dst_lo
    uint64_t src_mac
    uint64_t dst_mac
    uint64_t flow
    uint64_t src_bytes
    uint64_t dst_bytes
    uint32_t src_packets
    uint32_t dst_packets
    uint32_t segment
    uint32_t weight
    uint16_t src_port
    uint16_t dst_port
    uint16_t proto
    uint8_t icmp_type
    uint8_t icmp_code
    uint8_t opening
    uint8_t talked
    uint8_t first
    uint8_t reversed
    uint16_t sources
    uint16_t targets
    uint8_t verified
