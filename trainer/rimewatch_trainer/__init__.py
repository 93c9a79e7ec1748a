"""Rimewatch's offline trainer: labelled data in, a model bundle out."""

import rimewatch  # noqa: F401  (switches onnxruntime's telemetry off before anything can import it)
