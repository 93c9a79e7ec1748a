"""Write small capture files, and turn packets into what a source or the decoder would deliver.

A packet is a scapy packet (its `time` is used), a `(seconds, packet)` pair, or plain bytes.
"""

import struct

import numpy as np

from rimewatch.meter.layout import FRAME, PACKET, SECOND, Frames

START = 1_700_000_000  # a convenient first timestamp
ETHERNET = 1


def at(seconds, packet):
    """The packet, stamped `seconds` after START."""
    return START + seconds, packet


def records(packets):
    """(microseconds, bytes) for each packet. Plain bytes are stamped a second apart."""
    for number, packet in enumerate(packets):
        seconds, packet = packet if isinstance(packet, tuple) else (getattr(packet, "time", START + number), packet)
        yield round(float(seconds) * SECOND), bytes(packet)


def pcap_bytes(packets, link=ETHERNET, snap=262144):
    parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snap, link)]
    for stamp, data in records(packets):
        parts += [struct.pack("<IIII", *divmod(stamp, SECOND), len(data[:snap]), len(data)), data[:snap]]
    return b"".join(parts)


def write_pcap(path, packets, link=ETHERNET, snap=262144):
    path.write_bytes(pcap_bytes(packets, link, snap))
    return path


def frames(packets, link=ETHERNET, snap=262144):
    """One batch, as a source delivers it."""
    data, rows = bytearray(), []
    for stamp, frame in records(packets):
        rows.append((stamp, len(data), len(frame[:snap]), len(frame), link, 0))
        data += frame[:snap]
    return Frames(bytes(data), np.array(rows, FRAME))


def decoded(packets, link=ETHERNET, snap=262144, **options):
    """The batch's data and its PACKET rows, as `Meter.feed` takes them."""
    from rimewatch.meter.decode import Decoder

    batch = frames(packets, link, snap)
    return batch.data, np.array(Decoder(**options).decode(batch), PACKET)
