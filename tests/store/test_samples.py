import json

import msgspec
import pytest

from rimewatch.errors import InputError
from rimewatch.store import samples


def test_feedback_is_recognised_after_an_editor_has_sorted_its_keys(tmp_path):
    feedback = samples.Feedback(groups=[samples.Group("false_alarm", "ab", "scan", "m", ["ports"], [[1.0]] * 50)])
    (path := tmp_path / "a.json").write_text(json.dumps(msgspec.to_builtins(feedback), sort_keys=True), "utf-8-sig")
    assert samples.is_feedback(path) and samples.read(path) == feedback
    path.write_text('{"format": 3}')
    with pytest.raises(InputError, match="not a file of `rimewatch feedback`"):
        samples.read(path)
