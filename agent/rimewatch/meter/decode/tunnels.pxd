from rimewatch.meter.decode.cursor cimport Cursor

cdef int open_tunnel(Cursor c) except -1
