"""The mission's stored frames as a data set. Its boxes are model-labelled, but for those that were taught."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from o2exp_ros.config.errors import InputError
from o2exp_ros.inference.detector import Detector
from o2exp_ros.mission.reader import Mission, frame_path
from o2exp_ros.sources.images import decode_image
from o2exp_ros.structures.classes import listed
from o2exp_ros.structures.detections import Detections, box_iou
from o2exp_ros.survey.coco import CocoFile

_ABOUT = "Frames of an o2exp mission. The boxes are model-labelled, except those that were taught."
_SAME_OBJECT_IOU = 0.4
_STRUCK_OUT = "id IN removed_samples OR track IN removed_tracks"

Page = tuple[str, bytes, np.ndarray, Detections]  # file name, JPEG, pixels, boxes


def _stored(mission: Mission) -> Iterator[tuple[str, bytes, list[tuple[float, ...]]]]:
    """Each frame once, with its stored boxes: label, whether struck out, and corners."""
    for (keyframe,) in mission.rows("SELECT DISTINCT keyframe FROM samples WHERE label >= 0 ORDER BY 1"):
        query = f"SELECT label, {_STRUCK_OUT}, x0, y0, x1, y1 FROM samples WHERE keyframe = ? AND label >= 0"
        path = frame_path(mission.folder, keyframe)
        yield path.name, path.read_bytes(), mission.rows(query, keyframe).fetchall()
    query = "SELECT label, track IN removed_tracks, x0, y0, x1, y1 FROM portraits WHERE jpeg = ?"
    for (jpeg,) in mission.rows("SELECT DISTINCT jpeg FROM portraits"):
        yield (
            f"portrait_{hashlib.sha256(jpeg).hexdigest()[:12]}.jpg",
            jpeg,
            mission.rows(query, jpeg).fetchall(),
        )


def _pages(mission: Mission, engine: Detector) -> Iterator[Page]:
    """The newest model labels the animals that were not sampled, which training would take for seabed."""
    fates, count = np.array([info.counts_as for info in engine.classes]), 0
    for name, jpeg, rows in _stored(mission):
        bgr, table = decode_image(jpeg, name), np.array(rows, np.float32)
        given = Detections.labelled(table[:, 2:], np.where(table[:, 1], -1, fates[table[:, 0].astype(int)]))
        found = engine.sightings(engine.maps(bgr), bgr.shape[:2])
        boxes = Detections.joined([given, found[box_iou(found.xyxy, given.xyxy).max(1) <= _SAME_OBJECT_IOU]])
        if (boxes.labels >= 0).any():
            count += 1
            yield name, jpeg, bgr, boxes[boxes.labels >= 0]
    if not count:
        raise InputError(f"{mission.folder}: holds no frame with an animal of any class")


def write_coco(mission: Mission, engine: Detector, labels: Path, images: Path) -> str:
    coco = CocoFile({info.id: info.name for info in listed(engine.classes)}, _ABOUT)
    for name, jpeg, bgr, boxes in _pages(mission, engine):
        images.mkdir(parents=True, exist_ok=True)
        (images / name).write_bytes(jpeg)
        coco.add((images / name).relative_to(labels.parent).as_posix(), bgr, boxes)
    labels.write_bytes(coco.to_bytes())
    return f"{len(coco.boxes)} boxes in {len(coco.images)} frames"


def write_yolo(mission: Mission, engine: Detector, folder: Path) -> str:
    classes, counts = listed(engine.classes), []
    numbers = {info.id: number for number, info in enumerate(classes)}
    for name, jpeg, bgr, boxes in _pages(mission, engine):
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
