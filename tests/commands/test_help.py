import pytest

from tests.support.agent import rimewatch


@pytest.mark.parametrize(
    ("words", "said"), [((), "commands:"), (("help",), "commands:"), (("help", "run"), "--syslog")]
)
def test_asking_for_help_in_any_usual_way_gives_it(words, said):
    done = rimewatch(*words)
    assert (done.returncode, said in done.stdout) == (0, True)
