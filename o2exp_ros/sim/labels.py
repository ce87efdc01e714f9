"""Simulated views as a COCO data set.

`python -m o2exp_ros.sim.labels FOLDER` writes the one of the known kinds, which the shipped model saw.
"""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2

from o2exp_ros.sim.seabed import Seabed, View

_KNOWN_KINDS = ("echinus", "starfish")
_SEEDS = range(1000, 1040)


def write_labelled(folder: Path, views: Sequence[View], rename: Callable[[str], str] = str) -> Path:
    """Returns the path of the labels."""
    (folder / "images").mkdir(parents=True)
    for n, view in enumerate(views):
        cv2.imwrite(str(folder / "images" / f"frame{n}.jpg"), view.bgr)
    boxes = [
        (n, *pair)
        for n, view in enumerate(views)
        for pair in zip(view.kinds, view.xyxy.tolist(), strict=True)
    ]
    kinds = sorted({kind for _, kind, _ in boxes})
    labels = {
        "images": [{"id": n, "file_name": f"frame{n}.jpg"} for n in range(len(views))],
        "categories": [{"id": n, "name": rename(kind)} for n, kind in enumerate(kinds)],
        "annotations": [
            {"id": i + 1, "image_id": n, "category_id": kinds.index(kind), "bbox": [x, y, r - x, b - y]}
            for i, (n, kind, (x, y, r, b)) in enumerate(boxes)
        ],
    }
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder / "labels.json"


if __name__ == "__main__":
    seabeds = [Seabed(seed) for seed in _SEEDS]
    for seabed in seabeds:
        seabed.kinds = _KNOWN_KINDS
    print(write_labelled(Path(sys.argv[1]), [seabed.view(0) for seabed in seabeds]))
