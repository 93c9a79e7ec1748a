from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from rimewatch.meter.app.parser cimport Message, Parser
from rimewatch.meter.core.cache cimport Cache
from rimewatch.meter.core.shares cimport Shares
from rimewatch.meter.core.span cimport Span, first
from rimewatch.meter.core.table cimport Slot, Table

cdef enum:
    CODES = 65536  # a function's code is below this
    PENDING = 1024
    HEAD_BYTES = 30

cdef enum:  # outcomes
    ACCEPTED
    REFUSED
    ABSENT  # refused, because there is no such function, unit or address

cdef enum:  # what a client may walk through
    FUNCTIONS
    UNITS
    ADDRESSES
    OUTPUTS

cdef struct Item:  # one thing that a request asks for
    int code
    uint32_t unit
    uint32_t space  # a table, data block or class
    uint32_t address
    uint32_t count  # of addresses; 0 where it has none
    uint32_t detail  # a hash of whatever else sets it apart from other items
    Span name  # of a tag, topic or block
    Py_ssize_t stem  # the bytes of the name that make its area; 0 for all
    uint64_t tag  # what its answer will repeat
    bint unconfirmed

cdef struct Run:  # see `Probing`
    int64_t latest
    int64_t latest_output
    uint64_t last_probe
    uint32_t failed[4]
    uint32_t found[4]
    uint32_t revisited
    uint32_t changes
    bint suspect

cdef struct Pair:  # a client and a device
    Slot slot
    int64_t read_at
    int64_t minute
    uint32_t writes
    uint32_t writes_before
    uint32_t next_mark
    bint answers
    bint polls  # it has made the same read twice
    Run run

cdef struct Pending:  # a request whose answer matters
    uint64_t key
    uint64_t probe
    int64_t time
    int code
    uint8_t novel  # a bit for each of FUNCTIONS to OUTPUTS
    uint8_t reported

cdef struct Head:  # a parser's state: the start of a request that its own transport layer has cut up
    uint8_t size
    uint8_t parsed
    uint8_t bytes[HEAD_BYTES]

cdef inline Item new_item(int code, uint32_t unit, uint64_t tag) noexcept:
    return Item(code, unit, 0, 0, 0, 0, Span(NULL, 0), 0, tag, False)

cdef inline Span stem_of(Item* item) noexcept:
    return first(item.name, item.stem) if item.stem else item.name

cdef inline Span gather(Head* head, Span fragment, bint is_last) noexcept:
    """The start of the request, once enough of it has come. Before and after that, nothing."""
    cdef Span start = first(fragment, 0 if head.parsed else fragment.size)
    if not head.parsed and (head.size or (not is_last and fragment.size < HEAD_BYTES)):
        start = first(fragment, HEAD_BYTES - head.size)
        memcpy(head.bytes + head.size, start.bytes, start.size)
        head.size += start.size
        start = Span(&head.bytes[0], head.size if is_last or head.size == HEAD_BYTES else 0)
    head.parsed = not is_last and (head.parsed or start.size > 0)
    if is_last:
        head.size = 0
    return start

cdef str words(Span span)

cdef class Industrial(Parser):
    cdef int port
    cdef object memory
    cdef Table pairs
    cdef Cache probes, reported
    cdef Pending* pending
    cdef uint64_t* counts
    cdef uint8_t* effects  # by code, each with the bit of READ flipped, so that pages of zeros mean that
    cdef str via  # while a forwarded request is read: who passed it on
    cdef Shares shares
    cdef int64_t overloaded_until
    cdef uint64_t cut
    cdef int awaited  # entries of `pending` in use ...
    cdef int64_t awaited_until  # ... and when the latest is given up

    cdef bint is_unmistakable(self, Message* message) except *
    cdef int read(self, Message* message) except *
    cdef int effect_of(self, int code) noexcept
    cdef void count(self, int code) noexcept
    cdef int request(self, Message* message, Item* item) except -1
    cdef int answer(self, Message* message, uint64_t tag, int outcome) except -2
    cdef int identify(self, Message* message, str maker, str model, str firmware, bint is_module) except -1
    cdef bint is_news(self, Message* message, uint64_t key, int64_t interval) noexcept

    cdef Pair* pair_of(self, Message* message, bint from_client) noexcept
    cdef int report_write(self, Message* message, Pair* pair, Item* item, uint64_t key) except -1
    cdef int report(self, Message* message, Pair* pair, Item* item, uint32_t address, uint64_t key) except -1
    cdef int probe(self, Message* message, Pair* pair, Item* item, uint64_t probe) except -1
    cdef bint is_first(self, uint64_t key, int64_t now) noexcept
    cdef int report_run(self, Message* message, Pair* pair, bint from_client) except -1
    cdef int emit_for_client(self, Message* message, bint from_client, object kind, tuple fields) except -1
    cdef bint can_report(self, Message* message, Pair* pair, int lane) except -1
