"""`o2exp teach`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from o2exp_ros.cli.classes import print_classes
from o2exp_ros.cli.options import Config, Images, Model, NewMission
from o2exp_ros.config.reading import read_settings
from o2exp_ros.inference.engines import check_engine
from o2exp_ros.inference.mask import read_mask
from o2exp_ros.learning.shots import read_shots
from o2exp_ros.mission.creation import check_writable, dated_folder, starting_model
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.sources.datasets import read_dataset


def teach(
    labels: Annotated[Path, Argument(help="The frames' boxes and names, as COCO, Pascal VOC or YOLO")],
    images: Images = None,
    mission: NewMission = None,
    model: Model = None,
    config: Config = None,
) -> None:
    """Learn classes from a few labelled frames, and keep them in a mission."""
    settings, folder = read_settings(config), mission or dated_folder()
    dataset, start = read_dataset(labels, images), starting_model(folder, model)
    check_engine(start, settings.detect)
    read_mask(settings.sample.mask)
    check_writable(folder)

    from o2exp_ros.learning import teaching

    shots = read_shots(dataset.images, start, settings.learn.frames)
    with MissionWriter(folder, model, settings.sample) as writer:
        print(
            f"Mission: {folder}\nLearning from {len(shots.frames)} of {len(dataset.images)} frames",
            flush=True,
        )
        print(f"Update: {teaching.teach(shots, writer, settings).message}")
    print_classes(folder)
