from libc.stdint cimport int64_t, uint32_t, uint64_t

from rimewatch.meter.layout cimport Packet
from rimewatch.meter.core.octets cimport Octets

# What opening a header gives: the EtherType of what follows, or one of these.
cdef enum:
    IPV4 = 0x0800
    ARP = 0x0806
    WIFI = 0x2452
    ETHERNET = 0x6558
    IPV6 = 0x86DD
    PPP = 0x880B
    DECODED = 0x10000
    # The skips, in the order of their names in decoder.py.
    NOT_IP
    TRUNCATED
    MALFORMED
    UNKNOWN_LINK
    ENCRYPTED
    TOO_DEEP
    COPY
    OVERHEAD

cdef enum:
    MAX_TAGS = 16  # VLAN tags, MPLS labels and the like before one IP header
    MAX_EXTENSIONS = 16  # IPv6 extension headers
    MAX_TUNNELS = 4

cdef enum:
    ICMP = 1
    TCP = 6
    UDP = 17
    GRE = 47
    ICMPV6 = 58
    SCTP = 132
    PROTO_ARP = 256
    PROTO_LINK = 257

# What the decoder needs to know of a packet, but the meter does not.
cdef struct Detail:
    uint32_t ident  # IPv4's identification; IPv6's fragment identification or flow label
    uint32_t position  # of a fragment in its datagram
    uint32_t checksum  # the transport's
    uint32_t header  # the size that a TCP header claims, if this packet says
    uint32_t ttl

cdef class Cursor(Octets):
    cdef Py_ssize_t at
    cdef Py_ssize_t end  # of the captured bytes
    cdef int64_t wire_end  # where they would end without a snap length
    cdef Packet* packet
    cdef Detail detail

cdef inline bint has(Cursor c, Py_ssize_t size) noexcept:
    return c.at + size <= c.end
