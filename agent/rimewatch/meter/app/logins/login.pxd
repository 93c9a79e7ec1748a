# How a parser tells of a login. By sizes and timing alone, guessing passwords looks just like polling.
#
# Credentials are kept only as 32 bits: 12 from a hash of the user, 19 from one of the password, and one that says
# whether the password was there to be hashed.

from libc.stdint cimport uint32_t

from rimewatch.meter.app.parser cimport Message

cdef enum:
    SESSION_BYTES = 20000  # more than any refused login moves

cdef enum:  # a reply's verdict
    UNDECIDED
    ACCEPTED
    REFUSED

cdef enum:  # in `Counts.accepted` and `Counts.refused`
    SURELY = 1
    PERHAPS = 2

cdef inline uint32_t hidden(uint32_t user) noexcept:
    """The same password gives other bytes each time, or none at all."""
    return user * 0x9E3779B1U >> 20 << 20

cdef inline uint32_t shown(uint32_t user, uint32_t password) noexcept:
    return hidden(user) | (password ^ user) * 0x9E3779B1U >> 12 | 1

cdef inline bint is_shown(uint32_t credentials) noexcept:
    return credentials & 1

cdef inline bint same_user(uint32_t one, uint32_t other) noexcept:
    return one >> 20 == other >> 20

cdef inline void attempt(Message* message, uint32_t credentials) noexcept:
    """Count a try as it is made, so that it shows even where the server's side does not."""
    message.counts.tried, message.counts.credentials = True, credentials

cdef inline void refuse(Message* message, uint32_t credentials, bint counted) noexcept:
    """The server has said no. Unless it was `counted` when it was made, the try counts now."""
    message.counts.refused, message.counts.credentials = SURELY, credentials
    message.counts.tried |= not counted

cdef inline void doubt(Message* message) noexcept:
    """Count a try whose verdict cannot be read. It was refused if the connection closes without a success."""
    message.counts.tried, message.counts.refused = True, PERHAPS

cdef inline void accept(Message* message) noexcept:
    """The login has succeeded, and the rest of the flow is of no interest."""
    message.counts.accepted, message.session.done = SURELY, True

cdef inline void accept_if_bulky(Message* message, uint32_t* volume) noexcept:
    volume[0] += message.length
    if volume[0] > SESSION_BYTES and not message.counts.tried:
        accept(message)
