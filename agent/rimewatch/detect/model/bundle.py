"""A model bundle: `model.onnx` and the `manifest.json` that says how to use it."""

import hashlib
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from rimewatch.errors import InputError
from rimewatch.incidents.finding import Family
from rimewatch.meter.layout import Rows

FORMAT = 1
SPLITS = "rimewatch.splits"  # in a graph's metadata: thresholds apart by spaces, features apart by commas
MAX_MODEL_BYTES = 256 << 20
MAX_MANIFEST_BYTES = 4 << 20


class Manifest(msgspec.Struct, kw_only=True):
    """The graph takes one float32 input [n, features], and gives `probabilities` [n, classes]."""

    format: int = FORMAT
    name: str
    features: list[str]  # in input order
    classes: list[str]  # in output order
    benign: str
    families: list[Family]  # one for each class but the benign one
    scores: Literal["snapshots", "flows"]
    typical: list[float]  # a typical benign input, which explanations compare a sample with
    sha256: str  # of model.onnx
    deployable: bool = True  # false when the features come from another tool than our meter
    dialect: str | None = None  # of the table that it was trained on
    meter: dict[str, float] = {}  # the meter's settings in training
    provenance: dict[str, Any] = {}


def default_bundle() -> Path:
    import rimewatch_models

    return Path(rimewatch_models.__file__).parent / "default"


class Bundle:
    """A loaded and checked bundle, which scores rows on one thread."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not folder.is_dir():
            raise InputError(f"{folder}: no such model folder")
        self.manifest = _read_manifest(folder / "manifest.json")
        self.label = f"{self.manifest.name}@{self.manifest.sha256[:8]}"
        path = folder / "model.onnx"
        graph = _read(path, MAX_MODEL_BYTES)
        if hashlib.sha256(graph).hexdigest() != self.manifest.sha256:
            raise InputError(f"{path}: damaged, as it does not match the hash in manifest.json")
        try:
            self._session = open_session(graph)
            self._input = self._session.get_inputs()[0].name
            shape = self.score(np.array([self.manifest.typical], np.float32)).shape
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(f"{path}: not a usable model: {str(error).splitlines()[0]}") from None
        if shape != (1, len(self.manifest.classes)):
            raise InputError(f"{path}: gives {shape[-1]} scores for {len(self.manifest.classes)} classes")

    def score(self, values: Rows) -> Rows:
        """Class probabilities for float32 rows of the manifest's features."""
        return self._session.run(["probabilities"], {self._input: values})[0]

    def splits(self) -> list[Rows] | None:
        """Each feature's thresholds, if the graph says that it depends on nothing else."""
        listed = self._session.get_modelmeta().custom_metadata_map.get(SPLITS)
        return None if listed is None else [np.array(each.split(), np.float32) for each in listed.split(",")]


def open_session(graph: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _read(path: Path, limit: int) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path}: larger than the limit of {limit >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _read_manifest(path: Path) -> Manifest:
    try:
        fields = msgspec.json.decode(_read(path, MAX_MANIFEST_BYTES).decode("utf-8-sig"), type=dict)
        if fields.get("format") != FORMAT:
            raise InputError(f"{path}: bundle format {fields.get('format')}; this release reads format {FORMAT}")
        manifest = msgspec.convert(fields, Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from None
    if sorted([manifest.benign, *(family.name for family in manifest.families)]) != sorted(manifest.classes):
        raise InputError(f"{path}: `benign` and `families` must name each of `classes` once")
    if len(manifest.typical) != len(manifest.features):
        raise InputError(f"{path}: `typical` must have one value for each of `features`")
    return manifest
