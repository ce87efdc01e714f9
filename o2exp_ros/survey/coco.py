"""Writing boxes as COCO JSON."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from o2exp_ros.structures.detections import Detections


class CocoFile:
    def __init__(self, names: Mapping[int, str], about: str = "") -> None:
        self._categories = {
            label: {"id": number, "name": name} for number, (label, name) in enumerate(names.items(), 1)
        }
        self._info = {"info": {"description": about}} if about else {}
        self.images: list[dict[str, Any]] = []
        self.boxes: list[dict[str, Any]] = []

    def add(self, file_name: str, bgr: np.ndarray, found: Detections, *, scored: bool = False) -> None:
        number, (height, width) = len(self.images) + 1, bgr.shape[:2]
        self.images.append({"id": number, "file_name": file_name, "width": width, "height": height})
        for (x0, y0, x1, y1), score, label in zip(
            found.xyxy.tolist(), found.scores.tolist(), found.labels.tolist(), strict=True
        ):
            box = {
                "id": len(self.boxes) + 1,
                "image_id": number,
                "category_id": self._categories[label]["id"],
                "bbox": [round(value, 1) for value in (x0, y0, x1 - x0, y1 - y0)],
                "area": round((x1 - x0) * (y1 - y0), 1),
                "iscrowd": 0,
            }
            self.boxes.append(box | {"score": round(score, 5)} if scored else box)

    def to_bytes(self) -> bytes:
        parts = {
            "images": self.images,
            "annotations": self.boxes,
            "categories": list(self._categories.values()),
        }
        return json.dumps(self._info | parts).encode()
