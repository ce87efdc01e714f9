"""`o2exp check`."""

from typing import Annotated

from typer import Exit, Option

from o2exp_ros.cli.options import Config, Model, NewMission
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import read_settings
from o2exp_ros.mission.creation import dated_folder
from o2exp_ros.ros.names import DEFAULT_MAVLINK, DEFAULT_SOURCE, is_recording


def check(
    source: Annotated[str, Option(help="udp://ADDRESS:PORT, rtsp://... or topic:NAME")] = DEFAULT_SOURCE,
    mavlink: Annotated[str, Option(help="udp://ADDRESS:PORT to listen on, or none")] = DEFAULT_MAVLINK,
    mission: NewMission = None,
    model: Model = None,
    config: Config = None,
    seconds: Annotated[float, Option(help="How long to listen")] = 5.0,
) -> None:
    """Before a dive: try the video, telemetry, models, disk and frame rate. Nothing is written."""
    settings, folder = read_settings(config), mission or dated_folder()
    if is_recording(source):
        raise InputError(f"{source}: expected udp://ADDRESS:PORT, rtsp://... or topic:NAME")
    if not 1 <= seconds <= 600:
        raise InputError(f"--seconds must be from 1 to 600, not {seconds:g}")

    from o2exp_ros.cli.checks import findings

    failed = False
    for name, finding in findings(source, mavlink, folder, model, settings, seconds):
        print(f"{'FAIL' if finding.remedy else 'ok':<4}  {name:<11}  {finding.seen}", flush=True)
        if finding.remedy:
            failed = True
            print(f"{'':<19}To do: {finding.remedy}")
    raise Exit(int(failed))
