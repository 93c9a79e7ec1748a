# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""What devices say that they are. Parsers pass the words on, and `site/kind_rules.py` knows what they mean."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.core.cache import mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND
from cython.cimports.rimewatch.meter.core.span import Span, after, copy, find, first, until

from rimewatch.meter.layout import AppEvent

REFRESH = cython.declare(int64_t, 1800 * SECOND)
LONGEST = cython.declare(cython.int, 200)


class Statement(AppEvent):
    source: str  # a key of `kind_rules.RULES`
    text: str  # its fields, with "; " between them
    name: str = ""
    mac: int = 0  # whom it is about, if that may not be the sender


def text_of(span: Span) -> str:
    return copy(first(span, LONGEST)).decode("utf-8", "replace").strip("\0 ")


def header(message: Span, names: cython.p_const_char) -> Span:
    """The value of a header as HTTP writes them. Each of the `names` begins with a newline and ends with a colon."""
    return until(after(message, find(message, names)), b"\r\n")


def is_unsaid(repeats: Repeats, message: cython.pointer[Message], subject: uint64_t) -> cython.bint:
    """Whether this is news from the sender's address, and within the budget."""
    return repeats.is_news(message.packet, mix(mix(subject + 1, message.packet.src_lo), 0), REFRESH)
