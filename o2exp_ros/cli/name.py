"""`o2exp name`."""

from collections import Counter
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import cv2
import numpy as np
from tqdm import tqdm
from typer import Option

from o2exp_ros.cli.fetch import fetched_folder
from o2exp_ros.cli.options import Config, DatasetPath, Images, check_new_output
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import read_settings
from o2exp_ros.inference.siglip.folder import HUB_NAME
from o2exp_ros.sources.datasets import read_dataset
from o2exp_ros.sources.files import write_atomically
from o2exp_ros.sources.images import read_image
from o2exp_ros.structures.dataset import Dataset
from o2exp_ros.structures.detections import Detections
from o2exp_ros.survey.coco import coco_file
from o2exp_ros.training import naming

_MIN_SIDE = 32  # pixels; a smaller box is too coarse to name, and keeps its label


def _write_relabelled(data: Dataset, chosen: list[np.ndarray], proposed: list[str], path: Path) -> None:
    classes, coming = list(dict.fromkeys([*data.classes, *proposed])), iter(proposed)
    with coco_file(path, dict(enumerate(classes)), "Some names are model-labelled, by `o2exp name`") as coco:
        for image, rows in zip(data.images, chosen, strict=True):
            labels = [
                classes.index(next(coming) if new else old)
                for old, new in zip(image.names, rows, strict=True)
            ]
            coco.add(
                str(image.path.absolute()),
                read_image(image.path),
                Detections.labelled(image.xyxy, np.array(labels, int)),
            )


def name(
    dataset: DatasetPath,
    label: Annotated[str, Option(help="The class whose boxes are to be named")],
    vocabulary: Annotated[Path, Option(help="A YAML file of names and phrases, such as config/names.yaml")],
    out: Annotated[Path, Option(help="The COCO JSON file to write, for `train`")],
    sheets: Annotated[Path, Option(help="The folder for a contact sheet of each name")],
    images: Images = None,
    teacher: Annotated[str, Option(help="SigLIP 2, on Hugging Face or in a folder")] = HUB_NAME,
    config: Config = None,
) -> None:
    """Copy a data set's labels, giving model-labelled names to the boxes of one catch-all class."""
    read_settings(config)
    data, kinds = read_dataset(dataset, images), naming.read_vocabulary(vocabulary)
    chosen = [
        (np.array(image.names, str) == label) & ((image.xyxy[:, 2:] - image.xyxy[:, :2]).max(1) >= _MIN_SIDE)
        for image in data.images
    ]
    if not any(rows.any() for rows in chosen):
        raise InputError(f"{dataset}: has no box of {label} that is {_MIN_SIDE} pixels long or more")
    check_new_output(out)
    sheets.mkdir(parents=True, exist_ok=True)
    for image in tqdm(data.images, "Reading images", disable=None):  # so that a bad one stops the run now
        read_image(image.path)

    from o2exp_ros.inference.siglip.encoders import Siglip, square_crops

    siglip, embeddings, tiles = Siglip(fetched_folder(teacher)), [], []
    for image, rows in zip(tqdm(data.images, "Naming", unit="image"), chosen, strict=True):
        if rows.any():
            crops = square_crops(read_image(image.path), image.xyxy[rows])
            embeddings.append(siglip.embed_crops(crops))
            tiles += [cv2.resize(c, (naming.TILE_SIDE,) * 2, interpolation=cv2.INTER_AREA) for c in crops]
    phrases = [siglip.embed_phrases(kind.phrases) for kind in kinds.values()]
    probabilities = naming.name_probabilities(np.concatenate(embeddings), phrases)
    proposed = naming.chosen_names(probabilities, kinds)
    _write_relabelled(data, chosen, proposed, out)
    for each, column in zip(kinds, probabilities.T, strict=True):
        if own := [n for n, given in enumerate(proposed) if given == each]:
            sheet = naming.contact_sheet([tiles[n] for n in own], column[own])
            write_atomically(sheets / f"{quote(each, ' ')}.png", cv2.imencode(".png", sheet)[1].tobytes())
    counts = ", ".join(f"{each} {count}" for each, count in Counter(proposed).most_common())
    print(f"{counts}: {out}\nCheck the names on the sheets in {sheets}")
