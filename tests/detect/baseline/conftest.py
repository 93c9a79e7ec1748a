import pytest

from tests.detect.baseline.plant import Workbench, routine
from tests.support.bundles import tiny_bundle


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return tiny_bundle(tmp_path_factory.mktemp("model"))


@pytest.fixture
def bench(tmp_path, model):
    return Workbench(tmp_path, model)


@pytest.fixture
def learned(bench):
    bench.learn(routine(0, 10))
    return bench
