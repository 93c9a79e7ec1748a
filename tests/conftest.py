import signal

from hypothesis import settings

import rimewatch  # noqa: F401  (switches onnxruntime's telemetry off before a test can import it)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
