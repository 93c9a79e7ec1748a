"""Ports for servers that a test starts, stops and starts again."""

import itertools
import os
import socket

# Below the range that the kernel hands out, and apart for each worker, so nobody takes one while its server is down.
SHARE = 1000
_FIRST = 20_000 + SHARE * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw9").removeprefix("gw")) % 10)
_PORTS = itertools.cycle(range(_FIRST, _FIRST + SHARE))


def free_port():
    for port in itertools.islice(_PORTS, SHARE):
        try:
            with socket.socket() as stream, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
                stream.bind(("127.0.0.1", port))
                datagrams.bind(("127.0.0.1", port))
        except OSError:
            continue
        return port
    raise OSError("no port is free")
