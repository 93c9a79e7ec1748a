import pytest
from jsonschema import Draft202012Validator

from tests.support.alerts import alert
from tests.support.schema import SCHEMA, conforming


def nodes(node):
    yield node
    for inner in [*node.get("properties", {}).values(), node.get("items"), node.get("additionalProperties")]:
        if inner:
            yield from nodes(inner)


def test_the_schema_gives_each_key_one_type_and_leaves_none_untyped():
    Draft202012Validator.check_schema(SCHEMA)
    for node in nodes(SCHEMA):
        assert isinstance(node["type"], str)
        assert node["type"] != "object" or "additionalProperties" in node


@pytest.mark.parametrize(
    "fields",
    [
        {"reasons": [{"feature": "mac", "value": "02:00:00:00:00:05", "text": ""}]},
        {"summary": {"top_sources": {"10.0.0.5": 3}}},
        {"src_name": None},
        {"undeclared": 1},
    ],
)
def test_what_an_indexer_would_choke_on_is_refused(fields):
    conforming(alert())
    with pytest.raises(AssertionError):
        conforming(alert(**fields))
