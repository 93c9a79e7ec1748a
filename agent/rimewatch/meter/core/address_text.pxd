from libc.stdint cimport uint64_t

cpdef str address(uint64_t hi, uint64_t lo)
cdef int parse(str text, uint64_t *hi, uint64_t *lo) except -1
