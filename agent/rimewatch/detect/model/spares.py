"""Copies of the models that last loaded well, so that a torn bundle cannot keep the sensor from starting."""

import filecmp
import hashlib
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch.detect.model.detector import check_deployable
from rimewatch.errors import InputError

log = logging.getLogger(__name__)

FOLDER_NAME = ".last-good-models"
FILES = ("model.onnx", "manifest.json")


class Spares:
    """The first `load` falls back on them. A later one is a reload, which is refused and changes nothing."""

    def __init__(self, state: Path) -> None:
        self._folder = state / FOLDER_NAME
        self._started = False
        self.stand_ins: dict[Bundle, str] = {}  # each with the trouble to report while it is in use

    def load(self, folders: Sequence[Path]) -> list[Bundle]:
        bundles = [_checked(folder) if self._started else self._load_or_replace(folder) for folder in folders]
        if self._started:  # a stand-in that is the same as what has been repaired stays in use
            repaired = [bundle.manifest for bundle in bundles]
            self.stand_ins = {each: text for each, text in self.stand_ins.items() if each.manifest not in repaired}
        self._started = True
        for bundle in bundles:
            if bundle not in self.stand_ins:
                self._keep(bundle)
        for old in set(self._folder.glob("*")) - set(map(self._spare_of, folders)):
            shutil.rmtree(old, ignore_errors=True)
        once = {bundle.folder: bundle for bundle in sorted(bundles, key=self.stand_ins.__contains__)}
        return [bundle for bundle in bundles if once[bundle.folder] is bundle]

    def trouble(self, in_use: Sequence[Bundle]) -> str:
        return "; ".join(self.stand_ins[bundle] for bundle in in_use if bundle in self.stand_ins)

    def _spare_of(self, folder: Path) -> Path:
        return self._folder / hashlib.sha256(bytes(folder.absolute())).hexdigest()[:16]

    def _load_or_replace(self, folder: Path) -> Bundle:
        try:
            return _checked(folder)
        except InputError as refusal:
            try:
                bundle, which = _checked(self._spare_of(folder)), "its last good copy"
            except InputError:
                bundle, which = _checked(default_bundle()), "the shipped model"
            self.stand_ins[bundle] = f"{refusal}; {which} runs in its place until you repair it and reload"
            return bundle

    def _keep(self, bundle: Bundle) -> None:
        spare = self._spare_of(bundle.folder)
        if bundle.folder == default_bundle():
            return
        from rimewatch.detect.model.folder import replacing

        try:
            if all(_same(bundle.folder / name, spare / name) for name in FILES):
                return
            with replacing(spare) as fresh:
                for name in FILES:
                    shutil.copyfile(bundle.folder / name, fresh / name)
                Bundle(fresh)  # it may have been torn since it was read
        except (OSError, InputError) as error:
            log.warning("%s: no spare copy was kept: %s", bundle.folder, error)


def _checked(folder: Path) -> Bundle:
    check_deployable(bundle := Bundle(folder))
    return bundle


def _same(original: Path, copy: Path) -> bool:
    return copy.is_file() and filecmp.cmp(original, copy, shallow=False)
