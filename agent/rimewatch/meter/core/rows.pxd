# A typed memoryview of a structured array parses the array's format anew each time, which costs as much as metering
# a hundred packets. This checks only the size.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer

cdef inline void* first_row(object rows, size_t size) except? NULL:
    """Of a contiguous array, which the caller keeps alive."""
    cdef Py_buffer view
    cdef size_t expected = len(rows) * size
    PyObject_GetBuffer(rows, &view, PyBUF_SIMPLE)
    cdef void* first = view.buf
    cdef bint fits = <size_t>view.len == expected
    PyBuffer_Release(&view)
    if not fits:
        raise TypeError("the rows are of another kind")
    return first
