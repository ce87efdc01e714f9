"""The settings as ROS parameters: their descriptions, and parameter files."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import FIELDS, beside, flattened, overridden, yaml_document
from o2exp_ros.config.settings import Settings
from o2exp_ros.ros.names import SECTIONS

_BODY = "ros__parameters"
_IN_A_GROUP = re.compile(rf"({'|'.join(vars(Settings()))})\W")


def settings_of(node: str, settings: Settings) -> dict[str, Any]:
    return {name: value for name, value in flattened(settings).items() if name.startswith(SECTIONS[node])}


def is_like_a_setting(name: str) -> bool:
    """Other names may be meant for other packages' nodes."""
    return bool(_IN_A_GROUP.match(name) or difflib.get_close_matches(name, FIELDS, 1, 0.85))


def descriptor(name: str) -> ParameterDescriptor:
    """The type is dynamic, so that 60 will do for 60.0. The node checks it."""
    facts, kind = FIELDS[name].metadata, int if isinstance(FIELDS[name].default, int) else float
    described = ParameterDescriptor(description=facts["about"], read_only=facts["fixed"], dynamic_typing=True)
    described.additional_constraints = ", ".join(facts["choices"])
    if facts["low"] is not None:
        ends = {"from_value": kind(facts["low"]), "to_value": kind(facts["high"])}
        if kind is int:
            described.integer_range = [IntegerRange(**ends)]
        else:
            described.floating_point_range = [FloatingPointRange(**ends)]
    return described


def _dotted(body: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in body.items():
        yield from (
            _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(f"{prefix}{key}", value)]
        )


def _blocks(document: Any, path: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each node's name or pattern, and its parameters."""
    if not isinstance(document, dict) or (_BODY in document and not path):
        raise InputError(f"expected a node's name, and under it {_BODY}" + f", at {path}" * bool(path))
    for key, value in document.items():
        if key != _BODY:
            yield from _blocks(value, f"{path}/{str(key).strip('/')}")
        elif isinstance(value, dict):
            yield path, dict(_dotted(value))


def _matching(pattern: str, namespace: str) -> list[str]:
    """A bare node name counts in any namespace."""
    parts = {"**": "(/[^/]+)*", "*": "/[^/]+"}
    regex = "".join(parts.get(part, "/" + re.escape(part)) for part in pattern.split("/")[1:])
    names = {node: f"{namespace.rstrip('/')}/{node}" for node in SECTIONS}
    return [node for node, name in names.items() if re.fullmatch(regex, name) or pattern == f"/{node}"]


def read_parameters(path: Path, namespace: str) -> dict[str, dict[str, Any]]:
    """The settings that a ROS parameter file gives each node. ROS itself would pass over a misspelt one."""
    given: dict[str, dict[str, Any]] = {node: {} for node in SECTIONS}
    with yaml_document(path) as document:
        for pattern, values in _blocks(document):
            nodes, last = _matching(pattern, namespace), pattern.rpartition("/")[2]
            if last not in SECTIONS and "*" not in last:
                if FIELDS.keys() & values:
                    raise InputError(f"there is no node {last}; the nodes are {', '.join(SECTIONS)}")
                continue
            ours = {n: v for n, v in values.items() if last in SECTIONS or is_like_a_setting(n)}
            ours.pop("use_sim_time", None)  # the launcher gives all nodes one clock
            checked = flattened(overridden(Settings(), beside(path, ours)))
            for name in ours if nodes else ():
                if not (takers := [node for node in nodes if name.startswith(SECTIONS[node])]):
                    raise InputError(f"{name} is not a parameter of {pattern}")
                for node in takers:
                    given[node][name] = checked[name]
        if not any(given.values()):
            raise InputError(f"holds no setting for a node in {namespace}")
    return given
