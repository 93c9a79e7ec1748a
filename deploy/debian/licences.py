"""Write `copyright`, and copy the licence of each bundled library beside it: licences.py SITE_PACKAGES DOC_FOLDER."""

import re
import sys
from importlib.metadata import Distribution, distributions
from pathlib import Path

LICENCE_FILE = re.compile(r"(^|/)(licen[cs]es/|(licen[cs]e|copying|notice|thirdpartynotices)[^/]*(?<!\.py)$)", re.I)
BUNDLED = """
The package also holds the libraries below, as their makers publish them, less tests and tools that it never
loads. Their licences and notices are in /usr/share/doc/rimewatch/licenses. Debian's copies of the common ones are
/usr/share/common-licenses/Apache-2.0, GPL-2, GPL-3, LGPL-2.1 and MPL-2.0.

"""


def licence_name(library: Distribution) -> str:
    fields = library.metadata
    classifiers = [each.rpartition(":: ")[2] for each in fields.get_all("Classifier", []) if each.startswith("License")]
    return fields.get("License-Expression") or ", ".join(classifiers) or fields.get("License", "").partition("\n")[0]


def write(site: Path, documents: Path) -> None:
    libraries = {each.name.lower(): each for each in distributions(path=[str(site)])}
    text = libraries.pop("rimewatch").read_text("licenses/LICENSE") + BUNDLED
    for name, library in sorted(libraries.items()):
        files = [path for path in library.files if LICENCE_FILE.search(str(path)) and path.locate().is_file()]
        if not (files or licence_name(library)):
            raise SystemExit(f"{name} states no licence, so it cannot be bundled")
        text += f"{name} {library.version}: {licence_name(library) or 'see its files'}\n"
        for path in files:
            copy = documents.joinpath("licenses", name, *(part for part in path.parts[1:] if part != "licenses"))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(path.read_binary())
    (documents / "copyright").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]))
