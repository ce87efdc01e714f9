"""The mission's stored frames as a data set. Its boxes are model-labelled, but for those that were taught."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from o2exp_ros.config.errors import InputError
from o2exp_ros.inference.detector import Detector
from o2exp_ros.mission.pictures import labelled_frames
from o2exp_ros.mission.reader import Mission
from o2exp_ros.sources.files import filling
from o2exp_ros.sources.images import decode_image
from o2exp_ros.structures.classes import listed
from o2exp_ros.structures.detections import Detections, box_iou
from o2exp_ros.structures.frame import size_of
from o2exp_ros.survey.coco import coco_file

_ABOUT = "Frames of an o2exp mission. The boxes are model-labelled, except those that were taught."
_SAME_OBJECT_IOU = 0.4

Labelled = tuple[str, bytes, np.ndarray, Detections]  # file name, JPEG, pixels, boxes


def _frames(mission: Mission, detector: Detector) -> Iterator[Labelled]:
    """The newest model labels the animals that were not sampled, which training would take for seabed."""
    count = 0
    for name, jpeg, given in labelled_frames(mission):
        found = detector(bgr := decode_image(jpeg, name))
        boxes = Detections.joined([given, found[box_iou(found.xyxy, given.xyxy).max(1) <= _SAME_OBJECT_IOU]])
        if len(boxes := detector.unmasked(boxes[boxes.labels >= 0], size_of(bgr))):
            count += 1
            yield name, jpeg, bgr, boxes
    if not count:
        raise InputError(f"{mission.folder}: holds no frame with an animal of any class")


def write_coco(mission: Mission, detector: Detector, labels: Path, images: str) -> str:
    """The images go into a new folder of that name beside the labels, and appear before them."""
    names = {info.id: info.name for info in listed(detector.classes)}
    with coco_file(labels, names, _ABOUT) as coco, filling(labels.with_name(images)) as folder:
        for name, jpeg, bgr, boxes in _frames(mission, detector):
            (folder / name).write_bytes(jpeg)
            coco.add(f"{images}/{name}", bgr, boxes)
    return f"{coco.box_count} boxes in {coco.image_count} frames"


def write_yolo(mission: Mission, detector: Detector, folder: Path) -> str:
    classes, counts = listed(detector.classes), []
    numbers = {info.id: number for number, info in enumerate(classes)}
    for name, jpeg, bgr, boxes in _frames(mission, detector):
        corners = (boxes.xyxy.reshape(-1, 2, 2) / bgr.shape[1::-1]).clip(0, 1)
        rows = zip(boxes.labels.tolist(), corners.mean(1), corners[:, 1] - corners[:, 0], strict=True)
        text = "".join(f"{numbers[n]} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n" for n, (x, y), (w, h) in rows)
        for path, data in (
            (folder / "images" / name, jpeg),
            (folder / "labels" / f"{name[:-4]}.txt", text.encode()),
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        counts.append(len(boxes))
    # Ultralytics insists on a `val`. Frames of one dive are too alike to be split for it.
    config = {"train": "images", "val": "images", "names": dict(enumerate(info.name for info in classes))}
    (folder / "data.yaml").write_text(f"# {_ABOUT}\n{yaml.safe_dump(config, allow_unicode=True)}", "utf-8")
    return f"{sum(counts)} boxes in {len(counts)} frames"
