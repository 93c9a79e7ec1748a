"""One interface, captured through a Linux AF_PACKET ring (TPACKET_V3)."""

import contextlib
import errno
import fcntl
import math
import mmap
import select
import socket
import struct
import time
from pathlib import Path

import numpy as np

from rimewatch.capture.batch import NO_FRAMES
from rimewatch.capture.live import blocks, bpf
from rimewatch.capture.live.settings import CaptureSettings
from rimewatch.capture.live.tap import KERNEL_LAG_S, SNAP_BYTES
from rimewatch.meter.layout import FRAME, SECOND, Frames

ANY = "any"  # every interface, as in tcpdump

SO_TIMESTAMP = 29
SOL_PACKET = 263
ADD_MEMBERSHIP, DROP_MEMBERSHIP, RX_RING, STATISTICS, VERSION = 1, 2, 5, 6, 10
TPACKET_V3 = 2
PROMISCUOUS = 1
ALL_PROTOCOLS = 3
SIOCGIFFLAGS, SIOCGIFHWADDR = 0x8913, 0x8927
IFF_UP, IFF_RUNNING = 0x1, 0x40

LINK_COOKED = 113
LINKS = {1: 1, 772: 1, 801: 105, 803: 127}  # hardware type -> link type: Ethernet, loopback, 802.11, radiotap
# The port that joins a router's CPU to its switch calls itself Ethernet. MediaTek's tag lies where Broadcom's does.
SWITCH_TAGS = {"brcm": 281, "mtk": 281, "brcm-prepend": 282, "dsa": 284, "edsa": 285}
INTERFACES = Path("/sys/class/net")

# The kernel hands over a block when it is full or `batch_ms` old, so a slow link can wait for as many periods as there
# are blocks. The engine is entered once for up to a quarter of the ring, and the rest takes a burst meanwhile.
BLOCKS = 16
LARGEST_BATCH = 2 << 20
SMALLEST_BLOCK, LARGEST_BLOCK = 64 << 10, 1 << 20  # whole numbers of pages of 4, 16 or 64 KB
MERGED_BATCH_MS = 50  # at most, with several interfaces: one's frames wait in memory until the others' have come
SMALLEST_ENTRY = 64  # no frame takes less room in a block


