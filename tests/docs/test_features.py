from tests.docs.features import PAGE, page


def test_the_feature_page_matches_the_catalogue():
    assert PAGE.read_text(encoding="utf-8") == page(), "run `make features-doc`"
