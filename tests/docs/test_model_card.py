from tests.docs.model_card import PAGE, page


def test_the_model_card_has_the_shipped_bundles_figures():
    assert PAGE.read_text(encoding="utf-8") == page()
