"""`o2exp train`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from o2exp_ros.cli.calibrate import PICTURES
from o2exp_ros.cli.options import Config, Images, check_new_output, split_names
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import overridden, read_settings
from o2exp_ros.model.model_file import ModelFile, read_whole_model
from o2exp_ros.sources.datasets import read_dataset
from o2exp_ros.sources.files import write_atomically
from o2exp_ros.sources.images import read_image
from o2exp_ros.structures.classes import UNKNOWN_NAME
from o2exp_ros.structures.dataset import Dataset
from o2exp_ros.structures.frame import fit
from o2exp_ros.training.naming import IGNORED_NAME

_MAX_WEIGHT = 1000


def _calibrated(model: ModelFile, data: Dataset) -> ModelFile:
    """Or the model as it is, if it does not suit int8."""
    from o2exp_ros.inference.int8.calibration import CalibrationError, calibrated

    chosen = data.images[:: -(-len(data.images) // PICTURES)]
    print(f"Calibrating for int8 on {len(chosen)} images", flush=True)
    try:
        return calibrated(model, [fit(read_image(image.path), model.settings.input_size) for image in chosen])
    except CalibrationError as error:
        print(f"The model stays in floating point, and will be slow on a CPU: {error}")
        return model


def _folder_weights(parts: list[Dataset], text: str | None) -> dict[Path, float]:
    try:
        weights = [1.0] * len(parts) if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        weights = []
    if len(weights) != len(parts) or not all(0 < weight <= _MAX_WEIGHT for weight in weights):
        raise InputError(f"--weights needs one number for each data set, over 0 and at most {_MAX_WEIGHT}")
    return {
        image.path.parent: weight
        for part, weight in zip(parts, weights, strict=True)
        for image in part.images
    }


def train(
    datasets: Annotated[list[Path], Argument(help="One or more COCO, Pascal VOC or YOLO data sets")],
    out: Annotated[Path, Option(help="The model file to write")],
    known: Annotated[
        str | None, Option(help="Classes to learn, as a,b,c; the rest teach `unknown`. Default: all")
    ] = None,
    weights: Annotated[
        str | None, Option(help="How much each data set counts, as 2,1,1. Default: alike")
    ] = None,
    images: Images = None,
    start_from: Annotated[Path | None, Option(help="A model to go on training, with its own classes")] = None,
    backbone: Annotated[str | None, Option(help="A timm feature backbone")] = None,
    steps: Annotated[int | None, Option(help="Optimiser steps")] = None,
    int8: Annotated[bool, Option(help="Calibrate the model, which makes it fast on a CPU")] = True,
    config: Config = None,
) -> None:
    """Train a base model. Run the same command again to resume after an interruption."""
    given = {"model.backbone": backbone, "train.steps": steps}
    settings = overridden(
        read_settings(config), {name: value for name, value in given.items() if value is not None}
    )
    parts, dataset = [read_dataset(path, images) for path in datasets], ", ".join(map(str, datasets))
    data = Dataset(
        sum((p.images for p in parts), ()), tuple(dict.fromkeys(n for p in parts for n in p.classes))
    )
    folders = _folder_weights(parts, weights)
    boxes = Counter(name for image in data.images for name in image.names)
    labelled = [name for name in data.classes if boxes[name] and name not in (UNKNOWN_NAME, IGNORED_NAME)]
    names = labelled if known is None else split_names(known, "--known")
    start = read_whole_model(start_from) if start_from else None
    if start:
        if known or backbone:
            raise InputError(
                "--start-from keeps that model's classes and backbone; leave out --known and --backbone"
            )
        names, settings = [info.name for info in start.classes], replace(settings, model=start.settings)
    if not names:
        raise InputError(f"{dataset}: every box is `{UNKNOWN_NAME}` or `{IGNORED_NAME}`")
    if missing := [name for name in names if name not in labelled]:
        raise InputError(
            f"{dataset}: cannot learn {', '.join(missing)}; it has boxes of {', '.join(labelled)}"
        )
    check_new_output(out)

    from o2exp_ros.training.base import train_base_model

    print(
        f"{len(data.images)} images; boxes: " + ", ".join(f"{name} {boxes[name]}" for name in names),
        flush=True,
    )
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    model = train_base_model(data, names, settings, checkpoint, start, weights=folders)
    write_atomically(out, (_calibrated(model, data) if int8 else model).to_bytes())
    checkpoint.unlink()
    print(f"Model: {out}")
