# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False
"""Spot requests and login attempts in the first bytes of TCP payloads.

By sizes and timing alone, guessing passwords looks just like polling. These cues tell them apart on any port.
Nothing is reassembled or kept.
"""

import cython
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import strcspn, strlen, strstr
from cython.cimports.rimewatch.meter.core.octets import Octets, u8
from cython.cimports.rimewatch.meter.dialogue import (
    HTTP,
    LINES,
    MQTT,
    MYSQL,
    OPAQUE,
    POSTGRES,
    RDP,
    SMB,
    SSH,
    TELNET,
    UNKNOWN,
    VNC,
    Dialogue,
    Heard,
)
from cython.cimports.rimewatch.meter.layout import Packet
from cython.cimports.rimewatch.meter.words import Text, copy, holds, mix, starts


@cython.cfunc
@cython.exceptval(check=False)
def attempt(state: cython.pointer[Dialogue], heard: cython.pointer[Heard]) -> cython.void:
    heard.tried, heard.credentials = True, state.credentials
    state.credentials = 0


@cython.cfunc
@cython.exceptval(check=False)
def is_http_request(text: Text) -> cython.bint:
    return starts(text, b"get /|post /|head /|put /|get http|post http|options |describe rtsp")


@cython.cfunc
@cython.exceptval(check=False)
def recognise(text: Text, client: cython.bint, port: cython.int) -> cython.int:
    if starts(text, b"ssh-") or (port == 22 and not text[0]):
        return SSH
    if port in (23, 2323) or starts(text, b"\xff\xfb|\xff\xfd|\xff\xfe|\xff\xfc"):
        return TELNET
    if client and is_http_request(text):
        return HTTP
    if port == 1883 or (text[0] == 0x10 and holds(text, b"\x04mqtt|\x06mqisdp")):
        return MQTT
    if starts(text, b"\x03\x80") and (port == 3389 or strstr(text, b"mstshash")):
        return RDP
    if starts(text, b"rfb 00"):
        return VNC
    if starts(text + 4, b"\xfesmb|\xffsmb"):
        return SMB
    if client:
        if starts(text + 4, b"\x80\x03\x80\x80user") or starts(text + 4, b"\x04\xd2\x16"):
            return POSTGRES
        return LINES if starts(text, b"user |*2\r\n$4\r\nauth|auth ") else UNKNOWN
    if starts(text + 2, b"\x80\x80\x0a"):
        return MYSQL
    if starts(text, b"220 |220-|+ok|* ok"):
        return LINES
    return TELNET if strstr(text, b"login: ") else UNKNOWN


@cython.cfunc
@cython.exceptval(check=False)
def form_password(text: Text, stops: Text) -> Text:
    """The value of a field named like `password` in a query, form or JSON object, before any of `stops`."""
    i: cython.size_t
    for i in range(strcspn(text, stops)):
        if text[i] == ord("p") and starts(text + i, b'password=|passwd=|pass=|pwd=|password":'):
            return text + i
    return cython.NULL


@cython.cfunc
@cython.exceptval(check=False)
def hear_http(
    state: cython.pointer[Dialogue], text: Text, client: cython.bint, heard: cython.pointer[Heard]
) -> cython.void:
    """`mark` is 1 after an Authorization header that shows its password, 2 after one that does not, 3 in a POST."""
    if not client:
        if starts(text, b"http/1.|rtsp/1."):
            refused: cython.bint = starts(text + 9, b"401|403")
            heard.accepted = state.mark in (1, 2) and not refused
            if state.mark == 2 and refused:
                attempt(state, heard)
            state.mark = 0
        return
    field: Text = cython.NULL
    if is_http_request(text):
        heard.requests = 1
        header: Text = strstr(text, b"\nauthorization: ")
        if header:
            state.mark = 1 if starts(header + 16, b"basic") else 2
            state.credentials = mix(0, header + 16, b"\r\n")
            if state.mark == 1:
                attempt(state, heard)
            return
        field = form_password(text, b"\n")
        state.mark = 3 if starts(text, b"post") else 0
        text = strstr(text, b"\r\n\r\n")
    if not field and state.mark == 3 and text:
        field = form_password(text, b"")
    if field:
        state.mark = 0
        state.credentials = mix(0, field, b"&,} \r\n")
        attempt(state, heard)


