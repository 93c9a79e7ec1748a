"""Rimewatch's agent: packets in, incidents out."""

import os

# onnxruntime reports to its maker and stores a device identifier unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.2.0"  # the release; version.py names the build
