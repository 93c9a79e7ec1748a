# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Logins in web forms: the fields of a query, a JSON object or a multipart body, and what the answer suggests."""

import cython
from cython.cimports.rimewatch.meter.app.logins.login import ACCEPTED, REFUSED, UNDECIDED
from cython.cimports.rimewatch.meter.app.web.forms import Form
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    Words,
    after,
    digest,
    find,
    first,
    holds,
    lower,
    starts,
    u8,
    until,
)

NAME_BYTES = cython.declare(cython.int, 12)  # of a field's name, the last ones are looked at


@cython.cfunc
@cython.exceptval(check=False)
def ends_in(name: Span, word: Words, size: cython.int) -> cython.bint:
    """`user_pass` and `userPass` end in the word "pass". `compass` does not."""
    at: cython.Py_ssize_t = name.size - size
    if starts(after(name, at), word) != size:
        return False
    return not ord("a") <= lower(u8(name, at - 1)) <= ord("z") or u8(name, at) < ord("a") <= u8(name, at - 1)


@cython.cfunc
@cython.exceptval(check=False)
def take_field(name: Span, value: Span, form: cython.pointer[Form]) -> cython.void:
    if not value.size:
        return
    is_plain: cython.bint = starts(after(name, name.size - 8), b"password") or ends_in(name, b"passwd", 6)
    if is_plain or ends_in(name, b"pass", 4) or ends_in(name, b"pwd", 3) or ends_in(name, b"pw", 2):
        form.password, form.is_plain = form.password or digest(1, value), form.is_plain or is_plain
    elif holds(name, b"user|login|mail|account|uname|usr") or ends_in(name, b"log", 3):
        form.user = form.user or digest(1, value)


def read_form(text: Span, form: cython.pointer[Form]) -> cython.void:
    """Add to `form` the first user and password among `name=value`, `"name": "value"` and a part's `name="name"`."""
    at: cython.Py_ssize_t
    for at in range(text.size):
        mark: cython.int = u8(text, at)
        if mark != ord("=") and mark != ord('"'):
            continue
        name: Span = first(text, at)
        value: Span = after(text, at + 1)
        if mark == ord("="):
            value = until(value, b"& \r\n")
            name.size -= starts(after(name, at - 3), b"%5d") or starts(after(name, at - 1), b"]")  # user[password]
        elif starts(value, b':"|: "| : "'):
            value = until(after(value, starts(value, b':"|: "| : "')), b'"')
        elif starts(value, b"\r\n\r\n|\r\ncontent-"):
            value = until(after(value, find(value, b"\r\n\r\n")), b"\r")
        else:
            continue
        start: cython.Py_ssize_t = name.size
        while start > max(0, name.size - NAME_BYTES) and u8(name, start - 1) not in b'&?"= \n':
            start -= 1
        take_field(after(name, start), value, form)


def form_verdict(status: cython.int, response: Span) -> cython.int:
    """A form has no status for a wrong password. Success usually leads elsewhere, or hands out a session."""
    if status in (401, 403):
        return REFUSED
    if status in (302, 303):
        location: Span = until(after(response, find(response, b"\nlocation:")), b"\r\n")
        barred: cython.bint = holds(location, b"locked|lockout|captcha|banned|throttl|toomany|too-many|too_many")
        return REFUSED if barred or holds(location, b"login|logon|signin|sign_in|error|fail|denied") else ACCEPTED
    body: Span = after(response, find(response, b"\r\n\r\n"))
    if holds(body, b"invalid|incorrect|wrong|failed|denied"):
        return REFUSED
    has_session: cython.bint = holds(response, b"\nset-cookie:") or holds(body, b'token"|session')
    is_page: cython.bint = holds(response, b"text/html") and not holds(response, b"\ncontent-length: 0")
    return ACCEPTED if 200 <= status < 300 and has_session and not is_page else UNDECIDED
