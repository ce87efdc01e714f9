"""`o2exp explore`."""

import sys

from tqdm import tqdm
from typer import Exit

from o2exp_ros.cli.classes import print_classes
from o2exp_ros.cli.options import (
    Config,
    Fps,
    Model,
    NewMission,
    Period,
    Source,
    StartTime,
    Tlog,
    Topic,
    playback,
)
from o2exp_ros.config.reading import overridden, read_settings
from o2exp_ros.discovery.vocabulary import read_headings
from o2exp_ros.geometry.camera import configured_calibration
from o2exp_ros.inference.engines import check_engine
from o2exp_ros.inference.mask import read_mask
from o2exp_ros.mission.creation import dated_folder, starting_model
from o2exp_ros.mission.recordings import check_countable
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.sources.identity import described
from o2exp_ros.sources.playback import file_source, open_playback


def explore(
    source: Source,
    mission: NewMission = None,
    period: Period = None,
    model: Model = None,
    config: Config = None,
    fps: Fps = 1.0,
    topic: Topic = None,
    tlog: Tlog = None,
    start_time: StartTime = None,
) -> None:
    """Run the whole loop on a recording, and keep what it learns in a mission."""
    settings = overridden(read_settings(config), {} if period is None else {"learn.period": period})
    read_mask(settings.sample.mask)
    read_headings(settings.look.vocabulary)
    calibration = configured_calibration(settings.camera)
    recording = open_playback(source, options := playback(fps, topic, tlog, start_time))
    folder = mission or dated_folder()
    check_engine(starting_model(folder, model), settings.detect)
    check_countable(folder, known_as := file_source(source, recording, options))
    failed = False
    with MissionWriter(folder, model, settings.sample) as writer:
        from o2exp_ros.cli import offline

        print(f"Mission: {folder}", flush=True)
        frames = tqdm(recording, "Exploring", recording.frame_count, unit="frame", disable=None)
        for outcome in offline.explore(described(frames, known_as, calibration), writer, settings):
            tqdm.write(f"Update: {outcome.message}")
            failed |= outcome.error is not None
    print_classes(folder)
    if failed:
        print("o2exp: an update failed, as said above. What was counted is kept", file=sys.stderr)
        raise Exit(1)
