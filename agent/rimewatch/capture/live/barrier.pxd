# The kernel fills the ring from another core, and ARM may reorder our reads and writes around its status word.

cdef extern from *:
    """
    #define rimewatch_fence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
    """
    void fence "rimewatch_fence"() noexcept nogil
