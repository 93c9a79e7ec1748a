from libc.stdint cimport uint32_t

from rimewatch.meter.core.span cimport Span

cdef enum:  # `Sign`
    DESCRIBES_HOST = 1 << 0
    POSTS_HOST = 1 << 1
    NAMES_USER = 1 << 2
    BARRED = 1 << 3
    WRAPPED = 1 << 4
    COMPRESSED = 1 << 5
    COMMANDED = 1 << 6
    FALSE_SERVICE = 1 << 7
    PLAIN_ON_TLS_PORT = 1 << 8
    RAW_ON_WEB_PORT = 1 << 9
    POLLS_FOR_NOTHING = 1 << 10
    POSTS_TO_NOTHING = 1 << 11
    MANY_HELLOS = 1 << 12
    ANTIQUE_TLS = 1 << 13
    SLOWS_DOWN = 1 << 14
    POSTS_NAME = 1 << 15
    BARE_HELLO = 1 << 16
    FALSE_BROWSER = 1 << 17
    ANTIQUE_BROWSER = 1 << 18
    ODD_PORT = 1 << 19
    NAMELESS = 1 << 20
    DYNAMIC_NAME = 1 << 21

cdef uint32_t signs_in_hello(Span hello) noexcept
cdef uint32_t signs_in_headers(Span headers) noexcept
cdef uint32_t signs_in_body(Span body, bint is_typed) noexcept
cdef uint32_t signs_in_message(Span data) noexcept
cdef bint is_command(Span data) noexcept
