import pytest

from rimewatch.domains import owner


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("mqtt.eu.example.com", "example.com"),
        ("a.b.example.co.uk", "example.co.uk"),
        ("api.one.herokuapp.com", "one.herokuapp.com"),
        ("bucket.s3.amazonaws.com", "bucket.s3.amazonaws.com"),
        ("s3.amazonaws.com", "s3.amazonaws.com"),
        ("www.example.xn--55qx5d.cn", "example.xn--55qx5d.cn"),
        ("printer", None),
    ],
)
def test_a_name_belongs_to_whoever_registered_it(name, wanted):
    assert owner(name) == wanted
