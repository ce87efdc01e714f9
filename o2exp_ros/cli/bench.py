"""`o2exp bench`."""

import os
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from o2exp_ros.cli.options import Config, MissionModel, Model, Topic, chosen_models
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.process import thread_count
from o2exp_ros.config.reading import read_settings
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.sources.recording import open_recording, spread_frames

_FRAMES = 40
_MAX_ROUNDS = 1000


def bench(
    source: Annotated[
        Path | None, Argument(help="A recording to take the frames from; by default the simulator")
    ] = None,
    rounds: Annotated[int, Option(help="Rounds of 80 frames; the paper's detectors get one of each")] = 10,
    peers: Annotated[bool, Option(help="Time Faster R-CNN and YOLO11n too")] = True,
    mission: MissionModel = None,
    model: Model = None,
    config: Config = None,
    topic: Topic = None,
) -> None:
    """Time the detectors on this computer, in turn with the paper's architecture and YOLO11n."""
    settings = read_settings(config)
    if not 1 <= rounds <= _MAX_ROUNDS:
        raise InputError(f"--rounds must be from 1 to {_MAX_ROUNDS}, not {rounds}")
    weights = ModelFile.updated(*chosen_models(mission, model))
    if source is None:
        from o2exp_ros.sim.seabed import Seabed

        seabed = Seabed(0)
        frames = [seabed.view(seconds).bgr for seconds in range(_FRAMES)]
    else:
        frames = spread_frames(open_recording(source, topic=topic), _FRAMES, lambda bgr: bgr)
    # The peers are compiled for one shape.
    ((shape, _),) = Counter(bgr.shape for bgr in frames).most_common(1)
    frames = [bgr for bgr in frames if bgr.shape == shape]

    os.environ.pop("OMP_WAIT_POLICY")  # ours is for shared cores, and would slow the PyTorch peers
    os.environ["OMP_NUM_THREADS"] = str(thread_count())  # the same for all; Ultralytics would make it 1
    from o2exp_ros.evaluation.speed.comparison import compare, hardware, report
    from o2exp_ros.inference.detector import Detector

    detector = Detector(weights, settings)
    size = "{1}x{0}".format(*detector.fitted(frames[0]).shape)
    origin = source or "the simulator"
    print(f"Frames: {len(frames)} of {shape[1]}x{shape[0]} from {origin}, scaled to {size}")
    print(*hardware(detector), "", sep="\n", flush=True)
    if peers and not find_spec("ultralytics"):
        print("YOLO11n is left out: it needs the extra `bench` (ultralytics-opencv-headless).\n", flush=True)
    print(*report(compare(detector, frames, rounds, peers=peers)), sep="\n")
