# cython: language_level=3, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="valid-type, index, attr-defined, operator"
"""Searches the kept frames for those that bear on an incident."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t
from cython.cimports.rimewatch.capture.evidence.history import Entry
from cython.cimports.rimewatch.meter.core.rows import first_row

from rimewatch.capture.evidence.history import ENTRY
from rimewatch.meter.layout import Rows

ANY = cython.declare(int64_t, -1)  # which no field of an entry equals
LINK_HEADERS = cython.declare(cython.int, 22)  # bytes, with two VLAN tags
NOTHING = np.zeros(0, ENTRY)


@cython.final
@cython.cclass
class Selection:
    """The *offending* frames are like the one that the alert quotes. The rest of its subject's are *context*.

    Addresses and MACs are folded. A subject that `roams` may send its probes to any port, by any protocol.
    """

    subject: int64_t
    peer: int64_t
    mac: int64_t
    peer_mac: int64_t
    proto: int64_t
    port: int64_t
    roams: cython.bint

    def __init__(
        self,
        subject: int | None,
        mac: int | None,
        proto: int | None,
        *,
        peer: int | None = None,
        peer_mac: int | None = None,
        port: int | None = None,
        roams: bool = False,
    ) -> None:
        fields = [ANY if each is None else each for each in (subject, peer, mac, peer_mac, proto, port)]
        self.subject, self.peer, self.mac, self.peer_mac, self.proto, self.port = fields
        self.roams = roams

    def find(self, pieces: list[Rows], after: int64_t, until: int64_t) -> Rows:
        """Copies of its entries with a serial past `after` and a stamp up to `until`, in order, with `offends` set."""
        found = bytearray()
        at: cython.Py_ssize_t
        for piece in pieces:
            entries = cython.cast(cython.pointer[Entry], first_row(piece, cython.sizeof(Entry)))
            for at in range(len(piece) - 1, -1, -1):
                if entries[at].serial <= after:
                    break
                if self.may_concern(entries + at) and entries[at].stamp <= until:
                    entry: Entry = entries[at]
                    if self.judge(cython.address(entry)):
                        found += cython.cast(cython.p_char, cython.address(entry))[: cython.sizeof(Entry)]
        if not found:
            return NOTHING
        rows = np.frombuffer(found, ENTRY)
        return rows.take(rows["serial"].argsort())

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def may_concern(self, entry: cython.pointer[Entry]) -> cython.bint:
        return self.involves(entry) or entry.src_mac == self.peer_mac or self.subject == self.mac == ANY

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def involves(self, entry: cython.pointer[Entry]) -> cython.bint:
        return self.subject in (entry.src, entry.dst) or entry.src_mac == self.mac

    @cython.cfunc
    @cython.exceptval(check=False)
    def judge(self, entry: cython.pointer[Entry]) -> cython.bint:
        """Whether it is offending or context. `offends` is set to tell which."""
        alike: cython.bint = self.proto in (ANY, entry.proto) and self.port in (ANY, entry.src_port, entry.dst_port)
        if self.subject == self.mac == ANY:
            entry.offends = alike
            return alike
        involved: cython.bint = self.involves(entry)
        if self.peer_mac != ANY:  # its answers, and not the frames of its cyclic traffic, which no parser reads
            alike = alike and entry.kept > LINK_HEADERS
            involved = involved or (alike and entry.src_mac == self.peer_mac)
        alike = alike and self.peer in (ANY, entry.src, entry.dst)
        entry.offends = alike or (self.roams and (entry.bare or not entry.src_port))
        return involved
