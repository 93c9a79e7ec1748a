# How a parser tells of a login. By sizes and timing alone, guessing passwords looks just like polling.

from libc.stdint cimport uint32_t

from rimewatch.meter.app.parser cimport Message

cdef enum:
    SESSION_BYTES = 20000  # more than any refused login moves

cdef inline void attempt(Message* message, uint32_t credentials) noexcept:
    """Count a try. `credentials` is their hash, or 0 where they are hidden; the text itself is never kept."""
    message.counts.tried, message.counts.credentials = True, credentials

cdef inline void refuse(Message* message, uint32_t credentials, bint counted) noexcept:
    """The server has said no. Unless it was `counted` when it was made, the try counts now."""
    message.counts.refused, message.counts.credentials = True, credentials
    message.counts.tried |= not counted

cdef inline void accept(Message* message) noexcept:
    """The login has succeeded, and the rest of the flow is of no interest."""
    message.counts.accepted = message.session.done = True

cdef inline void accept_if_bulky(Message* message, uint32_t* volume) noexcept:
    volume[0] += message.length
    if volume[0] > SESSION_BYTES and not message.counts.tried:
        accept(message)
