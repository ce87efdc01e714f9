"""`o2exp detect`."""

from pathlib import Path
from typing import Annotated

from tqdm import tqdm
from typer import Option

from o2exp_ros.cli.options import Config, Fps, MissionModel, Model, Source, Topic, check_output, chosen_models
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import read_settings
from o2exp_ros.inference.detector import Detector
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.sources.recording import open_recording
from o2exp_ros.survey.coco import coco_file


def detect(
    source: Source,
    out: Annotated[Path, Option(help="The COCO JSON file to write")],
    mission: MissionModel = None,
    min_score: Annotated[
        float | None, Option(help="Least score; by default the thresholds of a dive")
    ] = None,
    model: Model = None,
    config: Config = None,
    fps: Fps = 1.0,
    topic: Topic = None,
) -> None:
    """Detect in every frame of a recording, and write COCO JSON."""
    settings = read_settings(config)
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"--min-score must be from 0 to 1, not {min_score:g}")
    recording = open_recording(source, fps=fps, topic=topic)
    weights = ModelFile.updated(*chosen_models(mission, model))
    check_output(out)
    if out.exists() and out.suffix.lower() != ".json":
        raise InputError(f"{out}: exists and is not a .json file; it is left as it is")

    from o2exp_ros.perception.sequence import SequenceDetector

    sequence = SequenceDetector(detector := Detector(weights, settings))
    with coco_file(out, detector.names) as coco:
        for frame in tqdm(recording, "Detecting", recording.frame_count, unit="frame", disable=None):
            coco.add(frame.name, frame.bgr, sequence(frame, min_score), scored=True)
    print(f"{coco.box_count} detections in {coco.image_count} frames: {out}")
