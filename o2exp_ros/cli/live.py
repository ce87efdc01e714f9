"""`o2exp live`."""

import contextlib
import time
from typing import Annotated

from typer import Option

from o2exp_ros.cli.options import Config, Fps, Model, NewMission, Period, Topic, dive_settings
from o2exp_ros.mission.writer import dated_folder
from o2exp_ros.nodes.names import DEFAULT_NAMESPACE, DEFAULT_SOURCE


def live(
    source: Annotated[
        str, Option(help="udp://ADDRESS:PORT, rtsp://..., topic:NAME or a recording")
    ] = DEFAULT_SOURCE,
    mission: NewMission = None,
    period: Period = None,
    model: Model = None,
    config: Config = None,
    fps: Fps = 1.0,
    topic: Topic = None,
    namespace: Annotated[str, Option(help="The namespace of every node")] = DEFAULT_NAMESPACE,
    use_sim_time: Annotated[bool, Option("--use-sim-time", help="Follow /clock")] = False,
) -> None:
    """Run the ROS graph until Ctrl-C, as `ros2 launch o2exp_ros o2exp.launch.py` does."""
    from o2exp_ros.nodes.graph import Dive
    from o2exp_ros.nodes.supervisor import Supervisor

    dive = Dive(
        source=source,
        mission=mission or dated_folder(),
        settings=dive_settings(config, period),
        model=model,
        namespace=namespace,
        fps=fps,
        topic=topic,
        use_sim_time=use_sim_time,
    )
    with contextlib.suppress(KeyboardInterrupt), Supervisor(dive) as graph:
        print(f"Mission: {dive.mission}", flush=True)
        while True:
            graph.tend()
            time.sleep(0.2)
