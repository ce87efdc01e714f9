"""`o2exp train`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from o2exp_ros.classes import UNKNOWN_NAME
from o2exp_ros.cli.options import Config, Images, check_output, split_names
from o2exp_ros.config import overridden, read_settings
from o2exp_ros.dataset import Dataset
from o2exp_ros.errors import InputError
from o2exp_ros.files import write_atomically
from o2exp_ros.modelfile import read_whole_model
from o2exp_ros.sources.datasets import read_dataset


def train(
    datasets: Annotated[list[Path], Argument(help="One or more COCO, Pascal VOC or YOLO data sets")],
    out: Annotated[Path, Option(help="The model file to write")],
    known: Annotated[
        str | None, Option(help="Classes to learn, as a,b,c; the rest teach `unknown`. Default: all")
    ] = None,
    images: Images = None,
    start_from: Annotated[Path | None, Option(help="A model to go on training, with its own classes")] = None,
    backbone: Annotated[str | None, Option(help="A timm feature backbone")] = None,
    steps: Annotated[int | None, Option(help="Optimiser steps")] = None,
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
    boxes = Counter(name for image in data.images for name in image.names)
    labelled = [name for name in data.classes if boxes[name] and name != UNKNOWN_NAME]
    names = labelled if known is None else split_names(known, "--known")
    start = read_whole_model(start_from) if start_from else None
    if start:
        if known or backbone:
            raise InputError(
                "--start-from keeps that model's classes and backbone; leave out --known and --backbone"
            )
        names, settings = [info.name for info in start.classes], replace(settings, model=start.settings)
    if not names:
        raise InputError(f"{dataset}: every box is `{UNKNOWN_NAME}`")
    if missing := [name for name in names if name not in labelled]:
        raise InputError(
            f"{dataset}: cannot learn {', '.join(missing)}; it has boxes of {', '.join(labelled)}"
        )
    check_output(out)
    if out.exists():
        raise InputError(f"{out}: exists; delete it or choose another --out")

    from o2exp_ros.training.base import train_base_model

    print(
        f"{len(data.images)} images; boxes: " + ", ".join(f"{name} {boxes[name]}" for name in names),
        flush=True,
    )
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    write_atomically(out, train_base_model(data, names, settings, checkpoint, start).to_bytes())
    checkpoint.unlink()
    print(f"Model: {out}")
