from libc.stdint cimport uint8_t, uint16_t, uint32_t

from rimewatch.meter.layout cimport Packet
from rimewatch.meter.core.octets cimport Octets

cdef enum:  # what a TCP connection speaks
    UNKNOWN
    OPAQUE
    HTTP
    MQTT
    SSH
    TELNET
    LINES  # FTP, SMTP, POP3, IMAP, Redis
    RDP
    VNC
    MYSQL
    POSTGRES
    SMB

cdef struct Dialogue:
    uint32_t credentials  # a running hash of what the client offers; the text itself is never kept
    uint32_t volume
    uint16_t mark  # SSH: size of the server's first encrypted reply. Others: a verdict or password is awaited.
    uint8_t service
    uint8_t looks  # payloads seen, up to 255
    uint8_t client_spoke_last
    uint8_t logged_in

cdef struct Heard:  # what one packet told
    uint32_t requests
    uint32_t credentials  # 0 where they cannot be seen
    bint tried
    bint accepted

cdef void hear(Dialogue* state, Octets payload, Packet* packet, bint client, Heard* heard) except *
cdef void hear_ssh_server(Dialogue* state, uint32_t length, Heard* heard) noexcept
