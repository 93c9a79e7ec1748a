import pytest

from tests.docs.reference import FOLDER, KEY_ROW, REWRITERS, keys


@pytest.mark.parametrize("name", REWRITERS)
def test_the_page_is_what_the_code_says(name):
    text = (FOLDER / name).read_text(encoding="utf-8")
    assert text == REWRITERS[name](text), "run `make docs`"


def test_every_configuration_key_is_explained_once():
    rows = KEY_ROW.findall((FOLDER / "configuration.md").read_text(encoding="utf-8"))
    assert sorted(key for key, meaning in rows if meaning) == sorted(keys())
