# cython: language_level=3, annotation_typing=False, wraparound=False, boundscheck=False, cdivision=True
# mypy: disable-error-code="valid-type, index, attr-defined, arg-type, assignment"
"""An address as text, and as the two halves that the packet path uses. `layout` offers both to Python."""

from ipaddress import IPv6Address
from socket import AF_INET6, inet_ntop, inet_pton

import cython
from cython.cimports.libc.stdint import uint64_t

# The latest texts are kept, so that an address is mostly one string, whose hash Python knows.
TEXTS = cython.declare(list, [None] * 2048)
HIS = cython.declare(uint64_t[2048])
LOS = cython.declare(uint64_t[2048])
OCTETS = cython.declare(list, [str(octet) for octet in range(256)])
ODD = cython.declare(uint64_t, 0x9E3779B97F4A7C15)


@cython.locals(place=uint64_t, text=str)
def address(hi: int, lo: int) -> str:
    place = (hi * ODD + lo) * ODD >> 53
    if HIS[place] == hi and LOS[place] == lo and TEXTS[place] is not None:
        return TEXTS[place]
    if hi:
        text = inet_ntop(AF_INET6, (cython.cast(object, hi) << 64 | lo).to_bytes(16))
    elif lo >> 32 == 0xFFFF:
        text = f"{OCTETS[lo >> 24 & 255]}.{OCTETS[lo >> 16 & 255]}.{OCTETS[lo >> 8 & 255]}.{OCTETS[lo & 255]}"
    else:  # the C library would write some of these with dots
        text = str(IPv6Address(lo))
    HIS[place], LOS[place], TEXTS[place] = hi, lo, text
    return text


@cython.locals(raw=bytes, octets=cython.p_uchar, at=cython.int)
def parse(text: str, hi: list[int], lo: list[int]) -> int:
    try:
        raw = inet_pton(AF_INET6, text.partition("%")[0] if ":" in text else "::ffff:" + text)
    except OSError:
        raise ValueError(f"{text!r} does not appear to be an IPv4 or IPv6 address") from None
    octets = raw
    hi[0] = lo[0] = 0
    for at in range(8):
        hi[0], lo[0] = hi[0] << 8 | octets[at], lo[0] << 8 | octets[8 + at]
    return 0


@cython.locals(hi=uint64_t, lo=uint64_t)
def halves(text: str) -> tuple[int, int]:
    """The inverse of `address`."""
    hi = lo = 0
    parse(text, cython.address(hi), cython.address(lo))
    return hi, lo
