"""What the manual tells a reader to type is accepted by the program that it is typed into."""

import re
import shlex

import pytest
import yaml

from rimewatch import cli
from rimewatch.config import Config, load_config
from tests.docs.pages import CODE_BLOCK, PAGES, prose
from tests.docs.reference import parser
from tests.support.needs import REPO

# A command runs to a comment, a pipe, a redirection or the next command.
COMMAND = re.compile(r"""(?m)(?:^|\$ |sudo |[|(] ?|&& )rimewatch ((?:"[^"]*"|[^#|>&)\n])+)""")


def blocks(*languages):
    found = [(page, *block) for page in PAGES for block in CODE_BLOCK.findall(page.read_text(encoding="utf-8"))]
    return [(page, text) for page, language, text in found if language in languages]


def typed_commands():
    for _, text in blocks("sh", "console"):
        yield from (line.strip() for line in COMMAND.findall(text.replace("\\\n", "")) if line[0] != "-")


@pytest.mark.parametrize("line", sorted(set(typed_commands())))
def test_a_command_in_an_example_parses(line):
    name, *arguments = shlex.split(line)
    parser(name).parse_intermixed_args(parser(name).join_times(arguments))


def test_an_option_that_the_text_gives_a_command_is_one_of_its_own():
    quoted = rf"`(?:sudo )?(?:rimewatch )?({'|'.join(cli.COMMANDS)}) ([^`]*)`"
    pairs = {
        (name, option)
        for page in PAGES
        for name, rest in re.findall(quoted, prose(page))
        for option in re.findall(r"--[a-z-]+", rest.partition("&&")[0])
    }
    assert len(pairs) > 20
    assert {pair for pair in pairs if pair[1] not in parser(pair[0])._option_string_actions} == set()


def test_every_make_target_exists():
    texts = [page.read_text(encoding="utf-8") for page in PAGES if page.name != "CHANGELOG.md"]  # it names old ones
    named = {name for text in texts for name in re.findall(r"(?m)(?:^|`|sudo )make ([a-z-]+)", text)}
    targets = set(re.findall(r"(?m)^([a-z-]+):", (REPO / "Makefile").read_text()))
    assert "demo" in named
    assert named - targets == set()


def test_every_example_of_configuration_loads(tmp_path):
    examples = [text for _, text in blocks("yaml") if str(next(iter(yaml.safe_load(text)))) in Config.__struct_fields__]
    assert len(examples) > 10
    for text in examples:
        (tmp_path / "example.yaml").write_text(text)
        assert load_config(tmp_path / "example.yaml") != Config()
