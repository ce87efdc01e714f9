"""`o2exp outline`."""

from pathlib import Path
from typing import Annotated

import numpy as np
from tqdm import tqdm
from typer import Option

from o2exp_ros.cli.options import Config, DatasetPath, Images, check_output
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import read_settings
from o2exp_ros.sources.datasets import read_dataset
from o2exp_ros.sources.images import read_image
from o2exp_ros.structures.classes import UNKNOWN_NAME
from o2exp_ros.structures.detections import Detections
from o2exp_ros.survey.coco import coco_file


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
    for image in tqdm(data.images, "Reading images", disable=None):  # so that a bad one stops the run now
        read_image(image.path)

    from o2exp_ros.training.sam_labeller import SamLabeller

    sam, names = SamLabeller(teacher), list(dict.fromkeys([*data.classes, UNKNOWN_NAME]))
    with coco_file(out, dict(enumerate(names))) as coco:
        for image in tqdm(data.images, "Outlining", unit="image"):
            things = sam.things(bgr := read_image(image.path), image.xyxy)
            labels = np.array(
                [names.index(name) for name in image.names + (UNKNOWN_NAME,) * len(things)], int
            )
            coco.add(
                str(image.path), bgr, Detections.labelled(np.reshape([*image.xyxy, *things], (-1, 4)), labels)
            )
    count = coco.box_count - sum(len(image.names) for image in data.images)
    print(f"{count} things in {coco.image_count} images: {out}")
