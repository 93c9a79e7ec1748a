import pytest

from rimewatch.detect.model.bundle import default_bundle
from rimewatch.detect.model.spares import Spares
from rimewatch.errors import InputError
from tests.support.bundles import tiny_bundle


def test_a_torn_bundle_gives_way_to_its_last_good_copy_until_it_is_repaired(tmp_path):
    own = tiny_bundle(tmp_path / "own")
    [good] = Spares(tmp_path).load([own])
    tiny_bundle(own, limit=30).joinpath("model.onnx").write_bytes(b"torn")
    spares = Spares(tmp_path)
    in_use = spares.load([own])
    assert [bundle.label for bundle in in_use] == [good.label]
    assert "damaged" in spares.trouble(in_use) and "its last good copy" in spares.trouble(in_use)
    with pytest.raises(InputError, match="damaged"):
        spares.load([own])
    assert spares.trouble(in_use)
    spares.load([tiny_bundle(own)])
    assert not spares.trouble(in_use)


def test_with_no_good_copy_the_shipped_model_runs_once(tmp_path):
    spares = Spares(tmp_path)
    in_use = spares.load([tmp_path / "gone", default_bundle()])
    assert [bundle.folder for bundle in in_use] == [default_bundle()]
    assert "the shipped model" in spares.trouble(in_use)
