"""Start-up work that needs libraries which serving does not. It is done in a child, so that their memory comes back."""

import marshal
import os
import pickle
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jinja2
import msgspec
from jinja2.bccache import Bucket

from rimewatch.console.guards import address_of
from rimewatch.console_settings import ConsoleSettings
from rimewatch.errors import InputError

T = TypeVar("T")


def apart(work: Callable[[], T]) -> T:
    """What `work` returns or raises in a forked child. Only for a process that has no other thread yet."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            with open(writing, "wb") as pipe:
                try:
                    pickle.dump(work(), pipe)
                except Exception as error:
                    pickle.dump(error, pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as answer:
        result = pickle.load(answer)
    os.waitpid(child, 0)
    if isinstance(result, Exception):
        raise result
    return result


class CompiledTemplates(jinja2.BytecodeCache):
    def __init__(self, environment: jinja2.Environment) -> None:
        def compiled(name: str) -> bytes:
            assert environment.loader
            source, filename, _ = environment.loader.get_source(environment, name)
            return marshal.dumps(environment.compile(source, name, filename))

        names = environment.list_templates(filter_func=lambda name: name.startswith("console/"))
        self._code = apart(lambda: {name: compiled(name) for name in names})

    def get_cache_key(self, name: str, filename: str | None = None) -> str:
        return name

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = marshal.loads(self._code[bucket.key])

    def dump_bytecode(self, bucket: Bucket) -> None:
        pass


def read_sections(config: Path | None, *names: str) -> dict[str, Any]:
    """The console reads only the sections that it needs. The rest would bring in the detectors, and holds secrets."""
    if config is None:
        return {name: {} for name in names}
    from rimewatch.yamlfile import read_mapping

    def without_blanks(section: Any) -> Any:
        if not isinstance(section, dict):
            return section or {}
        return {key: value for key, value in section.items() if value is not None}

    fields = read_mapping(config)
    return {name: without_blanks(fields.get(name)) for name in names}


def read_settings(config: Path | None) -> ConsoleSettings:
    try:
        return msgspec.convert(read_sections(config, "console")["console"], ConsoleSettings, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{config}: under `console`: {error}") from None


def lan_addresses() -> list[str]:
    """This machine's private IPv4 addresses."""
    import psutil

    found = (
        each.address for listed in psutil.net_if_addrs().values() for each in listed if each.family == socket.AF_INET
    )
    parsed = filter(None, map(address_of, found))
    return [str(each) for each in parsed if not (each.is_global or each.is_loopback or each.is_link_local)]
