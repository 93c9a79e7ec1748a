from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

# The C side of ENTRY in history.py.
cdef struct Entry:
    int64_t serial
    int64_t stamp
    int64_t at
    uint32_t src
    uint32_t dst
    uint32_t src_mac
    uint32_t length
    uint16_t kept
    uint16_t link
    uint16_t vlan
    uint16_t proto
    uint16_t src_port
    uint16_t dst_port
    uint8_t bare
    uint8_t in_bulk
    uint8_t offends
