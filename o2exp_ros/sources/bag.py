"""The images on one topic of a rosbag2."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from rosbags.interfaces import Connection
from rosbags.rosbag2 import Reader
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from o2exp_ros.errors import InputError
from o2exp_ros.frame import Frame
from o2exp_ros.sources.ros_image import compressed_to_bgr, image_to_bgr
from o2exp_ros.sources.skipping import readable_frames

_log = logging.getLogger(__name__)

_RAW = "sensor_msgs/msg/Image"
_CONVERTERS = {_RAW: image_to_bgr, "sensor_msgs/msg/CompressedImage": compressed_to_bgr}

Record = tuple[int, str, int, bytes]  # number on the topic, message type, the bag's time, CDR bytes


class Bag:
    def __init__(self, path: Path, storage_files: list[Path], topic: str | None) -> None:
        """`storage_files` are read in turn where a recorder died before it wrote metadata.yaml."""
        self._path = path
        self._parts = storage_files if storage_files and not (path / "metadata.yaml").exists() else [path]
        self._typestore = get_typestore(Stores.ROS2_JAZZY)
        types: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for part in self._parts:
            try:
                with Reader(part) as reader:
                    connections = _image_connections(reader)
            except Exception as error:  # rosbags lets through the errors of sqlite, zstd, YAML and struct
                if types:
                    break  # `_records` warns on reaching this part
                raise InputError(f"{part}: not a readable rosbag2: {_one_line(error)}") from error
            for connection in connections:
                types[connection.topic] = connection.msgtype
                counts[connection.topic] += connection.msgcount
        self.topic = _choose_topic(types, topic, path)
        self.frame_count = counts[self.topic]

    def frames(self) -> Iterator[Frame]:
        return readable_frames(self._records(), self._decode)

    def _records(self) -> Iterator[Record]:
        count = 0
        for part in self._parts:
            try:
                with Reader(part) as reader:
                    wanted = [c for c in _image_connections(reader) if c.topic == self.topic]
                    if not wanted:
                        continue  # to rosbags, no connections means all of them
                    with closing(reader.messages(wanted)) as messages:
                        for connection, time_ns, data in messages:
                            yield count, connection.msgtype, time_ns, data
                            count += 1
            except Exception as error:
                if not count:
                    raise InputError(f"{part}: not a readable rosbag2: {_one_line(error)}") from error
                _log.warning("%s: cut off or damaged after %d frames: %s", part, count, _one_line(error))

    def _decode(self, record: Record) -> Frame:
        number, message_type, time_ns, data = record
        try:
            message: Any = self._typestore.deserialize_cdr(data, message_type)
            bgr = _CONVERTERS[message_type](message)
        except (InputError, SerdeError) as error:
            raise InputError(f"{self._path}, {self.topic}, message {number}: {_one_line(error)}") from error
        stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        return Frame(bgr, stamp_ns or time_ns, f"{self._path.resolve().stem}_{number:06d}")


def _image_connections(reader: Reader) -> list[Connection]:
    return [c for c in reader.connections if c.msgtype in _CONVERTERS and c.msgcount]


def _choose_topic(types: dict[str, str], wanted: str | None, path: Path) -> str:
    if not types:
        raise InputError(f"{path}: the bag has no sensor_msgs Image or CompressedImage messages")
    listing = ", ".join(sorted(types))
    if wanted:
        for topic in types:
            if topic.lstrip("/") == wanted.lstrip("/"):
                return topic
        raise InputError(f"{path}: no images on {wanted}; give --topic one of {listing}")
    cameras = [topic for topic in types if "image_annotated" not in topic.split("/")]
    for candidates in (list(types), cameras, [topic for topic in cameras if types[topic] == _RAW]):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(f"{path}: the bag has several image topics; give --topic one of {listing}")


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__
