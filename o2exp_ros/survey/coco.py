"""Writing boxes as COCO JSON, however many there are."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from o2exp_ros.sources.files import replacing
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.frame import size_of


class CocoFile:
    def __init__(self, images: TextIO, boxes: TextIO, labels: Iterable[int]) -> None:
        self._images, self._boxes = images, boxes
        self.categories = {label: number for number, label in enumerate(labels, 1)}
        self.image_count = self.box_count = 0

    def add(self, file_name: str, bgr: np.ndarray, found: Detections, *, scored: bool = False) -> None:
        self.image_count, (width, height) = self.image_count + 1, size_of(bgr)
        image = {"id": self.image_count, "file_name": file_name, "width": width, "height": height}
        self._images.write(", " * (self.image_count > 1) + json.dumps(image))
        for (x0, y0, x1, y1), score, label in zip(
            found.xyxy.tolist(), found.scores.tolist(), found.labels.tolist(), strict=True
        ):
            self.box_count += 1
            box = {
                "id": self.box_count,
                "image_id": self.image_count,
                "category_id": self.categories[label],
                "bbox": [round(value, 1) for value in (x0, y0, x1 - x0, y1 - y0)],
                "area": round((x1 - x0) * (y1 - y0), 1),
                "iscrowd": 0,
            }
            self._boxes.write(
                ", " * (self.box_count > 1) + json.dumps(box | {"score": round(score, 5)} if scored else box)
            )


@contextmanager
def coco_file(path: Path, names: Mapping[int, str], about: str = "") -> Iterator[CocoFile]:
    """The file appears when it is whole."""
    with (
        replacing(path) as partial,
        partial.open("w") as file,
        tempfile.TemporaryFile("w+", dir=path.parent) as images,
    ):
        coco = CocoFile(images, file, names)
        head = {"info": {"description": about}} if about else {}
        categories = [{"id": number, "name": names[label]} for label, number in coco.categories.items()]
        file.write(json.dumps(head | {"categories": categories}).removesuffix("}") + ', "annotations": [')
        yield coco
        file.write('], "images": [')
        images.seek(0)
        shutil.copyfileobj(images, file)
        file.write("]}")
