"""The images on one topic of a rosbag2, with the vehicle's state where the bag has it."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from o2exp_ros.config.errors import InputError
from o2exp_ros.geometry.camera import Calibration, calibration_of
from o2exp_ros.geometry.vehicle import NO_TELEMETRY, History, VehicleState
from o2exp_ros.sources import bag_file
from o2exp_ros.sources.ros_image import camera_info_topic, compressed_to_bgr, image_to_bgr
from o2exp_ros.sources.skipping import readable_frames
from o2exp_ros.structures.frame import Frame

_log = logging.getLogger(__name__)

_RAW = "sensor_msgs/msg/Image"
_CONVERTERS = {_RAW: image_to_bgr, "sensor_msgs/msg/CompressedImage": compressed_to_bgr}
_INFO = "sensor_msgs/msg/CameraInfo"
_RECENT_STATES = 100
_STATE = "o2exp_ros/msg/VehicleState"
_STATE_DEFINITION = "std_msgs/Header header\n" + "".join(f"float64 {name}\n" for name in VehicleState._fields)

Record = tuple[int, int, bytes]  # number on the topic, the bag's time, CDR bytes


class Bag:
    def __init__(self, path: Path, storage_files: list[Path], topic: str | None) -> None:
        """`storage_files` are read in turn where a recorder died before it wrote metadata.yaml."""
        self._path = path
        has_index = (path / "metadata.yaml").exists() and (path / "metadata.yaml").stat().st_size
        self._parts = storage_files if storage_files and not has_index else [path]
        self._typestore = get_typestore(Stores.ROS2_JAZZY)
        self._typestore.register(get_types_from_msg(_STATE_DEFINITION, _STATE))
        types: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for part in self._parts:
            try:
                listed = bag_file.topics(part)
            except Exception as error:  # rosbags lets through the errors of sqlite, zstd, YAML and struct
                if types or part != self._parts[-1]:
                    continue  # `_records` warns on reaching this part
                raise InputError(f"{part}: not a readable rosbag2: {_one_line(error)}") from error
            for name, (kind, count) in listed.items():
                types[name] = kind
                counts[name] += count
        self.topic = _choose_topic(
            {name: kind for name, kind in types.items() if kind in _CONVERTERS}, topic, path
        )
        self.frame_count, self._type = counts[self.topic], types[self.topic]
        # Of several vehicles, the one in whose namespace the camera is.
        states = [name for name, kind in types.items() if kind == _STATE]
        own = [name for name in states if self.topic.startswith(name.rpartition("/")[0] + "/")]
        self._state_topic = max(own, key=len) if own else states[0] if len(states) == 1 else None
        self._info_topic = info if types.get(info := camera_info_topic(self.topic)) == _INFO else None
        self._calibration: Calibration | None = None

    def frames(self) -> Iterator[Frame]:
        history = History(most=_RECENT_STATES)
        return readable_frames(self._records(history), partial(self._decode, history))

    def _records(self, history: History) -> Iterator[Record]:
        count = 0
        for part in self._parts:
            try:
                for topic, time_ns, data in bag_file.messages(
                    part, {self.topic, self._state_topic or "", self._info_topic or ""}
                ):
                    if topic == self.topic:
                        yield count, time_ns, data
                        count += 1
                    elif topic == self._info_topic:
                        self._calibration = calibration_of(self._typestore.deserialize_cdr(data, _INFO))
                    else:
                        state: Any = self._typestore.deserialize_cdr(data, _STATE)
                        values = (getattr(state, name) for name in VehicleState._fields)
                        history.add(_stamp_ns(state) or time_ns, VehicleState(*values))
            except Exception as error:
                if not count and part == self._parts[-1]:
                    raise InputError(f"{part}: not a readable rosbag2: {_one_line(error)}") from error
                _log.warning("%s: cut off or damaged after %d frames: %s", part, count, _one_line(error))

    def _decode(self, history: History, record: Record) -> Frame:
        number, time_ns, data = record
        try:
            message: Any = self._typestore.deserialize_cdr(data, self._type)
            bgr = _CONVERTERS[self._type](message)
        except (InputError, SerdeError) as error:
            raise InputError(f"{self._path}, {self.topic}, message {number}: {_one_line(error)}") from error
        stamp_ns = _stamp_ns(message) or time_ns
        name, vehicle = f"{self._path.resolve().stem}_{number:06d}", history.at(stamp_ns)
        vehicle = history.at(time_ns) if vehicle is NO_TELEMETRY else vehicle  # the camera's clock may be off
        return Frame(bgr, stamp_ns, name, vehicle, self._calibration, time_ns)


def _stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * 10**9 + message.header.stamp.nanosec)


def _choose_topic(types: dict[str, str], wanted: str | None, path: Path) -> str:
    if not types:
        raise InputError(f"{path}: the bag has no sensor_msgs Image or CompressedImage messages")
    listing = ", ".join(sorted(types))
    if wanted:
        for topic in types:
            if topic.lstrip("/") == wanted.lstrip("/"):
                return topic
        raise InputError(f"{path}: no images on {wanted}; give --topic one of {listing}")
    cameras = [topic for topic in types if not {"image_annotated", "gallery"} & set(topic.split("/"))]
    for candidates in (list(types), cameras, [topic for topic in cameras if types[topic] == _RAW]):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(f"{path}: the bag has several image topics; give --topic one of {listing}")


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__
