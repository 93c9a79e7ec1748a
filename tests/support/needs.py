"""Skip a test for want of root, a tool or the shared data. In CI the same want fails it."""

import os
import shutil
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("RIMEWATCH_SHARED", REPO.parent / "shared"))


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("RIMEWATCH_CI") else pytest.skip)(reason)


def need_root():
    need(os.geteuid() == 0, "needs root")


def need_tools(*names):
    missing = [name for name in names if not shutil.which(name)]
    need(not missing, f"needs {', '.join(missing)}")


def shared(*parts):
    path = SHARED.joinpath(*parts)
    need(path.exists(), f"needs the shared data ({'/'.join(parts)})")
    return path
