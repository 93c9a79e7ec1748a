"""The fuzz target for the file readers. It takes any bytes, and raises only if it has found a fault."""

import os
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from rimewatch.capture import files
from rimewatch.errors import InputError


@patch.multiple(files, BUFFER_BYTES=512, BATCH_FRAMES=3)  # so that short inputs refill the buffer and the index
def target(data):
    with open(os.memfd_create("capture"), "wb", buffering=0) as file, suppress(InputError):
        file.write(data)
        for held, index in files.read_frames([Path(f"/proc/self/fd/{file.fileno()}")]):
            for stamp, offset, captured, length, _, _ in index.tolist():
                assert stamp >= 0 and offset + captured <= len(held) and captured <= length
