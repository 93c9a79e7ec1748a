"""S7comm requests, each with its answer."""

from struct import pack

PORT = 102
Exchange = tuple[bytes, bytes]


def _framed(message: bytes) -> bytes:
    return pack("!HHBBB", 0x300, len(message) + 7, 2, 0xF0, 0x80) + message


def _job(parameters: bytes, data: bytes = b"", result: bytes = b"") -> Exchange:
    echoed = parameters[: 2 if result else 1]
    job = pack("!BBHHHH", 0x32, 1, 0, 9, len(parameters), len(data)) + parameters + data
    return _framed(job), _framed(pack("!BBHHHHH", 0x32, 3, 0, 9, len(echoed), len(result), 0) + echoed + result)


def _item(block: int, size: int) -> bytes:
    return pack("!BBBBHHI", 0x12, 10, 0x10, 2, size, block, 0x84 << 24)


def read(block: int, values: bytes) -> Exchange:
    return _job(b"\x04\x01" + _item(block, len(values)), result=pack("!BBH", 255, 4, 8 * len(values)) + values)


def write(block: int, values: bytes) -> Exchange:
    return _job(b"\x05\x01" + _item(block, len(values)), pack("!HH", 4, 8 * len(values)) + values, b"\xff")


def stop() -> Exchange:
    return _job(b"\x29" + bytes(5) + b"\x09P_PROGRAM")


def start() -> Exchange:
    return _job(b"\x28" + bytes(6) + b"\xfd\0\0\x09P_PROGRAM")


def download(block: int) -> Exchange:
    return _job(b"\x1a\0\x01\0\0\0\0\0\x09_08%05dP" % block)


def identity(order_number: str, firmware: tuple[int, int, int]) -> Exchange:
    """A read of the system status list that names the module."""
    records = pack("!H20s6xH20s2x4B", 1, order_number.ljust(20).encode(), 7, b"", ord("V"), *firmware)
    asked = b"\0\x01\x12\x04\x11\x44\x01\0", b"\xff\x09\0\x04\0\x11\0\0"
    told = b"\0\x01\x12\x08\x12\x84\x01\0\0\0\0\0", pack("!BBHHHHH", 255, 9, 64, 0x11, 0, 28, 2) + records
    request, answer = (
        pack("!BBHHHH", 0x32, 7, 0, 9, len(head), len(data)) + head + data for head, data in (asked, told)
    )
    return _framed(request), _framed(answer)
