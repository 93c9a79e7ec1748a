from rimewatch.meter.core.span cimport Span

cdef enum:  # what a client's first bytes say
    NAMES_SERVER  # TLS or HTTP with a host name, or too little of it to tell
    BARE_TLS
    BARE_HTTP
    BARE_REPORT  # HTTP that hands something in: a body, or a query
    OTHER

cdef Span server_name(Span data) noexcept
cdef bint is_request(Span data) noexcept
cdef bint offers_protocols(Span hello) noexcept
cdef int greeting_of(Span data) noexcept
