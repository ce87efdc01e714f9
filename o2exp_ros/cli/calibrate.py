"""`o2exp calibrate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from o2exp_ros.cli.options import Config, Source, Topic, check_new_output
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import read_settings
from o2exp_ros.model.model_file import read_whole_model
from o2exp_ros.sources.files import write_atomically
from o2exp_ros.sources.recording import open_recording, spread_frames
from o2exp_ros.structures.frame import fit

PICTURES = 64


def calibrate(
    source: Source,
    model: Annotated[Path, Option(help="The base model")],
    out: Annotated[Path, Option(help="The model file to write")],
    config: Config = None,
    topic: Topic = None,
) -> None:
    """Make a model fast on a CPU, from pictures like those it was trained on. `train` does this itself."""
    read_settings(config)
    recording, weights = open_recording(source, topic=topic), read_whole_model(model)
    check_new_output(out)
    pictures = spread_frames(recording, PICTURES, partial(fit, long_side=weights.settings.input_size))

    from o2exp_ros.inference.int8.calibration import CalibrationError, calibrated

    try:
        write_atomically(out, calibrated(weights, pictures).to_bytes())
    except CalibrationError as error:
        raise InputError(f"{model}: cannot run in int8: {error}") from error
    print(f"Calibrated on {len(pictures)} pictures: {out}")
