# cython: language_level=3, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="valid-type, index"
"""Picks out the resets with which hosts refuse connections to the ports of controllers."""

import cython
from cython.cimports.rimewatch.meter.core.protocol import ACK, RST, TCP
from cython.cimports.rimewatch.meter.core.rows import first_row
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.layout import Rows
from rimewatch.ports import OF_CONTROLLERS

IS_INDUSTRIAL = cython.declare(cython.uchar[65536])
for _port in OF_CONTROLLERS:
    IS_INDUSTRIAL[_port] = True


def refusals(packets: Rows, most: cython.Py_ssize_t) -> list[int]:
    """The place among the packets of the first for each host, port and client."""
    rows = cython.cast(cython.pointer[Packet], first_row(packets, cython.sizeof(Packet)))
    firsts: dict = {}
    at: cython.Py_ssize_t
    for at in range(len(packets)):
        if rows[at].flags == RST | ACK and rows[at].proto == TCP and IS_INDUSTRIAL[rows[at].src_port]:
            firsts.setdefault((rows[at].src_lo, rows[at].dst_lo, rows[at].src_port), at)
            if len(firsts) == most:
                break
    return list(firsts.values())
