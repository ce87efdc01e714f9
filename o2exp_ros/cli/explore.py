"""`o2exp explore`."""

import json
from dataclasses import asdict

from tqdm import tqdm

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
    footage,
)
from o2exp_ros.config.reading import overridden, read_settings
from o2exp_ros.geometry.camera import Camera
from o2exp_ros.inference.detector import check_engine
from o2exp_ros.mission.creation import dated_folder, starting_model
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.perception.static_filter import read_mask
from o2exp_ros.sources.playback import open_playback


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
    Camera(settings.camera)
    recording = open_playback(source, options := footage(fps, topic, tlog, start_time))
    folder = mission or dated_folder()
    check_engine(starting_model(folder, model), settings.detect)
    with MissionWriter(folder, model, settings.sample) as writer:
        from o2exp_ros.cli import offline

        writer.note_facts(recording=json.dumps([str(source.absolute()), asdict(options)]))
        print(f"Mission: {folder}", flush=True)
        frames = tqdm(recording, "Exploring", recording.frame_count, unit="frame", disable=None)
        for outcome in offline.explore(frames, writer, settings):
            tqdm.write(f"Update: {outcome.message}")
    print_classes(folder)
