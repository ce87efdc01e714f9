"""Writing ROS messages to a rosbag2 in MCAP, with their definitions, so that any reader can decode them."""

import importlib
import re
from pathlib import Path
from typing import Any

from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

_PRIMITIVES = {"double": "float64", "float": "float32", "boolean": "bool", "octet": "byte"}
_NEVER = QosTime(0, 0)


def _qos(latched: bool) -> Qos:
    durability = QosDurability.TRANSIENT_LOCAL if latched else QosDurability.VOLATILE
    delivery = (QosHistory.KEEP_LAST, 10, QosReliability.RELIABLE, durability)
    return Qos(*delivery, _NEVER, _NEVER, QosLiveliness.AUTOMATIC, _NEVER, False)


class BagWriter:
    def __init__(self, path: Path) -> None:
        self._writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)  # Jazzy reads 8
        self._writer.open()
        self._types = get_typestore(Stores.ROS2_JAZZY)
        self._connections: dict[str, Connection] = {}

    def _define(self, package: str, name: str) -> str:
        """Teach rosbags a type that it lacks, from the generated class."""
        if (full := f"{package}/msg/{name}") not in self._types.types:
            lines = []
            generated = getattr(importlib.import_module(f"{package}.msg"), name)
            for field, kind in generated.get_fields_and_field_types().items():
                base, bracket, size = re.sub(r"sequence<(.*)>", r"\1[]", kind).partition("[")
                if "/" in base:
                    self._define(*base.split("/"))
                lines.append(f"{_PRIMITIVES.get(base, base)}{bracket}{size} {field}")
            self._types.register(get_types_from_msg("\n".join(lines), full))
        return full

    def write(self, topic: str, kind: Any, stamp_ns: int, cdr: bytes, *, latched: bool = False) -> None:
        if topic not in self._connections:
            name = self._define(kind.__module__.partition(".")[0], kind.__name__)
            self._connections[topic] = self._writer.add_connection(
                topic, name, typestore=self._types, offered_qos_profiles=[_qos(latched)]
            )
        self._writer.write(self._connections[topic], stamp_ns, cdr)

    def close(self) -> None:
        try:
            self._writer.close()
        finally:
            self._writer.abort()
