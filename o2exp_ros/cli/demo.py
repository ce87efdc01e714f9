"""`o2exp demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from o2exp_ros.cli.classes import print_classes
from o2exp_ros.cli.options import Config, Console, Fps, Model, NewMission, Topic
from o2exp_ros.cli.results import report
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import overridden, read_settings
from o2exp_ros.config.settings import Settings
from o2exp_ros.mission.creation import dated_folder
from o2exp_ros.mission.database import DATABASE
from o2exp_ros.ros.names import DEFAULT_NAMESPACE
from o2exp_ros.sources.recording import open_recording

# Fewer steps need a higher rate. With fewer frames, a class's prototype is too narrow for its other animals.
_HURRIED = {
    "learn.period": 30.0,
    "learn.steps": 100,
    "learn.learning_rate": 2e-3,
    "learn.frames": 40,
    "learn.copies": 50,
}


def demo(
    source: Annotated[
        Path | None, Argument(help="Footage to stream in place of the simulated seabed")
    ] = None,
    mission: NewMission = None,
    model: Model = None,
    config: Config = None,
    fps: Fps = 1.0,
    topic: Topic = None,
    namespace: Annotated[str, Option(help="The namespace of every node")] = DEFAULT_NAMESPACE,
    console: Console = None,
) -> None:
    """Fly a simulated BlueROV2 over a seabed, with the whole ROS graph watching."""
    settings = read_settings(config, overridden(Settings(), _HURRIED))
    footage = None if source is None else open_recording(source, fps=fps, topic=topic)
    folder = mission or dated_folder()
    if (folder / DATABASE).exists():
        raise InputError(
            f"{folder}: is already a mission, which the demo must not add to; choose a new folder"
        )

    from o2exp_ros.cli.demo_dive import fly

    video = fly(footage, folder, model, settings, namespace, console or "")
    print()
    print_classes(folder)
    print(f"\nMission: {folder}\nAnnotated video: {video}")
    report(folder, folder / "report.html")
