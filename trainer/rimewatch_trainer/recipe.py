"""A recipe: which part does each stage of the one pipeline. The YAML files in `recipes/` are these structs."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_type_hints

import msgspec
from msgspec import Meta, field

from rimewatch.errors import InputError
from rimewatch.yamlfile import read_mapping

FORMAT = 1
DEEPEST = 4  # levels of a recipe; YAML's aliases can make a file that has no end
SHIPPED = Path(__file__).parent / "recipes"

Count = Annotated[int, Meta(ge=1, le=10_000_000)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
Share = Annotated[float, Meta(ge=0, le=1)]
Value = bool | int | float | str | None

# Parameters of the models: those that count something, those that may be a word, and those that may be null.
COUNTS = ("n_estimators", "n_neighbors", "rows")
WORDS = ("max_features", "criterion", "grow_policy")
UNBOUNDED = ("max_depth", "max_leaf_nodes")
PREPARED = ("strength", "benign_weight")  # keys of `prepare` that a tuner may search too

Kind = Literal["xgboost", "forest", "lightgbm", "knn", "svm"]
Ranker = Literal["all", "forest", "anova", "vmf", "eliminate"]
Wrapper = Literal["ga", "pso", "binary-pso", "vns", "sboa", "hho", "cuckoo", "random"]
Tuner = Literal["bayes", "rime", "pso", "hho", "ao", "fox", "gbo", "random", "none"]


class _Part(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Prepare(_Part, frozen=True, kw_only=True):
    cap_z: Positive | None = None  # clip each feature at this many standard deviations from its mean
    scale: Literal["none", "minmax", "standard", "log"] = "none"
    image: Literal["none", "tab2img", "gaf"] = "none"
    balance: Literal["none", "smote", "oversample", "weights"] = "none"
    strength: Share = 1.0  # of the balancing: 1 makes classes equal, 0.5 takes the square root of their ratios
    benign_weight: Positive = 1.0  # benign rows count this many times more, after the balancing


class Model(_Part, frozen=True, kw_only=True):
    kind: Kind = "xgboost"
    params: dict[str, Value] = {}
    monotone: dict[str, Literal[-1, 0, 1]] = {}  # by feature name: the second class's score may only fall, or rise

    def __post_init__(self) -> None:
        for name, value in self.params.items():
            _check_values(name, [value])


class Select(_Part, frozen=True, kw_only=True):
    method: Ranker | Wrapper = "all"
    keep: Count | None = None  # the most features to keep
    step: Count = 1  # forest, eliminate: features added or removed at a time
    patience: Count = 5  # forest: steps without a gain before it stops
    tolerance: Annotated[float, Meta(ge=-1, le=1)] = 1e-4  # forest, eliminate: too small a gain for more features
    evaluations: Count = 100
    population: Annotated[int, Meta(ge=2, le=10_000)] = 10
    transfer: Literal["s", "v", "t1", "t2", "t3", "t4"] = "t1"
    sparsity: Share = 0.01  # the loss for keeping every feature
    cost: Share = 0.0  # the loss for paying all of `costs`
    costs: dict[str, Annotated[float, Meta(ge=0, le=1e12)]] = {}  # by feature name; an unlisted one costs 1
    model: Model | None = None  # judges the subsets in place of the recipe's model
    prepare: Prepare | None = None  # and this in place of its preparation


class Range(_Part, frozen=True, kw_only=True):
    """Whole numbers if both ends are whole, unless the parameter is continuous."""

    low: int | float
    high: int | float
    log: bool = False

    def __post_init__(self) -> None:
        if not -1e12 <= self.low < self.high <= 1e12:
            raise ValueError("`low` must be below `high`, and both finite")
        if self.log and self.low <= 0:
            raise ValueError("a log range must start above 0")


Space = dict[str, Range | Annotated[list[Value], Meta(min_length=1)]]


class Tune(_Part, frozen=True, kw_only=True):
    method: Tuner = "none"
    # `score` is the best validation score; `edge` is the least size and latency that hold the untuned model's quality.
    objective: Literal["score", "edge"] = "score"
    tolerance: Annotated[float, Meta(gt=0, le=1)] = 0.001  # edge: the accuracy that may be given up
    search_rows: Annotated[int, Meta(ge=20)] | None = None  # edge: in place of the recipe's
    evaluations: Count = 20
    population: Annotated[int, Meta(ge=2, le=10_000)] = 4
    space: Space = {}  # empty: the model's usual ranges, for the parameters that `model.params` leaves open

    def __post_init__(self) -> None:
        for name, choices in self.space.items():
            _check_values(name, choices if isinstance(choices, list) else [choices.low, choices.high])
            if name in PREPARED:
                for value in choices if isinstance(choices, list) else [choices.low, choices.high]:
                    msgspec.convert({name: value}, Prepare)
            if isinstance(choices, list) and len(set(choices)) < len(choices):
                raise ValueError(f"`{name}` lists a value twice; is there a decimal comma?")


class Limits(_Part, frozen=True, kw_only=True):
    features: Count | None = None
    size_kb: Positive | None = None  # of model.onnx
    latency_us: Positive | None = None  # for a sample, on the training machine


class Member(_Part, frozen=True, kw_only=True):
    """The candidate features of one family's model, by the way in which they may move its score."""

    rising: list[str] = []
    falling: list[str] = []
    either: list[str] = []
    keep: Count | None = None  # the most of them to keep
    ordinary: Share = 0.99  # an attack is learnt where a rising count is above this quantile of benign rows
    params: dict[str, Value] = {}  # in place of the recipe's `model.params` of the same names


