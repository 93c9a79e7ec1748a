"""From a point of the unit cube to parameter values."""

import re

import numpy as np

from rimewatch_trainer.recipe import Range, Space, Value

# For these, {low: 0, high: 1} means every fraction between, not the two whole numbers.
CONTINUOUS = re.compile(
    r"learning_rate|subsample$|colsample_|reg_|strength|gamma|C$|.*_(weight|gain|decrease|alpha|step|score)$"
)


def decode(space: Space, point: np.ndarray) -> dict[str, Value]:
    return {name: _value(name, choices, float(x)) for (name, choices), x in zip(space.items(), point, strict=True)}


def _value(name: str, choices: Range | list[Value], x: float) -> Value:
    if isinstance(choices, list):
        return choices[min(int(x * len(choices)), len(choices) - 1)]
    whole = isinstance(choices.low, int) and isinstance(choices.high, int) and not CONTINUOUS.match(name)
    low, high = choices.low, choices.high + whole  # so that the last whole number gets its full share
    value = low * (high / low) ** x if choices.log else low + (high - low) * x
    if whole:
        return min(int(value), choices.high)
    # Three digits are plenty, and let nearby points share one evaluation.
    return float(min(max(float(f"{value:.3g}"), low), high))
