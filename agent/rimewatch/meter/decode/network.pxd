from rimewatch.meter.decode.cursor cimport Cursor

cdef int open_network(Cursor c, int kind) except -1
