"""The trainer's modules, which the agent finds by name, since a gateway lacks their libraries."""

import importlib
from types import ModuleType

from rimewatch.errors import InputError


def trainer_module(name: str, wanted_for: str) -> ModuleType:
    try:
        return importlib.import_module(f"rimewatch_trainer.{name}")
    except ModuleNotFoundError as error:
        raise InputError(
            f"{wanted_for} needs the train extra ({error.name} is missing): run pip install '.[train]' in the checkout"
        ) from None
