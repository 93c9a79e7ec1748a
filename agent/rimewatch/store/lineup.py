"""The models that the operator has added to a state folder: copying them there, and putting them to work."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

from rimewatch.detect.detector import Site
from rimewatch.detect.model.bundle import Bundle
from rimewatch.detect.model.detector import check_deployable
from rimewatch.detect.model.folder import replacing
from rimewatch.errors import InputError
from rimewatch.files import hand_over
from rimewatch.store.queries import Lineup

FOLDER_NAME = "models"
FILES = ("model.onnx", "manifest.json")
SPARE = 5  # folders that are in no use any more, but that an undo may want


def name_of(bundle: Bundle) -> str:
    return re.sub(r"[^\w+@-]", "_", bundle.label, flags=re.ASCII)[-100:]


def install(state: Path, bundle: Bundle, lineup: Lineup) -> str:
    """Copy a bundle into the state, and return its name there."""
    name = name_of(bundle)
    with replacing(state / FOLDER_NAME / name) as fresh:
        for file in FILES:
            shutil.copyfile(bundle.folder / file, fresh / file)
        Bundle(fresh)  # it may have been torn since it was read
    added = state / FOLDER_NAME / name
    for path in (*(added / file for file in FILES), added, added.parent):
        hand_over(path, state)
    wanted = {name, lineup.live, lineup.shadow, *lineup.earlier}
    unused = [folder for folder in (state / FOLDER_NAME).iterdir() if folder.name not in wanted]
    for folder in sorted(unused, key=lambda folder: folder.stat().st_mtime)[:-SPARE]:
        shutil.rmtree(folder)
    return name


def load(state: Path, name: str | None) -> Bundle | None:
    if name is None:
        return None
    check_deployable(bundle := Bundle(state / FOLDER_NAME / name))
    return bundle


def prepare(state: Path, site: Site, lineup: Lineup) -> Callable[[], None]:
    """Load the bundles, which takes a while and may be refused. What is returned gives them to the site."""
    promoted, shadow = load(state, lineup.live), load(state, lineup.shadow)

    def give() -> None:
        site.promoted, site.shadow, site.lineup_fault = promoted, shadow, ""

    return give


def restore(state: Path, site: Site, lineup: Lineup) -> None:
    """At the start, a model that is damaged gives way to the one before it."""
    faults = []
    for role, names in ("promoted", [lineup.live, *reversed(lineup.earlier)]), ("shadow", [lineup.shadow]):
        for name in names:
            try:
                setattr(site, role, load(state, name))
                break
            except InputError as error:
                faults.append(f"{error}, so it does not run; add it again, or roll back")
    site.lineup_fault = "; ".join(faults)
