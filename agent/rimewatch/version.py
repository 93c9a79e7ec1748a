"""Tells builds of one release apart. setup.py runs this file alone, so it imports nothing of the package."""

import time
from pathlib import Path

STAMP_NAME = "build.txt"  # setup.py writes the version here, beside this file in what it builds
SOURCES = ("agent", "trainer", "models", "deploy", "setup.py", "pyproject.toml")


def installed() -> str | None:
    """The version that this copy was built as. A checkout has none."""
    stamp = Path(__file__).with_name(STAMP_NAME)
    return stamp.read_text() if stamp.exists() else None


def of_sources(release: str, folder: Path = Path(__file__).parent.parent.parent) -> str:
    """Such as 0.2.0+20270102153012.g1a2b3c4: the commit's time in UTC, by which pip and apt order builds, and its name.

    Sources that were edited, or that git does not know, get the time of their newest file and end in `.local`.
    """
    if (archived := folder / "PKG-INFO").exists():  # a source archive
        return archived.read_text(encoding="utf-8").partition("\nVersion: ")[2].split()[0]
    if commit := _git(folder, "log", "-1", "--no-show-signature", "--format=%ct %H").split():
        seconds, name = int(commit[0]), f".g{commit[1][:7]}"
        if not _git(folder, "status", "--porcelain", "--", *SOURCES):
            return f"{release}+{_utc(seconds)}{name}"
    else:
        seconds, name = 0, ""
    files = (path for top in SOURCES for path in [folder / top, *(folder / top).rglob("*")] if path.is_file())
    edits = (path.stat().st_mtime for path in files if path.suffix not in (".pyc", ".so"))
    return f"{release}+{_utc(max([seconds, *edits]))}{name}.local"


def _git(folder: Path, *arguments: str) -> str:
    import shutil
    import subprocess  # which a daemon can do without

    if not ((folder / ".git").exists() and shutil.which("git")):
        return ""
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout


def _utc(seconds: float) -> str:
    return time.strftime("%Y%m%d%H%M%S", time.gmtime(seconds))
