"""YAML for settings: repeated keys are refused, and nothing is read as octal, base 60 or a date."""

import re
from pathlib import Path
from typing import Any

import yaml

from rimewatch.errors import InputError

MAX_BYTES = 256 << 10
NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
WORDS = {"name", "site_name", "hostname", "zone", "owner", "note", "topic"}  # kept as typed, even `007` or `no`


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if key.tag != "tag:yaml.org,2002:str":
                raise yaml.MarkedYAMLError(problem="expected the name of a setting", problem_mark=key.start_mark)
            if key.value in seen:
                remedy = "; move the lines under it to the first" * isinstance(value, yaml.CollectionNode)
                raise yaml.MarkedYAMLError(problem=f"repeated key `{key.value}`{remedy}", problem_mark=key.start_mark)
            seen.add(key.value)
            if key.value in WORDS and isinstance(value, yaml.ScalarNode) and not value.tag.endswith(":null"):
                value.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)

    def decimal_or_text(self, node: yaml.ScalarNode) -> int | str:
        """YAML 1.1 would read port 0514 as 332, and a MAC address of digits as a huge number."""
        return int(node.value) if re.fullmatch(r"[-+]?[0-9]{1,18}", node.value) else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.decimal_or_text)
for _kind in ("float", "timestamp"):  # left as text, for the setting's own type to read
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _, node: node.value)


def read_mapping(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 10} KB")
        fields = yaml.load(text, _Loader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}:" if error.problem_mark else ""
        hint = " (the file has no-break spaces, as text copied from a web page may)" if NO_BREAK_SPACE in text else ""
        raise InputError(f"{path}:{line} {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not UTF-8 text: {str(error).splitlines()[0]}") from None
    except (ValueError, TypeError, KeyError):  # how PyYAML fails on a wrong `!!tag`
        raise InputError(f"{path}: something is not a value of the type that its tag names") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    if not isinstance(fields, dict | None):
        raise InputError(f"{path}: expected `key: value` lines")
    return fields or {}
