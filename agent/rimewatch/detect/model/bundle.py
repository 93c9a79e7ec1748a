"""A model bundle: `model.onnx` and the `manifest.json` that says how to use it."""

import hashlib
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from rimewatch.detect.model.distribution import Distribution
from rimewatch.errors import InputError
from rimewatch.incidents.finding import Family
from rimewatch.meter.layout import Rows

FORMAT = 1
SPLITS = "rimewatch.splits"  # in a graph's metadata: thresholds apart by spaces, features apart by commas
SHIPPED = "default"  # in place of a folder
MAX_MODEL_BYTES = 256 << 20
MAX_MANIFEST_BYTES = 4 << 20

Scores = Literal["snapshots", "flows"]


class Manifest(msgspec.Struct, kw_only=True):
    """The graph takes one input [n, features], and gives probabilities [n, classes]."""

    format: int = FORMAT
    name: str
    features: list[str]  # in input order
    classes: list[str]  # in output order
    benign: str
    families: list[Family]  # those of all the classes but the benign one
    family_of: dict[str, str] = {}  # for a class whose family has another name
    scores: Scores
    output: str = "probabilities"  # the graph's output that holds them
    typical: list[float]  # a typical benign input, which explanations compare a sample with
    typical_measured: bool = True  # false if no benign traffic was at hand, and `typical` is zeros
    sha256: str  # of model.onnx
    deployable: bool = True  # false when the features come from another tool than our meter, or with a ...
    rehearsal_fault: str = ""  # ... fault on simulated packets: it saw nothing, or alarmed on everything
    dialect: str | None = None  # of the table that it was trained on
    counting: Literal["original", "original-padded"] | None = None  # how the meter imitates that table's tool
    meter: dict[str, float] = {}  # the meter's settings in training
    distribution: Distribution | None = None  # of the benign rows that it was trained on
    provenance: dict[str, Any] = {}

    def class_families(self) -> list[Family | None]:
        """For each class; None for the benign one."""
        named = {family.name: family for family in self.families}
        return [None if name == self.benign else named[self.family_of.get(name, name)] for name in self.classes]

    def kin(self) -> Rows | None:
        """[classes, classes]: which are of one family. None if each has its own."""
        names = np.array([family.name if family else "" for family in self.class_families()])
        return names[:, None] == names if len(set(names)) < len(names) else None

    def digest(self) -> str:
        """A hash of all that bears on its incidents: two bundles of one graph may differ in their thresholds."""
        rules = [(it.name, it.key, it.severity, it.threshold, it.evidence, it.window_s) for it in self.families]
        use = self.features, self.classes, self.benign, self.family_of, self.scores, self.counting
        return hashlib.sha256(msgspec.json.encode([self.sha256, use, rules], order="sorted")).hexdigest()

    def thresholds(self) -> Rows:
        return np.array([family.threshold if family else np.inf for family in self.class_families()])


def default_bundle() -> Path:
    import rimewatch_models

    return Path(rimewatch_models.__file__).parent / "default"


def bundle_folders(named: str | Path | Sequence[str | Path] | None) -> list[Path]:
    """From the values of `--model`, or of `model` in a configuration."""
    names = [named] if isinstance(named, str | Path) else list(named or [SHIPPED])
    if names == [SHIPPED] and named and Path(SHIPPED, "manifest.json").is_file():
        return [Path(SHIPPED)]  # alone, the word would be needless for the shipped one
    return [default_bundle() if name == SHIPPED else Path(name) for name in names]


class Bundle:
    """A loaded and checked bundle, which scores rows on one thread."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not folder.is_dir():
            raise InputError(f"{folder}: no such model folder")
        self.manifest = _read_manifest(folder / "manifest.json")
        self.label = f"{self.manifest.name}@{self.manifest.digest()[:8]}"
        path = folder / "model.onnx"
        graph = read_limited(path, MAX_MODEL_BYTES)
        if hashlib.sha256(graph).hexdigest() != self.manifest.sha256:
            raise InputError(f"{path}: damaged, as it does not match the hash in manifest.json")
        try:
            self._session = open_session(graph)
            self._input = self._session.get_inputs()[0].name
            self._doubles = self._session.get_inputs()[0].type == "tensor(double)"
            shape = self.score(np.array([self.manifest.typical], np.float32)).shape
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(f"{path}: not a usable model: {str(error).splitlines()[0]}") from None
        if shape != (1, len(self.manifest.classes)):
            raise InputError(f"{path}: gives {shape[-1]} scores for {len(self.manifest.classes)} classes")

    def score(self, values: Rows) -> Rows:
        """Class probabilities for float32 rows of the manifest's features."""
        inputs = {self._input: values.astype(float) if self._doubles else values}
        given = self._session.run([self.manifest.output], inputs)[0]
        if isinstance(given, list):  # skl2onnx's default: a map for each row, from a class's name or number
            keys = self.manifest.classes if isinstance(next(iter(given[0])), str) else sorted(given[0])
            return np.array(list(map(itemgetter(*keys), given)), np.float32)
        return np.column_stack([1 - given, given]) if given.size == len(values) else given  # one class's alone

    def suspicion(self, values: Rows) -> Rows:
        """The probability of any attack."""
        return 1 - self.score(values)[:, self.manifest.classes.index(self.manifest.benign)]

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


def read_limited(path: Path, limit: int) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path}: larger than the limit of {limit >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _read_manifest(path: Path) -> Manifest:
    try:
        fields = msgspec.json.decode(read_limited(path, MAX_MANIFEST_BYTES).decode("utf-8-sig"), type=dict)
        if fields.get("format") != FORMAT:
            raise InputError(f"{path}: bundle format {fields.get('format')}; this release reads format {FORMAT}")
        manifest = msgspec.convert(fields, Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from None
    classes, names = manifest.classes, sorted(family.name for family in manifest.families)
    needed = {manifest.family_of.get(name, name) for name in classes if name != manifest.benign}
    if manifest.benign not in classes or len(set(classes)) < len(classes) or names != sorted(needed):
        raise InputError(f"{path}: `benign` and `families` must name each of `classes` once")
    if len(manifest.typical) != len(manifest.features):
        raise InputError(f"{path}: `typical` must have one value for each of `features`")
    if (spread := manifest.distribution) and (
        len(spread.cuts) != len(manifest.features) + 1
        or [len(it) + 1 for it in spread.cuts] != list(map(len, spread.shares))
    ):
        raise InputError(f"{path}: `distribution` does not fit `features`")
    return manifest
