# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False
"""Take the name in a DNS question apart, and say what kind of domain it lies under."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.meter.app.names.dnswire import HEADER_BYTES, MAX_LABELS, label_digest
from cython.cimports.rimewatch.meter.app.names.question import KEPT_LABELS, Question
from cython.cimports.rimewatch.meter.core.cache import mix
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, has, part, starts, u8
from cython.cimports.rimewatch.meter.core.span import label as text_of

LONGEST_NAME = cython.declare(cython.int, 255)
LONGEST_TLD = cython.declare(cython.int, 17)  # of those in use; a longer last label is data
LONGEST_DOMAIN = cython.declare(cython.int, 40)  # and so is a longer one before it
LONGEST_SERVICE = cython.declare(cython.int, 16)
NO_DOMAIN = cython.declare(cython.int, 2)  # the hash that all names without one share
ADDRESS_LABELS = cython.declare(cython.int, 32)  # of an IPv6 address, written backwards


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def label_from(name: Span, at: cython.int) -> Span:
    return part(name, at + 1, u8(name, at))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_address_part(label: Span) -> cython.bint:
    """Reverse look-ups and blocklists put an address in front, a byte or half of one to a label."""
    return label.size == 1 or (label.size <= 3 and ord("0") <= u8(label, 0) <= ord("9"))


@cython.cfunc
@cython.exceptval(check=False)
def domain_labels(name: Span, places: cython.pointer[uint8_t], count: cython.int) -> cython.int:
    """How many of the last labels are the domain: two, three as in example.co.uk, or none."""
    if count < 2 or u8(name, places[count - 1]) > LONGEST_TLD or u8(name, places[count - 2]) > LONGEST_DOMAIN:
        return 0
    if count == 2 or u8(name, places[count - 1]) != 2 or u8(name, places[count - 3]) > LONGEST_DOMAIN:
        return 2
    second: Span = after(name, places[count - 2])
    return 3 if starts(second, b"\2co|\3com|\3net|\3org|\2ac|\3edu|\3gov|\2go|\2or|\2ne|\3gob") else 2


def spell(name: Span) -> str:
    labels: list = []
    while 0 < u8(name, 0) < 64:
        labels.append(text_of(part(name, 1, u8(name, 0))))
        name = after(name, 1 + u8(name, 0))
    return "" if u8(name, 0) else ".".join(labels)


def read_question(data: Span, question: cython.pointer[Question]) -> cython.void:
    memset(question, 0, cython.sizeof(Question))
    name: Span = part(data, HEADER_BYTES, LONGEST_NAME)
    places = cython.declare(uint8_t[MAX_LABELS])
    count: cython.int = 0
    at: cython.int = 0
    while 0 < u8(name, at) < 64:
        places[count] = at
        count += 1
        at += 1 + u8(name, at)
    if u8(name, at) or not has(name, at, 1):
        return
    question.kind, question.end = be16(data, HEADER_BYTES + at + 1), HEADER_BYTES + at + 5
    front: cython.int = count - domain_labels(name, places, count)
    question.domain_hash = NO_DOMAIN
    i: cython.int
    for i in range(front, count):
        question.domain_hash = mix(question.domain_hash + 1, label_digest(label_from(name, places[i])))
    if front < count:
        question.domain = part(name, places[front], at - places[front])
    first: cython.int = 0
    while first < min(front, ADDRESS_LABELS) and is_address_part(label_from(name, places[first])):
        first += 1
    question.name_hash = question.domain_hash
    for i in range(first if first >= 4 else 0, front):
        label: Span = label_from(name, places[i])
        hashed: uint32_t = label_digest(label)
        question.count = min(question.count + 1, KEPT_LABELS)
        question.labels[question.count - 1] ^= hashed
        question.sizes[question.count - 1] += label.size
        question.front_bytes += label.size
        question.name_hash = mix(question.name_hash + 1, hashed)
        question.is_service |= u8(label, 0) == ord("_") and label.size <= LONGEST_SERVICE


def is_registered(question: cython.pointer[Question]) -> cython.bint:
    """Whether the name is a whole domain that anybody could register, perhaps after www. A LAN's own names are not."""
    if question.front_bytes > 3 or not question.domain.size:
        return False
    ending: Span = after(question.domain, 1 + u8(question.domain, 0))
    if u8(ending, 0) == 2 or ending.size > 1 + u8(ending, 0):  # a country's
        return True
    return ending.size == starts(
        ending, b"\3com|\3net|\3org|\4info|\3biz|\3xyz|\3top|\4name|\4club|\4site|\6online|\3pro|\4space|\3icu"
    )


def begins_with_number(data: Span) -> cython.bint:
    """Whether a question's first label is a serial number, in decimal or hexadecimal."""
    label: Span = label_from(data, HEADER_BYTES)
    at: cython.Py_ssize_t = 0
    while ord("0") <= u8(label, at) <= ord("9") or ord("a") <= u8(label, at) | 32 <= ord("f"):
        at += 1
    return at == label.size >= 4


def looks_made_up(question: cython.pointer[Question]) -> cython.bint:
    """Whether the domain has four letters or digits in a row with no vowel, as few that people choose do."""
    name: Span = label_from(question.domain, 0)
    run: cython.int = 0
    i: cython.Py_ssize_t
    for i in range(name.size):
        run = 0 if starts(after(name, i), b"a|e|i|o|u|y|-") else run + 1
        if run >= 4:
            return True
    return False


def is_reputation_service(question: cython.pointer[Question]) -> cython.bint:
    """These security products really do carry their look-ups in DNS."""
    return (
        0
        < question.domain.size
        == starts(
            question.domain,
            b"\10sophosxl\3net|\6mcafee\3com|\2e5\2sk|\12trendmicro\3com|\10spamhaus\3org|\10spamhaus\3net|\5cymru\3com|"
            b"\12senderbase\3org|\15barracudabrts\3com|\10webcfs00\3com|\5surbl\3org|\5uribl\3com|\6rspamd\3com",
        )
    )


def is_dynamic(question: cython.pointer[Question]) -> cython.bint:
    """Anybody can have a name under these for nothing, and point it anywhere, so it says nothing of its owner."""
    return question.count == 1 and 0 < question.domain.size == starts(
        question.domain,
        b"\7duckdns\3org|\4ddns\3net|\5hopto\3org|\5zapto\3org|\5sytes\3net|\5no-ip\3org|\5no-ip\3biz|\6dyndns\3org|"
        b"\4dynu\3net|\4mooo\3com|\11servebeer\3com|\5myftp\3biz|\7portmap\2io|\10ddnsking\3com|\4ydns\2eu",
    )
