"""Frames to packets: headers, tunnels, mirror copies, segments and fragments."""

from rimewatch.meter.decode.decoder import Decoder

__all__ = ["Decoder"]
