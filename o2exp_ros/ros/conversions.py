"""Between the core's types and ROS messages."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
from builtin_interfaces.msg import Time
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

import o2exp_ros.msg as msg
import o2exp_ros.srv as srv
from o2exp_ros.config.errors import InputError
from o2exp_ros.geometry.camera import Calibration, calibration_of
from o2exp_ros.geometry.vehicle import VehicleState
from o2exp_ros.mission.actions import Request
from o2exp_ros.mission.updates import Lesson
from o2exp_ros.sources.files import as_unicode
from o2exp_ros.structures.classes import ClassInfo, Origin, Status, clean_name, reviewed
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.observation import FrameInfo, Observation, Source, SourceKind, Views
from o2exp_ros.structures.samples import Keyframe, Samples
from o2exp_ros.structures.table import Table

T = TypeVar("T", bound=Table)
_PLAIN_FIELDS = ("number", "stamp_ns", "clock_ns", "period_ns", "image")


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


def _table_message(message: Any, table: Table) -> Any:
    for name, values in vars(table).items():
        column: array[Any] = getattr(message, name)
        column.frombytes(values.astype(column.typecode).tobytes())
    return message


def _read_table(kind: type[T], message: Any) -> T:
    columns = {column.name: np.array(getattr(message, column.name)) for column in fields(kind)}
    count = len(message.tracks)
    for name in columns.keys() & {"xyxy", "windows", "embeddings"}:
        columns[name] = columns[name].reshape(
            count, (-1 if columns[name].size else 0) if name == "embeddings" else 4
        )
    return kind(**columns)


def boxes_message(found: Detections, header: Header | None = None) -> msg.Boxes:
    return _table_message(msg.Boxes(header=header or Header()), found)


def read_boxes(message: msg.Boxes) -> Detections:
    return _read_table(Detections, message)


def class_message(info: ClassInfo, count: int = 0) -> msg.ClassInfo:
    facts = {"origin": info.origin.value, "status": info.status.value, "counts_as": info.counts_as}
    return msg.ClassInfo(id=info.id, name=info.name, count=count, suggestions=info.suggestions, **facts)


def read_class(message: msg.ClassInfo) -> ClassInfo:
    merged_into = message.counts_as if message.status == Status.MERGED else None
    return ClassInfo(
        message.id,
        message.name,
        Origin(message.origin),
        Status(message.status),
        merged_into,
        tuple(message.suggestions),
    )


def read_classes(message: msg.ClassList) -> tuple[ClassInfo, ...]:
    """The withdrawn ones too."""
    return tuple(sorted(map(read_class, (*message.classes, *message.withdrawn)), key=lambda info: info.id))


def drawable(message: msg.Boxes, classes: Sequence[ClassInfo]) -> Detections:
    """The boxes as reviewed. The news of a class may come after its first box, which is then left out."""
    found = read_boxes(message)
    return reviewed(found[found.labels < len(classes)], classes)


def samples_message(samples: Samples) -> msg.Samples:
    return _table_message(msg.Samples(), samples)


def read_samples(message: msg.Samples) -> Samples:
    return _read_table(Samples, message)


def with_embeddings(message: Any, embeddings: Mapping[int, np.ndarray]) -> Any:
    message.tracks = list(embeddings)
    message.values.frombytes(np.array(list(embeddings.values()), np.float32).tobytes())
    return message


def read_embeddings(message: Any) -> dict[int, np.ndarray]:
    if not message.tracks:
        return {}
    if (
        not message.values
        or len(message.values) % len(message.tracks)
        or not np.isfinite(message.values).all()
    ):
        raise InputError("give a row of finite values for each track")
    return dict(
        zip(
            message.tracks, np.array(message.values, np.float32).reshape(len(message.tracks), -1), strict=True
        )
    )


def keyframe_message(keyframe: Keyframe) -> msg.Keyframe:
    image, samples = jpeg_message(keyframe.jpeg), samples_message(keyframe.samples)
    image.header.stamp = stamp_of(keyframe.stamp_ns)
    return msg.Keyframe(image=image, samples=samples, embedder=keyframe.embedder)


def read_keyframe(message: msg.Keyframe) -> Keyframe:
    stamp_ns = nanoseconds(message.image.header.stamp)
    return Keyframe(stamp_ns, message.image.data.tobytes(), read_samples(message.samples), message.embedder)


def frame_info_message(info: FrameInfo) -> msg.FrameInfo:
    return msg.FrameInfo(
        source=msg.Source(**vars(info.source) | {"kind": info.source.kind.value}),
        fingerprint=info.fingerprint.hex(),
        lineage=info.lineage.hex(),
        camera=camera_info_message(info.calibration, info.size_wh, Header()),
        vehicle=state_message(info.vehicle, Header()),
        **{name: getattr(info, name) for name in _PLAIN_FIELDS},
    )


def read_frame_info(message: msg.FrameInfo) -> FrameInfo:
    source, camera = message.source, message.camera
    return FrameInfo(
        source=Source(
            SourceKind(source.kind), source.name, source.key, source.location, source.options, source.start_ns
        ),
        fingerprint=bytes.fromhex(message.fingerprint),
        lineage=bytes.fromhex(message.lineage),
        size_wh=(camera.width, camera.height),
        vehicle=read_state(message.vehicle),
        calibration=calibration_of(camera),
        **{name: getattr(message, name) for name in _PLAIN_FIELDS},
    )


def observation_message(observation: Observation) -> msg.Observation:
    return msg.Observation(
        frame=frame_info_message(observation.frame),
        found=boxes_message(observation.found),
        weak=boxes_message(observation.weak),
        views=_table_message(msg.Views(), observation.views),
        embedder=observation.embedder,
        crops=[jpeg_message(jpeg) for jpeg in observation.crops],
        keyframe=[keyframe_message(observation.keyframe)] if observation.keyframe else [],
        portrait=[keyframe_message(observation.portrait)] if observation.portrait else [],
    )


def read_observation(message: msg.Observation) -> Observation:
    return Observation(
        frame=read_frame_info(message.frame),
        found=read_boxes(message.found),
        weak=read_boxes(message.weak),
        views=_read_table(Views, message.views),
        embedder=message.embedder,
        crops=tuple(crop.data.tobytes() for crop in message.crops),
        keyframe=next(map(read_keyframe, message.keyframe), None),
        portrait=next(map(read_keyframe, message.portrait), None),
    )


def read_lesson(message: Any, number: int = 0) -> Lesson:
    """From the request of Teach, or the answer of GetLesson."""
    names = [clean_name(name) for name in message.names]
    return Lesson(message.image.data.tobytes(), np.array(message.xyxy, np.float32), names, number)


def review_request(request: Request, mission: str = "") -> Any:
    """ROS would crash on text that is not Unicode."""
    texts = {name: as_unicode(getattr(request, name)) for name in ("action", "recording", "author")}
    return srv.Review.Request(
        arguments=[as_unicode(text) for text in request.arguments], mission=mission, **texts
    )
