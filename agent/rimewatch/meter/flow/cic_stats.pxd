from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from rimewatch.meter.layout cimport Packet

cdef enum:
    REMEMBERED = 8  # packets in each direction that a retransmission is compared with

cdef enum:  # CICFlowMeter's TCP states
    OPEN
    ONE_FIN
    BOTH_FINS
    CLOSED

cdef struct Spread:
    double count
    double total
    double mean
    double squares  # sum of squared differences from the mean
    double least
    double most

cdef struct Side:
    Spread lengths
    Spread gaps
    int64_t last
    int64_t last_data
    int64_t run_start  # of the data packets that may become a bulk
    int64_t bulk_time
    uint64_t run_bytes
    uint64_t bulk_bytes
    uint64_t header_bytes
    uint32_t run_packets
    uint32_t bulk_packets
    uint32_t bulks
    uint32_t data_packets
    uint32_t pushes
    uint32_t urgents
    uint32_t resets
    uint32_t repeats
    uint32_t recent[REMEMBERED]
    uint16_t window
    uint16_t least_header

cdef struct Detail:
    Side sides[2]  # forward, backward
    Spread gaps
    Spread active
    Spread idle
    int64_t burst_start
    uint32_t flags[8]
    uint32_t pauses
    void* original  # an `Original`, while some model reads one

cdef struct Record:
    Detail* detail  # NULL while only the cheap columns are read
    int64_t start
    int64_t last
    int64_t connection_start
    uint64_t bytes[2]
    uint32_t packets[2]
    uint16_t proto
    uint8_t fins[2]
    uint8_t state
    uint8_t icmp_type
    uint8_t icmp_code

cdef struct Summary:  # of a Spread
    double max
    double min
    double mean
    double std

cdef struct SideColumns:
    Summary length
    Summary iat
    double packets
    double bytes
    double iat_total
    double pushes
    double urgents
    double resets
    double header_bytes
    double packet_rate
    double segment_size
    double bulk_bytes
    double bulk_packets
    double bulk_rate
    double subflow_packets
    double subflow_bytes
    double window
    double data_packets
    double least_header
    double repeats

cdef struct Columns:  # the catalogue's MEASUREMENTS
    SideColumns fwd
    SideColumns bwd
    Summary length
    Summary iat
    Summary active
    Summary idle
    double duration
    double byte_rate
    double packet_rate
    double length_variance
    double fin
    double syn
    double rst
    double psh
    double ack
    double urg
    double ece
    double cwr
    double down_up_ratio
    double packet_size
    double icmp_code
    double icmp_type
    double repeats
    double connection_time

cdef void note(Spread* spread, double value) noexcept
cdef Spread pooled(Spread* one, Spread* other) noexcept
cdef void begin_record(Record* record, Detail* detail, Packet* packet, int64_t at, bint backward) noexcept
cdef void add_packet(Record* record, Packet* packet, int64_t at, bint backward) noexcept
cdef void write_counters(Record* record, Columns* out) noexcept
cdef void write_detail(Record* record, Columns* out) noexcept
