from rimewatch.meter.decode.cursor cimport Cursor

cdef int open_link(Cursor c, int link) except -1
cdef int open_tags(Cursor c, int kind, int vlan) except -1
