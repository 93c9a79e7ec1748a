cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from rimewatch.meter.app.parser cimport Message, Session
from rimewatch.meter.core.table cimport Key, Slot, Table
from rimewatch.meter.core.window cimport Window

cdef enum:
    OFFERS = 10  # keys and methods that an honest client may go through on one connection
    REMEMBERED = 16  # credentials; a gateway may have one for each of its devices

cdef enum:  # `Session.logs_in`
    NO_LOGIN
    TRYING
    IN_DOUBT  # refused, unless a success follows
    RETRYING  # the same login as before

cdef struct Doubt:  # whether a client's record of failures may be the work of somebody who forged its address
    int64_t raised_at  # the latest attempt on a connection that proved nothing
    uint32_t proven_refusals  # since the first such attempt

cdef struct Account:  # one client's logins at one service
    Slot slot
    Doubt doubt
    Window tries_1m
    Window tries_1h
    Window failed_1h
    Window accepted_1h
    uint32_t credentials[REMEMBERED]  # the latest first
    uint32_t believed  # the last that seemed to be accepted
    int64_t tried_at
    int64_t offered_at  # any try with a hidden password, repeats too
    int64_t round_began  # a round is one go at logging in, whatever the number of keys and methods offered
    int64_t pause  # between the two rounds before
    int64_t retrying_since
    int64_t reported_at
    int64_t listed_at  # among the sprayer's hosts
    int64_t guessed_at  # among those where it guessed
    uint32_t retries  # refused repeats since the last success
    uint16_t round_tries
    uint16_t guesses  # rounds, or different passwords, since the last success
    uint8_t repeats  # this round is the last one over again
    uint8_t paced  # it was listed a while after the host before it
    uint8_t was_shown  # the password of the try before could be seen
    uint8_t known  # the client has logged in here

cdef struct Sprayer:  # one client's logins on one port
    Slot slot
    Doubt doubt
    int64_t listed_at
    Window hosts_1h
    Window guessed_hosts_1h
    Window paced_hosts_1d

@cython.final
cdef class Accounts:
    cdef readonly Table accounts, sprayers
    cdef list events

    cdef Sprayer* sprayer_of(self, Key key, bint create) noexcept
    cdef bint is_verified(self, Session* session, Key key, int64_t now) noexcept
    cdef int count(self, Message* message) except -1
    cdef int refuse(self, Account* account, Message* message) except -1
    cdef int accept(self, Account* account, Message* message) except -1
    cdef void unlist(self, Account* account) noexcept
    cdef int emit(self, Account* account, Message* message, object kind, tuple fields) except -1
