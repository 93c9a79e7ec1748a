# The engine's clock, which follows the packets' stamps but never runs backwards.
#
# When stamps step back, the clock goes on from where it was. If they then return to where they had been, the input is
# out of order, as when two taps are joined. From then on late stamps take no time, or each return would count as a
# pause and dilute every rate. Asking twice for one stamp gives the same answer.

from libc.stdint cimport int64_t

cdef extern from *:
    """
    #define CLOCK_ORIGIN (1LL << 40)
    """
    const int64_t ORIGIN "CLOCK_ORIGIN"  # the clock starts here, so that 0 can mean "never"

cdef enum:
    DISORDER = 2000000  # a stamp that is later than this is not just a little out of order
    DISTRUST = 60000000  # how long late stamps are expected after one has turned out to be late
    LONGEST_DETOUR = 10000000  # stamps that take longer to get back have simply caught up
    MOST_LATE = 64  # stamps in a row. More are a change of clock after all.

cdef struct Clock:
    int64_t offset  # from a stamp to the clock
    int64_t longest_pause  # a longer one is a step of the wall clock; 0 if any is believed
    int64_t last_stamp
    int64_t left_stamp  # the stamp from which they stepped back, or 0
    int64_t left_offset
    int64_t disordered_until
    int64_t late

cdef inline int64_t time_of(Clock* clock, int64_t stamp, int64_t now) noexcept:
    """`now` is where the clock stands, or 0 before the first stamp."""
    stamp = min(max(stamp, 0), ORIGIN << 18)  # the year 11,000: arithmetic stays far from overflow
    cdef int64_t ahead = stamp + clock.offset - now
    if not clock.late and -DISORDER <= ahead <= DISORDER and now:
        return stamp + clock.offset
    if not now:
        clock.offset = ORIGIN - stamp
    elif ahead < -DISORDER:
        clock.late += stamp != clock.last_stamp
        if now < clock.disordered_until and clock.late <= MOST_LATE:
            clock.last_stamp = stamp
            return now
        if now - clock.offset > clock.left_stamp:
            clock.left_stamp, clock.left_offset = now - clock.offset, clock.offset
        clock.offset = now - stamp
    elif ahead > DISORDER and clock.left_stamp and stamp >= clock.left_stamp:
        if now - (stamp + clock.left_offset) < LONGEST_DETOUR and not clock.longest_pause:
            clock.offset = max(now, stamp + clock.left_offset) - stamp
            clock.disordered_until = stamp + clock.offset + DISTRUST
        clock.left_stamp = 0
    if now and clock.longest_pause and stamp + clock.offset - now > clock.longest_pause:
        clock.offset = now - stamp
    if clock.late and now < clock.disordered_until and clock.late <= MOST_LATE:
        clock.disordered_until = now + DISTRUST
    clock.last_stamp, clock.late = stamp, 0
    return stamp + clock.offset
