import os
import signal

from hypothesis import settings

import rimewatch  # noqa: F401  (switches onnxruntime's telemetry off before a test can import it)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")

# Test processes share the cores, and OpenMP's threads would spin on them while they wait for each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
