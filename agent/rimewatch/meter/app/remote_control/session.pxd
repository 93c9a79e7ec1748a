from rimewatch.meter.app.parser cimport Message, Parser
from rimewatch.meter.app.repeats cimport Repeats

cdef class ControlParser(Parser):
    cdef Repeats repeats

    cdef int tell(self, Message* message, object kind, str sign) except -1
