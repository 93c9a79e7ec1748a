# cython: language_level=3, cdivision=True
# mypy: disable-error-code="attr-defined, has-type"
"""Timers, which fire in order of due time and then of their owners' creation.

They wait unsorted on a wheel, where setting and cancelling cost little. Only those that fall due soon are in a heap.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.core.timers import SPOKE_BITS, SPOKES, Pending, Timer


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def before(one: cython.pointer[Pending], other: cython.pointer[Pending]) -> cython.bint:
    return one.due < other.due or (one.due == other.due and one.order < other.order)


class Timers:
    def __init__(self, capacity: int) -> None:
        self.memory = np.empty((capacity + 1) * cython.sizeof(Pending), np.uint8)  # the root is at 1
        view: cython.uchar[::1] = self.memory
        self.heap = cython.cast(cython.pointer[Pending], cython.address(view[0]))

    def settle(self, item: Pending, place: cython.Py_ssize_t) -> cython.void:
        """Put `item` into the hole at `place`, moving the hole up or down as far as needed."""
        heap: cython.pointer[Pending] = self.heap
        step: cython.Py_ssize_t
        while True:
            step = place // 2
            if not (step and before(cython.address(item), heap + step)):
                step = place * 2
                step += step < self.size and before(heap + step + 1, heap + step)
                if step > self.size or not before(heap + step, cython.address(item)):
                    break
            heap[place] = heap[step]
            heap[place].timer.place = place
            place = step
        heap[place] = item
        item.timer.place = place

    def turn(self) -> cython.void:
        """Move the horizon on by one spoke."""
        timer: cython.pointer[Timer] = self.spokes[self.horizon >> SPOKE_BITS & SPOKES - 1]
        self.horizon += 1 << SPOKE_BITS
        while timer:
            following: cython.pointer[Timer] = timer.next
            if timer.due < self.horizon:
                self.set(timer, timer.due, timer.order)
            timer = following

    def set(self, timer: cython.pointer[Timer], due: int64_t, order: uint64_t) -> cython.void:
        self.cancel(timer)
        timer.due, timer.order = due, order
        if due < self.horizon:
            self.size += 1
            self.settle(Pending(due=due, order=order, timer=timer), self.size)
            return
        timer.linked_from = self.spokes + (due >> SPOKE_BITS & SPOKES - 1)
        timer.next, timer.linked_from[0] = timer.linked_from[0], timer
        if timer.next:
            timer.next.linked_from = cython.address(timer.next)
        self.on_wheel += 1

    def cancel(self, timer: cython.pointer[Timer]) -> cython.void:
        if timer.linked_from:
            timer.linked_from[0] = timer.next
            if timer.next:
                timer.next.linked_from = timer.linked_from
            timer.linked_from = cython.NULL
            self.on_wheel -= 1
        elif timer.place:
            self.size -= 1
            if timer.place <= self.size:
                self.settle(self.heap[self.size + 1], timer.place)
            timer.place = 0

    def next_due(self, now: int64_t) -> cython.pointer[Timer]:
        while not self.size and self.horizon <= now:
            if not self.on_wheel:
                self.horizon = now >> SPOKE_BITS << SPOKE_BITS
            self.turn()
        return self.heap[1].timer if self.size and self.heap[1].due <= now else cython.NULL
