from rimewatch.meter.core.span cimport Span

cdef enum:  # the places in `TECHNIQUES`
    NONE
    SHELL
    TRAVERSAL
    JNDI
    SHELLSHOCK
    SQL
    CODE

cdef struct Match:
    int technique
    Py_ssize_t start  # of the few bytes that give it away
    Py_ssize_t end

cdef Match technique_in(Span value, bint in_url, bint is_command) noexcept
