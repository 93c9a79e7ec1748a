"""The parts of the Debian package that can be tried without building it."""

import gzip
import runpy

import pytest

from rimewatch import cli
from rimewatch.config import load_config
from tests.support.needs import REPO
from tests.support.netns import run

FIRST_CONFIG = REPO / "deploy/first-config.sh"


@pytest.mark.parametrize(
    ("typed", "names"), [("lo", ["lo"]), ("eth1,eth0.20", ["eth1", "eth0.20"]), (" eth1, on 10", ["eth1", "on", "10"])]
)
def test_the_first_configuration_names_the_interfaces_as_typed(typed, names, tmp_path):
    (tmp_path / "first.yaml").write_text(run(FIRST_CONFIG, typed).stdout)
    assert list(load_config(tmp_path / "first.yaml").capture.names) == names


@pytest.mark.parametrize("typed", ["", ",", "eth/0", 'eth0"]', "a" * 16])
def test_what_is_no_interface_name_is_refused(typed):
    done = run(FIRST_CONFIG, typed, check=False)
    assert (done.returncode, done.stdout, "not an interface name" in done.stderr) == (2, "", True)


def test_each_command_has_a_manual_page_with_its_options_and_is_completed(tmp_path):
    runpy.run_path(str(REPO / "deploy/debian/manual.py"))["write"](tmp_path)
    for name in cli.AGENT_COMMANDS:
        page = gzip.decompress((tmp_path / f"man/man1/rimewatch-{name}.1.gz").read_bytes()).decode().replace("\\-", "-")
        assert f".SH NAME\nrimewatch-{name} - " in page
        assert all(option in page for option in cli.command_parser(name)._option_string_actions if option != "--help")
    typed = "COMP_WORDS=(rimewatch status --js); COMP_CWORD=2; _shtab_rimewatch; echo $COMPREPLY"
    assert run("bash", "-c", f". bash-completion/completions/rimewatch; {typed}", cwd=tmp_path).stdout == "--json\n"
