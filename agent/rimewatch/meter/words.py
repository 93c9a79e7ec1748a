# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False
"""Look for words in the first bytes of a payload.

The bytes are copied in lower case, with NUL turned into 0x80, so that C's string functions see all of the copy and
nothing beyond it. `words` is one word, or several with `|` between them.
"""

import cython
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import strcspn
from cython.cimports.rimewatch.meter.core.octets import Octets, u8
from cython.cimports.rimewatch.meter.layout import Packet
from cython.cimports.rimewatch.meter.words import Text

FOLDED = cython.declare(cython.char[256])
for _byte in range(256):
    FOLDED[_byte] = cython.cast(cython.char, cython.cast(cython.int, bytes([_byte or 0x80]).lower()[0]))


def copy(payload: Octets, packet: cython.pointer[Packet], limit: cython.uint, text: cython.p_char) -> cython.int:
    """Fill `text` with up to `limit` bytes, and 32 NULs after them so that a look at a fixed place is always safe."""
    size: cython.Py_ssize_t = min(packet.captured, limit)
    i: cython.Py_ssize_t
    for i in range(size):
        text[i] = FOLDED[u8(payload, packet.offset + i)]
    for i in range(32):
        text[size + i] = 0
    return size


def starts(text: Text, words: Text) -> cython.bint:
    i: cython.size_t
    while True:
        i = 0
        while words[i] and words[i] != ord("|") and words[i] == text[i]:
            i += 1
        if not words[i] or words[i] == ord("|"):
            return True
        while words[i] and words[i] != ord("|"):
            i += 1
        if not words[i]:
            return False
        words += i + 1


def holds(text: Text, words: Text) -> cython.bint:
    while text[0] and not starts(text, words):
        text += 1
    return text[0] != 0


def mix(total: uint32_t, text: Text, stops: Text) -> uint32_t:
    """Add the text, up to the first of the characters in `stops`, to a running hash."""
    i: cython.size_t
    for i in range(strcspn(text, stops)):
        total = (total ^ cython.cast(cython.uchar, text[i])) * 16777619 + 1
    return total
