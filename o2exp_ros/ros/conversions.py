"""Between the core's types and ROS messages."""

from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

import o2exp_ros.msg as msg
from o2exp_ros.geometry.camera import Calibration
from o2exp_ros.geometry.vehicle import VehicleState
from o2exp_ros.structures.classes import UNKNOWN, ClassInfo, listed
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.samples import Keyframe, Samples


def nanoseconds(stamp: Time) -> int:
    return int(stamp.sec * 10**9 + stamp.nanosec)


def stamp_of(stamp_ns: int) -> Time:
    return Time(sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9)


def filled(message: Any, data: bytes) -> Any:
    """The message with these bytes as its `data`. Assigning them would check them one by one."""
    message.data.frombytes(data)
    return message


def image_message(bgr: np.ndarray, header: Header) -> Image:
    height, width = bgr.shape[:2]
    return filled(
        Image(header=header, height=height, width=width, encoding="bgr8", step=3 * width), bgr.tobytes()
    )


def camera_info_message(
    calibration: Calibration | None, size_wh: tuple[int, int], header: Header
) -> CameraInfo:
    """A camera matrix of zeros is ROS's way to say "not calibrated"."""
    info = CameraInfo(header=header, width=size_wh[0], height=size_wh[1])
    if calibration and calibration.suits(size_wh):
        matrix = calibration.scaled_matrix(size_wh)
        info.distortion_model, info.d = calibration.model, calibration.distortion.tolist()
        info.k, info.r, info.p = matrix.ravel(), np.eye(3).ravel(), (matrix @ np.eye(3, 4)).ravel()
    return info


def state_message(state: VehicleState, header: Header) -> msg.VehicleState:
    return msg.VehicleState(header=header, **{name: float(value) for name, value in state._asdict().items()})


def read_state(message: msg.VehicleState) -> VehicleState:
    return VehicleState(*(getattr(message, name) for name in VehicleState._fields))


def jpeg_message(jpeg: bytes) -> CompressedImage:
    return filled(CompressedImage(format="jpeg"), jpeg)


def detections_message(found: Detections, names: Mapping[int, str], header: Header) -> Detection2DArray:
    message = Detection2DArray(header=header)
    columns = (found.xyxy.tolist(), found.scores.tolist(), found.labels.tolist(), found.tracks.tolist())
    for (left, top, right, bottom), score, label, track in zip(*columns, strict=True):
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = names[label], score
        detection = Detection2D(header=header, results=[result], id=str(track))
        box = detection.bbox
        box.center.position.x, box.center.position.y = (left + right) / 2, (top + bottom) / 2
        box.size_x, box.size_y = right - left, bottom - top
        message.detections.append(detection)
    return message


def read_detections(message: Detection2DArray, classes: tuple[ClassInfo, ...]) -> Detections:
    ids = {info.name: info.id for info in listed(classes)}
    boxes = [d.bbox for d in message.detections]
    centre = np.array([(b.center.position.x, b.center.position.y) for b in boxes]).reshape(-1, 2)
    half = np.array([(b.size_x, b.size_y) for b in boxes]).reshape(-1, 2) / 2
    return Detections(
        xyxy=np.hstack([centre - half, centre + half]).astype(np.float32),
        scores=np.array([d.results[0].hypothesis.score for d in message.detections], np.float32),
        labels=np.array(
            [ids.get(d.results[0].hypothesis.class_id, UNKNOWN) for d in message.detections], np.int64
        ),
        tracks=np.array([int(d.id) for d in message.detections], np.int64),
    )


def class_message(info: ClassInfo, count: int = 0) -> msg.ClassInfo:
    return msg.ClassInfo(
        id=info.id, name=info.name, origin=info.origin, count=count, counts_as=info.counts_as
    )


def read_class(message: msg.ClassInfo) -> ClassInfo:
    fate = None if message.counts_as == message.id else message.counts_as
    return ClassInfo(message.id, message.name, message.origin, fate)


def read_classes(message: msg.ClassList) -> tuple[ClassInfo, ...]:
    """The withdrawn ones too."""
    return tuple(sorted(map(read_class, (*message.classes, *message.withdrawn)), key=lambda info: info.id))


def samples_message(samples: Samples) -> msg.Samples:
    message = msg.Samples()
    for name in message.get_fields_and_field_types():
        column: array[Any] = getattr(message, name)
        column.frombytes(getattr(samples, name).astype(column.typecode).tobytes())
    return message


def read_samples(message: msg.Samples) -> Samples:
    columns = {name: np.array(getattr(message, name)) for name in message.get_fields_and_field_types()}
    columns["xyxy"] = columns["xyxy"].reshape(-1, 4)
    count = len(message.ids)
    columns["embeddings"] = columns["embeddings"].reshape(count, -1 if count else 0)
    return Samples(**columns)


def keyframe_message(keyframe: Keyframe) -> msg.Keyframe:
    message = msg.Keyframe(image=jpeg_message(keyframe.jpeg), samples=samples_message(keyframe.samples))
    message.image.header.stamp = stamp_of(keyframe.stamp_ns)
    return message


def read_keyframe(message: msg.Keyframe) -> Keyframe:
    stamp_ns = nanoseconds(message.image.header.stamp)
    return Keyframe(stamp_ns, message.image.data.tobytes(), read_samples(message.samples))
