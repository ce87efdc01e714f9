"""`o2exp outline`."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from tqdm import tqdm
from typer import Option

from o2exp_ros.classes import UNKNOWN_NAME
from o2exp_ros.cli.options import Config, DatasetPath, Images, check_output
from o2exp_ros.config import read_settings
from o2exp_ros.errors import InputError
from o2exp_ros.files import write_atomically
from o2exp_ros.sources.datasets import read_dataset
from o2exp_ros.sources.images import read_image


def outline(
    dataset: DatasetPath,
    out: Annotated[Path, Option(help="The COCO JSON file to write, for `train`")],
    images: Images = None,
    teacher: Annotated[
        str, Option(help="SAM 2, on Hugging Face or in a folder")
    ] = "facebook/sam2.1-hiera-tiny",
    config: Config = None,
) -> None:
    """Copy a data set's labels, adding a model-labelled `unknown` box on each thing that they leave out."""
    read_settings(config)
    data = read_dataset(dataset, images)
    check_output(out)
    if out.exists():
        raise InputError(f"{out}: exists; delete it or choose another --out")
    if find_spec("transformers") is None:
        raise InputError("outline needs one more library: pip install 'transformers>=5'")
    for image in tqdm(data.images, "Reading images", disable=None):  # so that a bad one stops the run now
        read_image(image.path)

    from o2exp_ros.training.teacher import Teacher

    sam, names = Teacher(teacher), list(dict.fromkeys([*data.classes, UNKNOWN_NAME]))
    files: list[dict[str, Any]] = []
    boxes: list[dict[str, Any]] = []
    for number, image in enumerate(tqdm(data.images, "Outlining", unit="image"), 1):
        bgr = read_image(image.path)
        files.append(
            {"id": number, "file_name": str(image.path), "width": bgr.shape[1], "height": bgr.shape[0]}
        )
        things = sam.things(bgr, image.xyxy)
        for xyxy, name in zip(
            [*image.xyxy, *things], image.names + (UNKNOWN_NAME,) * len(things), strict=True
        ):
            bbox = [round(value, 1) for value in np.append(xyxy[:2], xyxy[2:] - xyxy[:2]).tolist()]
            boxes.append(
                {"id": len(boxes) + 1, "image_id": number, "category_id": names.index(name) + 1, "bbox": bbox}
            )
    listed = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
    write_atomically(out, json.dumps({"images": files, "annotations": boxes, "categories": listed}).encode())
    print(
        f"{len(boxes) - sum(len(image.names) for image in data.images)} things in {len(files)} images: {out}"
    )
