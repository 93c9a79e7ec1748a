"""The published schema, to which the tests' readers hold every event."""

import json

from jsonschema import Draft202012Validator

from rimewatch.eve import to_json
from tests.support.needs import REPO

SCHEMA = json.loads((REPO / "docs/eve.schema.json").read_text())
_VALIDATOR = Draft202012Validator(SCHEMA)
_passed = set()  # tests poll the same lines many times


def conforming(event):
    if (line := to_json(event)) not in _passed:
        faults = [f"{fault.json_path}: {fault.message}" for fault in _VALIDATOR.iter_errors(json.loads(line))]
        assert not faults, f"not as docs/eve.schema.json says: {faults}"
        _passed.add(line)
    return event