class Captures(_Part, frozen=True, kw_only=True):
    """Applies when the data is labelled captures."""

    members: dict[str, Member] = {}  # with any, each family gets a model of its own
    own_origins: tuple[str, ...] = ("lab", "synthetic")  # always trained on, never tested on
    not_learnt: tuple[str, ...] = ("arp_spoof", "exploit", "ics_command", "spoof")  # other detectors are for these
    both_directions: tuple[str, ...] = ()  # patterns of file names that only their answers tell from an attack
    hard_negatives: tuple[str, ...] = ()  # patterns of file names whose benign rows weigh more
    variations: Annotated[int, Meta(ge=0, le=20)] = 3  # of each capture
    outer_folds: Annotated[int, Meta(ge=2, le=100)] = 5


class Recipe(_Part, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str = ""  # the file's, unless given
    description: str = ""
    features: list[str] = []  # the candidates; empty means every column
    prepare: Prepare = field(default_factory=Prepare)
    select: Select = field(default_factory=Select)
    pixels: Select = field(default_factory=Select)  # a second selection, among the pixels of `prepare.image`
    model: Model = field(default_factory=Model)
    tune: Tune = field(default_factory=Tune)
    limits: Limits = field(default_factory=Limits)
    captures: Captures = field(default_factory=Captures)
    folds: Annotated[int, Meta(ge=2, le=50)] = 3
    search_rows: Annotated[int, Meta(ge=20)] = 4000  # fitted on in each fold of a search; the last fit takes all

    def __post_init__(self) -> None:
        if self.pixels.method != "all" and (self.prepare.image == "none" or self.pixels.method in get_args(Ranker)):
            raise ValueError(f"`pixels` needs `prepare.image` and one of: {', '.join(get_args(Wrapper))}")
        for model, prepare in (
            (self.model, self.prepare),
            (self.select.model or self.model, self.select.prepare or self.prepare),
            (self.pixels.model or self.model, self.pixels.prepare or self.prepare),
        ):
            if model.monotone and (model.kind not in ("xgboost", "lightgbm") or prepare.image != "none"):
                raise ValueError("`monotone` needs xgboost or lightgbm, and no image")
            if model.kind in ("knn", "svm") and prepare.scale == prepare.image == "none":
                raise ValueError(f"{model.kind} compares features with each other, so it needs `prepare.scale`")
        if self.pixels.prepare and self.pixels.prepare.image != self.prepare.image:
            raise ValueError("`pixels.prepare.image` must be the same as `prepare.image`")


def _check_values(name: str, values: Iterable[Value]) -> None:
    """The libraries take text, fractions and zeros for these, and read them in ways that nobody meant."""
    for value in values:
        if name in COUNTS and not (type(value) is int and 1 <= value <= 1_000_000):
            raise ValueError(f"`{name}` must be a whole number from 1 to 1000000, not {value}")
        if name not in WORDS and (isinstance(value, str) or (value is None and name not in UNBOUNDED)):
            raise ValueError(f"`{name}` must be a number, not {value or 'empty'}")


def shipped_recipes() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def load_recipe(name_or_file: str | Path) -> Recipe:
    """A shipped recipe by its name, or a user's file."""
    name = str(name_or_file).lower()
    path = SHIPPED / f"{name}.yaml" if name in shipped_recipes() else Path(name_or_file)
    if not path.is_file():
        raise InputError(f"{path}: neither a file nor one of the recipes {', '.join(shipped_recipes())}")
    fields = _with_numbers(read_mapping(path))
    if not fields:
        raise InputError(f"{path}: not a recipe, which has sections such as `select:` and `model:`")
    if fields.get("format", FORMAT) != FORMAT:
        raise InputError(f"{path}: recipe format {fields['format']}; this release reads format {FORMAT}")
    try:
        return msgspec.convert({"name": path.stem} | fields, Recipe)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {_with_choices(str(error).replace('$.', ''))}") from None


def _with_numbers(value: Any, depth: int = 0) -> Any:
    """The reader leaves fractions as text, and a model's parameters have no declared type to read them by."""
    if isinstance(value, str) and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", value):
        return int(value) if re.fullmatch(r"[-+]?\d{1,18}", value) else float(value)
    if isinstance(value, dict) and depth < DEEPEST:
        return {key: _with_numbers(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list) and depth < DEEPEST:
        return [_with_numbers(item, DEEPEST) for item in value]
    return value


def _with_choices(message: str) -> str:
    if not (place := re.fullmatch(r"Invalid enum value .* - at `([a-z_.]+)`", message)):
        return message
    kind: Any = Recipe
    for name in place[1].split("."):
        owner = get_args(kind)[0] if get_args(kind) else kind  # of `Model | None`, the struct
        kind = get_type_hints(owner)[name]
    choices = [choice for part in get_args(kind) for choice in get_args(part) or [part]]
    return f"{message}; it must be one of {', '.join(choices)}"