class Ring:
    """A `Tap`. Frames are metered where the kernel put them, a few blocks at a time, and never copied."""

    def __init__(self, name: str, settings: CaptureSettings) -> None:
        self.name = name
        self.backlogged = False
        self._link = _link_type(name)
        self._promiscuous = False
        self._next = 0
        self._lent: memoryview | None = None  # the blocks of the last `read`
        self._batch_ms = settings.batch_ms if len(settings.names) == 1 else min(settings.batch_ms, MERGED_BATCH_MS)
        # Protocol 0 receives nothing until `bind`, so no packet of another interface gets in.
        self._socket = socket.socket(
            socket.AF_PACKET, socket.SOCK_DGRAM if self._link == LINK_COOKED else socket.SOCK_RAW, 0
        )
        self._arrivals = select.epoll()  # the socket stays readable while we hold a block, so only its edges will do
        try:
            self._arrivals.register(self._socket, select.EPOLLIN | select.EPOLLET)
            self.adjust(settings)
            self._memory = self._map(settings)
            self._bind()
        except BaseException:
            self._arrivals.close()
            self._socket.close()
            raise

    def _map(self, settings: CaptureSettings) -> mmap.mmap:
        size = max(settings.buffer_mb // max(len(settings.names), 1), 1) << 20
        count = BLOCKS * settings.batch_ms // self._batch_ms  # a quicker timer uses them up sooner
        self._block_bytes = min(max(1 << (size // count).bit_length() - 1, SMALLEST_BLOCK), LARGEST_BLOCK)
        self._batch_bytes = min(size // 4 // self._block_bytes * self._block_bytes, LARGEST_BATCH)
        self._index = np.empty(self._batch_bytes // SMALLEST_ENTRY, FRAME)
        request = (self._block_bytes, size // self._block_bytes, SNAP_BYTES, size // SNAP_BYTES, self._batch_ms, 0, 0)
        # One stamp on arrival, shared with any tcpdump beside us, in place of a later one for each socket.
        self._socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
        self._socket.setsockopt(SOL_PACKET, VERSION, TPACKET_V3)
        self._socket.setsockopt(SOL_PACKET, RX_RING, struct.pack("7I", *request))
        return mmap.mmap(self._socket.fileno(), size)

    def _bind(self) -> None:
        if self.name != ANY:
            self._socket.bind((self.name, ALL_PROTOCOLS))
            return
        import ctypes  # Python's `bind` has no way to say "interface 0"

        address = struct.pack("HHi12x", socket.AF_PACKET, socket.htons(ALL_PROTOCOLS), 0)
        if ctypes.CDLL(None, use_errno=True).bind(self._socket.fileno(), address, len(address)):
            raise OSError(ctypes.get_errno(), "cannot bind to every interface")

    def adjust(self, settings: CaptureSettings) -> None:
        """Apply the filter and the promiscuous mode, keeping what the ring holds."""
        if self._link == LINK_COOKED:
            bpf.attach(self._socket, bpf.compile_for_cooked(settings.filter))
        else:
            bpf.attach(self._socket, bpf.compile_for_interface(settings.filter, self.name))
        if self.name != ANY and settings.promiscuous != self._promiscuous:
            request = struct.pack("iHH8x", socket.if_nametoindex(self.name), PROMISCUOUS, 0)
            self._socket.setsockopt(SOL_PACKET, ADD_MEMBERSHIP if settings.promiscuous else DROP_MEMBERSHIP, request)
            self._promiscuous = settings.promiscuous

    def fileno(self) -> int:
        return self._arrivals.fileno()

    def patience_s(self) -> float:
        if any(events & select.EPOLLERR for _, events in self._arrivals.poll(0, 1)):
            self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)  # "link down", which stays until it is read
            return 0
        size, first = self._ready()
        if not size:
            return math.inf
        age_s = time.time() - first / SECOND
        return max(self._batch_ms / 1000 - age_s, 0) if age_s >= 0 else 0  # or the clock has been set back

    def read(self) -> Frames:
        self.release()
        if not (size := self._ready()[0]):
            self.backlogged = False
            return NO_FRAMES
        self._lent = memoryview(self._memory)[self._next : self._next + size]
        self._next = (self._next + size) % len(self._memory)
        count, end = blocks.index_blocks(self._lent, self._block_bytes, self._link, self._index)
        self.backlogged = self._ready()[0] > 0
        return Frames(self._lent[:end], self._index[:count])

    def release(self) -> None:
        if self._lent is not None:
            blocks.hand_back(self._lent, self._block_bytes)
            self._lent = None

    def lag_s(self) -> float:
        """The kernel hands over a part-filled block after one or two timer periods."""
        return KERNEL_LAG_S + (0 if blocks.is_empty(self._memory, self._next) else 2 * self._batch_ms / 1000)

    def _ready(self) -> tuple[int, int]:
        return blocks.ready(self._memory, self._next, self._block_bytes, self._batch_bytes)

    def take_drops(self) -> int:
        _packets, drops, _freezes = struct.unpack("3I", self._socket.getsockopt(SOL_PACKET, STATISTICS, 12))
        return drops

    def state(self) -> str:
        if self.name == ANY:
            return "up"
        try:
            # A socket stays bound to a removed interface, even after another has taken its name.
            if self._socket.getsockname()[0] != socket.if_indextoname(socket.if_nametoindex(self.name)):
                return "absent"
        except OSError:
            return "absent"
        return interface_state(self.name)

    def close(self) -> None:
        self._lent = None
        with contextlib.suppress(BufferError):  # the last batch is still held, and the ring goes when that does
            self._memory.close()
        self._arrivals.close()
        self._socket.close()


def available() -> bool:
    """Whether this system has AF_PACKET. Raises PermissionError if it has, but not for us."""
    if not hasattr(socket, "AF_PACKET"):
        return False
    try:
        socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0).close()
    except OSError as error:
        if error.errno != errno.EAFNOSUPPORT:
            raise
        return False
    return True


def interface_state(name: str) -> str:
    """`up`, `down` (also for want of a cable) or `absent`."""
    if name == ANY:
        return "up"
    try:
        flags = _ask(SIOCGIFFLAGS, name)
    except OSError:
        return "absent"
    return "up" if flags & IFF_UP and flags & IFF_RUNNING else "down"


def _link_type(name: str) -> int:
    """Tunnels, PPP, modems and the like are captured without their own link header."""
    tagging = INTERFACES / name / "dsa" / "tagging"
    if tagging.exists() and (link := SWITCH_TAGS.get(tagging.read_text(encoding="ascii").strip())):
        return link
    return LINK_COOKED if name == ANY else LINKS.get(_ask(SIOCGIFHWADDR, name), LINK_COOKED)


def _ask(request: int, name: str) -> int:
    """The 16 bits that follow the name in the kernel's answer about an interface."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        return struct.unpack_from("H", fcntl.ioctl(sock, request, struct.pack("40s", name.encode())), 16)[0]
