import pytest

from tests.golden.outputs import CASES, OUTPUTS, names


@pytest.mark.parametrize("suffix", OUTPUTS)
@pytest.mark.parametrize("name", names())
def test_the_whole_output_is_as_recorded(name, suffix):
    expected = (CASES / f"{name}.{suffix}").read_text()
    assert OUTPUTS[suffix](name).splitlines() == expected.splitlines(), "if this is meant, run `make golden`"
