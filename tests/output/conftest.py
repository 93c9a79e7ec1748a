import contextlib

import pytest

from tests.support.alerts import daemon_outputs
from tests.support.rsyslog import Rsyslog


@pytest.fixture
def collector(tmp_path):
    with Rsyslog(tmp_path / "collector", tls=True) as rsyslog:
        yield rsyslog


@pytest.fixture
def start(tmp_path):
    """Makes a daemon's `Router` in the test's folder, and closes it afterwards."""
    with contextlib.ExitStack() as stack:
        yield lambda *syslog, **others: stack.enter_context(
            contextlib.closing(daemon_outputs(tmp_path, *syslog, **others))
        )