@cython.cfunc
def count_mqtt(payload: Octets, packet: cython.pointer[Packet]) -> cython.int:
    """Count the CONNECT, PUBLISH and SUBSCRIBE messages in a segment, scaled up if it was captured short."""
    place: cython.Py_ssize_t = packet.offset
    end: cython.Py_ssize_t = place + packet.captured
    count: cython.Py_ssize_t = 0
    size: cython.int
    while place + 2 < end and u8(payload, place) >> 4 in (1, 3, 8):
        count += 1
        size = u8(payload, place + 1)
        place += 2 + size if size < 128 else 3 + (size & 127) + (u8(payload, place + 2) << 7)
    if count and place + 2 >= end:
        return max(count, count * packet.length // (place - packet.offset))
    return count


@cython.cfunc
@cython.exceptval(check=False)
def hear_mqtt(
    state: cython.pointer[Dialogue], text: Text, client: cython.bint, heard: cython.pointer[Heard]
) -> cython.void:
    if client and text[0] == 0x10:
        # The password comes last, after a client identifier that may change at each attempt.
        state.credentials = mix(0, text + max(0, cython.cast(cython.int, strlen(text)) - 10), b"")
    elif not client and text[0] == 0x20:  # CONNACK, with the refusals of versions 3 and 5
        if starts(text + 3, b"\x04|\x05|\x86|\x87"):
            attempt(state, heard)
        else:
            heard.accepted = True
    else:
        state.logged_in = True  # the session is under way


@cython.cfunc
@cython.exceptval(check=False)
def hear_lines(
    state: cython.pointer[Dialogue], text: Text, client: cython.bint, heard: cython.pointer[Heard]
) -> cython.void:
    """`mark` is 1 after PASS, which is counted at once, and 2 after other logins, which count when refused."""
    if client:
        if starts(text, b"user |pass "):
            state.credentials = mix(state.credentials, text, b"\r\n")
            state.mark = starts(text, b"pass ")
            if state.mark:
                attempt(state, heard)
        elif starts(text, b"pasv|epsv|port |retr |stor |cwd |list"):
            heard.accepted = True
        elif state.mark == 2 or holds(text, b"auth| login "):
            space: Text = strstr(text, b" ")  # IMAP's tag, before it, changes with each command
            state.credentials = mix(state.credentials, space if space else text, b"")
            state.mark = 2
    elif state.mark:
        if starts(text, b"530|535|-err|-wrongpass") or starts(text + strcspn(text, b" "), b" no "):
            if state.mark == 2:
                attempt(state, heard)
            state.mark = 0
        else:
            heard.accepted = starts(text, b"230|235|+ok") or starts(text + strcspn(text, b" "), b" ok ")


@cython.cfunc
@cython.exceptval(check=False)
def hear_telnet(
    state: cython.pointer[Dialogue], text: Text, client: cython.bint, heard: cython.pointer[Heard]
) -> cython.void:
    """`mark` is 1 while a password is typed and 2 once it has been sent."""
    if client:
        if not starts(text, b"\xff"):
            state.credentials = mix(state.credentials, text, b"\r\n\x80")
        if state.mark == 1 and text[strcspn(text, b"\r\n")]:
            state.mark = 2
            attempt(state, heard)
    elif state.mark == 2 and not holds(text, b"incorrect|invalid|fail|denied|wrong|password:"):
        size: cython.size_t = strlen(text)
        heard.accepted = holds(text, b"last login|welcome") or (size > 1 and holds(text + size - 2, b"$|#|>|%"))
    else:
        state.mark = strstr(text, b"password") != cython.NULL or state.mark == 1


def hear_ssh_server(state: cython.pointer[Dialogue], length: uint32_t, heard: cython.pointer[Heard]) -> cython.void:
    """Follow an SSH login by sizes.

    After the key exchange the server's first short reply accepts the login service. Success is 16 bytes
    shorter than that under every cipher, and a refusal never is.
    """
    reply: cython.bint = state.client_spoke_last
    state.client_spoke_last = False
    state.volume += length
    if not state.mark:
        if reply and 20 < length <= 100 and state.volume > 400:
            state.mark, state.volume, state.looks = length, 0, 0
    elif length + 16 <= state.mark or (length >= 400 and state.volume > length) or state.looks > 64:
        heard.accepted = True
    else:
        heard.tried = reply and state.looks <= 16


@cython.cfunc
@cython.exceptval(check=False)
def hear_binary_server(state: cython.pointer[Dialogue], text: Text, heard: cython.pointer[Heard]) -> cython.void:
    """Services whose credentials are hashed or hidden, so that only a refusal shows."""
    if state.service == MYSQL:
        heard.tried = starts(text + 4, b"\xff\x15\x04")  # error 1045
        heard.accepted = starts(text + 4, b"\x80\x80\x80")
    elif state.service == POSTGRES:
        heard.tried = text[0] == ord("e") and strstr(text, b"c28p01") != cython.NULL
        heard.accepted = strstr(text, b"r\x80\x80\x80\x08\x80\x80\x80\x80") != cython.NULL
    elif state.service == SMB:  # STATUS_LOGON_FAILURE, where versions 1 and 2 put it
        heard.tried = starts(text + 9, b"m\x80\x80\xc0") or starts(text + 12, b"m\x80\x80\xc0")
        heard.accepted = starts(text + 4, b"\xfe") and starts(text + 12, b"\x80\x80\x80\x80\x01\x80")  # a session
    elif state.service == VNC:  # the verdict follows the client's 16-byte answer
        heard.tried = state.mark == 16 and starts(text, b"\x80\x80\x80\x01")
        heard.accepted = state.mark == 16 and starts(text, b"\x80\x80\x80\x80")


def hear(
    state: cython.pointer[Dialogue],
    payload: Octets,
    packet: cython.pointer[Packet],
    client: cython.bint,
    heard: cython.pointer[Heard],
) -> cython.void:
    """Listen to one segment of new data."""
    text = cython.declare(cython.char[1024 + 32])
    state.looks += state.looks < 255
    if state.service == UNKNOWN:
        copy(payload, packet, 64, text)
        state.service = recognise(text, client, packet.dst_port if client else packet.src_port)
        if state.service == UNKNOWN:
            state.service = OPAQUE if state.looks >= 4 else UNKNOWN
            return
    if state.service == HTTP:
        copy(payload, packet, 16, text)
        if client and (state.mark == 3 or is_http_request(text)):
            copy(payload, packet, 1024, text)
        hear_http(state, text, client, heard)
        return
    if state.service == MQTT and client:
        heard.requests = count_mqtt(payload, packet)
    if state.logged_in or state.service == OPAQUE:
        return
    if state.service == SSH:
        if client:
            state.client_spoke_last = True
        else:
            hear_ssh_server(state, packet.length, heard)
        state.logged_in |= heard.accepted
        return
    copy(payload, packet, 256, text)
    if state.service == MQTT:
        hear_mqtt(state, text, client, heard)
    elif state.service == LINES:
        hear_lines(state, text, client, heard)
    elif state.service == TELNET:
        hear_telnet(state, text, client, heard)
    elif state.service == RDP:  # past the TLS handshake a connection is one try, until it grows into a session
        heard.tried = state.looks == 7
    elif client:
        state.mark = packet.length
    else:
        hear_binary_server(state, text, heard)
    state.volume += packet.length
    if state.service not in (LINES, TELNET, MQTT) and not heard.tried:
        heard.accepted |= state.volume > 20000  # more than any refused login moves
    state.logged_in |= heard.accepted
