"""`o2exp live`."""

import contextlib
import time
from pathlib import Path
from typing import Annotated

from typer import Option

from o2exp_ros.cli.options import (
    Config,
    Console,
    Fps,
    Model,
    NewMission,
    Period,
    StartTime,
    Tlog,
    Topic,
    playback,
)
from o2exp_ros.config.reading import read_settings
from o2exp_ros.mission.creation import dated_folder
from o2exp_ros.ros.names import DEFAULT_MAVLINK, DEFAULT_NAMESPACE, DEFAULT_SOURCE, LOG_LEVELS


def live(
    source: Annotated[
        str, Option(help="udp://ADDRESS:PORT, rtsp://..., topic:NAME or a recording")
    ] = DEFAULT_SOURCE,
    mavlink: Annotated[
        str | None,
        Option(help=f"udp://ADDRESS:PORT to listen on, or none; with a live source, {DEFAULT_MAVLINK}"),
    ] = None,
    mission: NewMission = None,
    period: Period = None,
    model: Model = None,
    config: Config = None,
    params_file: Annotated[Path | None, Option(help="A ROS parameter file of settings")] = None,
    record: Annotated[bool, Option("--record", help="Write a rosbag2 into the mission")] = False,
    fps: Fps = 1.0,
    topic: Topic = None,
    tlog: Tlog = None,
    start_time: StartTime = None,
    loop: Annotated[bool, Option("--loop", help="Play a recording round and round")] = False,
    namespace: Annotated[str, Option(help="The namespace of every node")] = DEFAULT_NAMESPACE,
    use_sim_time: Annotated[
        bool, Option("--use-sim-time", help="Follow /clock, which a recording then gives")
    ] = False,
    console: Console = None,
    role: Annotated[
        str, Option(help="The nodes to run here: all, trainer, or topside for all the others")
    ] = "all",
    log_level: Annotated[str, Option(help=", ".join(LOG_LEVELS))] = "info",
) -> None:
    """Run the ROS graph until Ctrl-C, as `ros2 launch o2exp_ros o2exp.launch.py` does."""
    from o2exp_ros.ros.launch_config import LaunchConfig
    from o2exp_ros.ros.supervisor import Supervisor

    launch = LaunchConfig(
        source=source,
        mavlink=mavlink or "",
        mission=mission or dated_folder(),
        settings=read_settings(config),
        params_file=params_file,
        period=period,
        model=model,
        namespace=namespace,
        playback=playback(fps, topic, tlog, start_time),
        loop=loop,
        use_sim_time=use_sim_time,
        record=record,
        console=console or "",
        role=role,
        log_level=log_level,
    )
    with contextlib.suppress(KeyboardInterrupt), Supervisor(launch) as graph:
        print(
            f"Training for {launch.absolute_namespace}"
            if role == "trainer"
            else f"Mission: {launch.mission}",
            flush=True,
        )
        while True:
            graph.tend()
            time.sleep(0.2)
