"""Each build has a version of its own, and a later build has a higher one."""

import os
import re

import pytest
from packaging.version import Version

from rimewatch import __version__, version
from tests.support.agent import rimewatch
from tests.support.needs import need_tools
from tests.support.netns import run

NOON = 1798891200  # 2027-01-02 12:00 UTC


def edit(folder, at):
    (folder / "setup.py").write_text(f"# {at}\n")
    os.utime(folder / "setup.py", (at, at))


def commit(folder, at):
    edit(folder, at)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "-m", "Edit", env=os.environ | {"GIT_COMMITTER_DATE": f"{at} +0900"})
    return run(*git, "rev-parse", "HEAD").stdout[:7]


@pytest.fixture
def checkout(tmp_path):
    need_tools("git")
    run("git", "init", tmp_path)
    return tmp_path


def test_commits_and_edits_are_told_apart_in_order(checkout):
    name = commit(checkout, NOON)
    first = version.of_sources("0.2.0", checkout)
    edit(checkout, NOON + 1)
    edited = version.of_sources("0.2.0", checkout)
    commit(checkout, NOON + 2)
    assert (first, edited) == (f"0.2.0+20270102120000.g{name}", f"0.2.0+20270102120001.g{name}.local")
    assert Version(first) < Version(edited) < Version(version.of_sources("0.2.0", checkout)) < Version("0.2.1")


def test_a_copy_without_git_is_named_by_its_newest_file_and_not_by_a_checkout_around_it(checkout):
    commit(checkout, NOON)
    (copy := checkout / "copy").mkdir()
    edit(copy, NOON + 60)
    assert version.of_sources("0.2.0", copy) == "0.2.0+20270102120100.local"


def test_a_source_archive_keeps_the_version_that_it_was_made_with(tmp_path):
    (tmp_path / "PKG-INFO").write_text("Metadata-Version: 2.4\nName: rimewatch\nVersion: 0.2.0+1.gabc\n")
    assert version.of_sources("0.2.0", tmp_path) == "0.2.0+1.gabc"


def test_the_command_names_the_build():
    assert re.fullmatch(rf"rimewatch {__version__}\+\d{{14}}\.[\w.]+\n", rimewatch("--version").stdout)
