from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from rimewatch.meter.flow.cic_stats cimport Columns, Detail, Record, Spread
from rimewatch.meter.layout cimport Packet

cdef struct Original:
    Record record
    Detail detail
    Spread padded[2]  # payload lengths of each side, with Ethernet's padding
    uint32_t first_length[2]  # without that padding, and with it
    uint32_t later_data[2]  # forward packets with a payload, but for the first packet; likewise
    uint16_t last_window  # of the backward side
    uint8_t first_flags
    uint8_t flipped  # it began with a SYN-ACK, whose sender is then forward
    uint8_t ended

cdef void add_to_original(Original* row, Packet* packet, int64_t at, bint backward) noexcept
cdef void write_original(Original* row, bint padded, Columns* out) noexcept
