# Numbers that the flow table, the connection tracker and the context share.

cdef enum:
    SECOND = 1000000

cdef enum:
    ICMP = 1
    TCP = 6
    UDP = 17
    ICMP6 = 58
    ARP = 256
    LINK = 257

cdef enum:
    FIN = 1
    SYN = 2
    RST = 4
    PSH = 8
    ACK = 16
    URG = 32
