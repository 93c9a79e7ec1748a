import pytest

from rimewatch.errors import InputError
from rimewatch_trainer.recipe import SHIPPED, Range, load_recipe


def loaded(tmp_path, text):
    path = tmp_path / "mine.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_recipe(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_copy_saved_on_windows_is_the_same_recipe(tmp_path, encoding):
    text = "name: rose-box\n" + (SHIPPED / "rose-box.yaml").read_text()
    assert loaded(tmp_path, text.replace("\n", "\r\n").encode(encoding)) == load_recipe("ROSE-BOX")


def test_exponents_are_numbers_and_the_file_gives_the_name(tmp_path):
    recipe = loaded(tmp_path, "tune: {space: {reg_alpha: {low: 1e-9, high: 1E2, log: true}}}")
    assert (recipe.name, recipe.tune.space["reg_alpha"]) == ("mine", Range(low=1e-9, high=100.0, log=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a recipe"),
        ("format: 2\nlater: 1", "recipe format 2; this release reads format 1"),
        ("Model: {}", "unknown field `Model`"),
        ("select: {method: VNS}", "'VNS' - at `select.method`.* one of .*vns"),
        ("select:\n  sparsity: 0,01", "select.sparsity"),
        ("select: {sparsity: 0,01}", "line 1"),
        ("tune: {space: {learning_rate: [0,1, 0,3]}}", "decimal comma"),
        ("folds: 3\nfolds: 5", "line 2: repeated key `folds`"),
        ("model:\n\tkind: svm", "line 2"),
        ("model: {kind: knn}", "needs `prepare.scale`"),
        ("model: {kind: forest, monotone: {a: 1}}", "needs xgboost or lightgbm"),
        ("model: {params: {n_estimators: 0}}", "`n_estimators` must be a whole number"),
        ("model:\n  params:\n    learning_rate: 0,3", "`learning_rate` must be a number, not 0,3"),
        ("select: {model: {kind: RF}}", "one of xgboost, forest"),
        ("pixels: {method: vns}", "needs `prepare.image`"),
        ("tune: {space: {gamma: {low: 0, high: 1, log: true}}}", "must start above 0"),
        ("name: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        (b"description: caf\xe9", "not UTF-8"),
        ("#" * 300_000, "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_refused_with_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"mine\.yaml.*{message}"):
        loaded(tmp_path, text)


def test_an_unknown_name_lists_the_recipes():
    with pytest.raises(InputError, match=r"rosebox: neither a file nor one of .*rose-box"):
        load_recipe("rosebox")
