import numpy as np
import pytest

from rimewatch.errors import InputError
from rimewatch_trainer.export.bundles import check_output, replacing, write_bundle
from tests.support.training import fitted, flows


def write(out, name="first"):
    with replacing(out) as folder:
        return write_bundle(folder, fitted(flows()).onnx, flows(), name=name).manifest


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_manifest_describes_the_data(tmp_path):
    manifest, data = write(tmp_path / "a" / "out"), flows()
    assert [family.name for family in manifest.families] == ["scan", "flood"]
    assert manifest.family_of == {"PortScan": "scan", "DDoS": "flood"}
    assert manifest.typical == pytest.approx(np.median(data.values[data.labels == 0], axis=0), abs=1)


def test_a_bundle_is_replaced_whole_or_not_at_all(tmp_path):
    write(tmp_path / "out")
    (tmp_path / "out" / "report.html").write_text("stale")
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out") as folder:
        (folder / "model.onnx").write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == before
    write(tmp_path / "out", "second")
    assert sorted(map(str, contents(tmp_path))) == ["out/manifest.json", "out/model.onnx"]
    assert '"second"' in (tmp_path / "out" / "manifest.json").read_text()


@pytest.mark.parametrize("name", ["notes.txt", "report.html", "manifest.json", ".git/HEAD"])
def test_somebody_elses_folder_is_left_alone(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="not part of a bundle"):
        write(tmp_path)
    assert contents(tmp_path) == before


def test_a_file_saved_into_the_bundle_during_the_run_is_kept(tmp_path):
    write(tmp_path / "out")
    with pytest.raises(InputError, match=r"holds notes\.txt"), replacing(tmp_path / "out"):
        (tmp_path / "out" / "notes.txt").write_text("mine")
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


def test_an_input_is_never_replaced(tmp_path):
    with pytest.raises(InputError, match="would replace the input"):
        check_output(tmp_path, [tmp_path / "flows.csv"])


def test_a_link_to_a_bundle_stays_a_link(tmp_path):
    write(tmp_path / "real")
    (tmp_path / "link").symlink_to("real")
    write(tmp_path / "link", "second")
    assert (tmp_path / "link").is_symlink()
    assert '"second"' in (tmp_path / "real" / "manifest.json").read_text()
