import pytest

from rimewatch.console import accounts


@pytest.fixture(autouse=True, scope="module")
def quick_hash():
    """The real one is slow on purpose. The tests that start the command use it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(accounts, "HASH", "pbkdf2:sha256:10")
        yield
