"""Reading settings from a YAML file or from parameters, by dotted name such as `learn.period`."""

import contextlib
import difflib
import os
from collections.abc import Iterator, Mapping
from dataclasses import Field, fields, replace
from pathlib import Path
from typing import Any

import yaml

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import Settings

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_LARGEST_BYTES = 100_000
_FILES = ("sample.mask", "camera.calibration", "look.vocabulary")

FIELDS: dict[str, Field[Any]] = {
    f"{section.name}.{field.name}": field
    for section in fields(Settings)
    for field in fields(getattr(Settings(), section.name))
}


def flattened(settings: Settings) -> dict[str, Any]:
    return {
        name: getattr(getattr(settings, name.partition(".")[0]), field.name) for name, field in FIELDS.items()
    }


def _checked(name: str, value: Any) -> Any:
    if name not in FIELDS:
        alike = difflib.get_close_matches(name, FIELDS, 1)
        raise InputError(f"there is no setting {name}" + (f"; did you mean {alike[0]}?" if alike else ""))
    kind, low, high = type(FIELDS[name].default), FIELDS[name].metadata["low"], FIELDS[name].metadata["high"]
    if kind is float and type(value) in (int, str):  # YAML takes 1e-3 for text
        with contextlib.suppress(ValueError, OverflowError):
            value = float(value)
    if type(value) is not kind:
        shown = "a list" if isinstance(value, list | dict) else repr(value)
        raise InputError(f"{name} must be {_KINDS[kind]}, not {shown}")
    if low is not None and not low <= value <= high:
        raise InputError(f"{name} must be from {low} to {high}, not {value}")
    if (choices := FIELDS[name].metadata["choices"]) and value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def overridden(settings: Settings, values: Mapping[str, Any]) -> Settings:
    for name, value in values.items():
        section, _, key = name.partition(".")
        checked = _checked(name, value)
        settings = replace(settings, **{section: replace(getattr(settings, section), **{key: checked})})
    return settings


class _Loader(yaml.SafeLoader):
    """YAML lets a repeated key replace the first one silently."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for n, (key, _) in enumerate(node.value):
            if key.value in keys[:n]:
                raise InputError(f"line {key.start_mark.line + 1}: {key.value} is given twice")
        return super().construct_mapping(node, deep)


def _entries(document: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(document, dict):
        raise InputError("holds no settings; expected sections such as `learn:`")
    for section, body in document.items():
        if isinstance(body, dict):
            yield from ((f"{section}.{key}", value) for key, value in body.items())
        elif body is not None or not hasattr(Settings(), str(section)):
            yield str(section), body


def read_settings(path: Path | None, defaults: Settings | None = None) -> Settings:
    """The defaults, changed by what the file gives."""
    defaults = defaults or Settings()
    if path is None:
        return defaults
    with yaml_document(path) as document:
        return overridden(defaults, beside(path, dict(_entries(document))))


def beside(path: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values of the file at `path`, with the files that they name looked for from its folder."""
    return {
        name: str(path.absolute().parent / os.path.expanduser(value))  # noqa: PTH111 (it cannot fail)
        if name in _FILES and value and isinstance(value, str)
        else value
        for name, value in values.items()
    }


@contextlib.contextmanager
def yaml_document(path: Path) -> Iterator[Any]:
    """What the file holds. An InputError raised meanwhile is given the file's name."""
    try:
        if path.stat().st_size > _LARGEST_BYTES:
            raise InputError("too large for a config file")
        yield yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
