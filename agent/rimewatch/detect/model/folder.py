"""Writing a bundle's folder, so that it is always the old one or the new one, whole."""

import ctypes
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np

from rimewatch.detect.model.bundle import Bundle, Manifest
from rimewatch.detect.model.distribution import Distribution
from rimewatch.errors import InputError
from rimewatch.files import hand_over
from rimewatch.meter.layout import Rows

BUNDLE_FILES = {"model.onnx", "manifest.json", "metrics.json", "report.html"}
MOST_SCORED = 10_000
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def check_output(out: Path, inputs: Iterable[Path] = (), also: Iterable[str] = ()) -> None:
    """Refuse a folder that holds anything but an earlier bundle, whose further files `also` names."""
    for path in inputs:
        if path.resolve().is_relative_to(out.resolve()):
            raise InputError(f"{out}: the output would replace the input {path}")
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out}: not a folder")
    if out.samefile(Path.cwd()):
        raise InputError(f"{out}: the current folder cannot be replaced; name a new one inside it")
    ours = BUNDLE_FILES | set(also) if _is_bundle(out) else set()
    if strangers := sorted(path.name for path in out.iterdir() if path.name not in ours or not path.is_file()):
        raise InputError(f"{out}: holds {strangers[0]}, which is not part of a bundle, so it will not be replaced")


def _is_bundle(folder: Path) -> bool:
    try:
        return {"format", "features", "sha256"} <= set(json.loads((folder / "manifest.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return False


@contextmanager
def replacing(out: Path, also: Iterable[str] = ()) -> Iterator[Path]:
    """An empty folder to fill, which takes the place of `out` if the block ends well."""
    also = list(also)
    check_output(out, also=also)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}.") as scratch:
        fresh = Path(scratch) / "new"
        fresh.mkdir()
        yield fresh
        for path in fresh.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
            hand_over(path, out.parent)
        hand_over(fresh, out.parent)
        check_output(out, also=also)
        if out.exists():
            shutil.copymode(out, fresh)
            _exchange(fresh, out)
        else:
            fresh.rename(out)


def _exchange(fresh: Path, out: Path) -> None:
    """Swap two folders in one step where the system can (Linux), and otherwise in two."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None)
    if not swap or swap(_AT_FDCWD, bytes(fresh), _AT_FDCWD, bytes(out), _RENAME_EXCHANGE) != 0:
        old = out.rename(fresh.with_name("old"))
        try:
            fresh.rename(out)
        except BaseException:
            old.rename(out)
            raise


def save(folder: Path, graph: bytes, manifest: Manifest) -> Bundle:
    """Write `model.onnx` and `manifest.json`, and load them back."""
    (folder / "model.onnx").write_bytes(graph)
    (folder / "manifest.json").write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return Bundle(folder)


def with_distribution(bundle: Bundle, benign: Rows, weights: Rows | None = None) -> Bundle:
    """Note in a bundle that is being written how its benign rows are spread."""
    every = len(benign) // MOST_SCORED + 1
    values, weights = np.ascontiguousarray(benign[::every], np.float32), None if weights is None else weights[::every]
    spread = Distribution.of(values, bundle.suspicion(values), weights)
    manifest = msgspec.structs.replace(bundle.manifest, distribution=spread)
    return save(bundle.folder, (bundle.folder / "model.onnx").read_bytes(), manifest)
