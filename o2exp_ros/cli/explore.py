"""`o2exp explore`."""

from tqdm import tqdm

from o2exp_ros.cli.classes import print_classes
from o2exp_ros.cli.options import Config, Fps, Model, NewMission, Period, Source, Topic, dive_settings
from o2exp_ros.mission.writer import MissionWriter, dated_folder, starting_model
from o2exp_ros.runtime.engine import check_engine
from o2exp_ros.sources.recording import open_recording


def explore(
    source: Source,
    mission: NewMission = None,
    period: Period = None,
    model: Model = None,
    config: Config = None,
    fps: Fps = 1.0,
    topic: Topic = None,
) -> None:
    """Run the whole loop on a recording, and keep what it learns in a mission."""
    settings = dive_settings(config, period)
    recording = open_recording(source, fps=fps, topic=topic)
    folder = mission or dated_folder()
    check_engine(starting_model(folder, model), settings.detect)
    with MissionWriter(folder, model, settings.sample) as writer:
        from o2exp_ros.exploration import offline

        print(f"Mission: {folder}", flush=True)
        frames = tqdm(recording, "Exploring", recording.frame_count, unit="frame", disable=None)
        for outcome in offline.explore(frames, writer, settings):
            tqdm.write(f"Update: {outcome.message}")
    print_classes(folder)
