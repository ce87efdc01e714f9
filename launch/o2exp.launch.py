"""The O2Exp graph, the same that `o2exp live` starts."""

from pathlib import Path

from ament_index_python import get_package_share_path
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from o2exp_ros.config.errors import BAD_INPUT_STATUS, InputError
from o2exp_ros.config.reading import read_settings
from o2exp_ros.mission.creation import dated_folder
from o2exp_ros.ros.launch_config import LaunchConfig, prepare_launch
from o2exp_ros.ros.names import (
    DEFAULT_MAVLINK,
    DEFAULT_NAMESPACE,
    DEFAULT_SOURCE,
    LOG_LEVELS,
    MAP,
    RESTART_DELAY_S,
    frame_name,
)
from o2exp_ros.sources.playback import PlaybackOptions

ARGUMENTS = {
    "source": (
        DEFAULT_SOURCE,
        "udp://ADDRESS:PORT, rtsp://..., topic:NAME, a video, an image folder or a bag",
    ),
    "mavlink": ("", f"udp://ADDRESS:PORT to listen on, or none; with a live source, {DEFAULT_MAVLINK}"),
    "mission": ("", "The mission folder; by default a new dated one under ./missions"),
    "model": ("", "A model or an earlier mission to begin from; by default the shipped model"),
    "config": ("", "A YAML file of settings"),
    "params_file": ("", "A ROS parameter file of settings"),
    "period": ("", "Seconds between updates; by default the setting learn.period"),
    "fps": ("1.0", "Rate at which a folder of images is played"),
    "topic": ("", "The image topic to play from a bag that has several"),
    "tlog": ("", "A recording's MAVLink log, or a folder of logs"),
    "start_time": ("", "When a recording began: ISO 8601, local unless it has a zone; or log"),
    "namespace": (DEFAULT_NAMESPACE, "The namespace of every node"),
    "console": ("", "ADDRESS:PORT of the web console, or none; by default 127.0.0.1:8642"),
    "role": ("all", "The nodes to run here: all, trainer, or topside for all the others"),
    "log_level": ("info", ", ".join(LOG_LEVELS)),
}
SWITCHES = {
    "use_sim_time": "Follow /clock, which a recording then gives",
    "loop": "Play a recording round and round",
    "record": "Write a rosbag2 into the mission",
    "rviz": "Open RViz",
}
SHOWN = ("image_annotated", "gallery", "markers", "track")


def read_config(given: dict[str, str]) -> LaunchConfig:
    def path(name: str) -> Path | None:
        return Path(given[name]).expanduser().absolute() if given[name] else None

    def number(name: str) -> float:
        try:
            return float(given[name])
        except ValueError as error:
            raise InputError(f"{name} must be a number, not {given[name]}") from error

    return LaunchConfig(
        source=str(path("source")) if given["source"].startswith("~") else given["source"],
        mission=path("mission") or dated_folder(),
        model=path("model"),
        settings=read_settings(path("config")),
        params_file=path("params_file"),
        period=number("period") if given["period"] else None,
        playback=PlaybackOptions(
            fps=number("fps"),
            topic=given["topic"],
            tlog=str(path("tlog") or ""),
            start_time=given["start_time"],
        ),
        **{name: given[name] for name in ("mavlink", "console", "namespace", "role", "log_level")},
        **{name: given[name].lower() == "true" for name in ("use_sim_time", "loop", "record")},
    )


def graph(context: LaunchContext) -> list[Action]:
    config, restarted = read_config(context.launch_configurations), set()

    def stop_on_bad_input(event: ProcessExited, _: LaunchContext) -> list[Action]:
        """At a node's first start only: once the dive is under way, its trouble must not end the others."""
        refused = event.returncode == BAD_INPUT_STATUS and event.action not in restarted
        restarted.add(event.action)
        return [Shutdown(reason="bad input")] if refused else []

    nodes = [
        Node(
            package="o2exp_ros",
            executable=name,
            namespace=config.absolute_namespace,
            parameters=[
                {key: ParameterValue(value, value_type=type(value)) for key, value in values.items()}
            ],
            ros_arguments=config.ros_arguments,
            output="screen",
            on_exit=stop_on_bad_input,
            respawn=True,
            respawn_delay=RESTART_DELAY_S,
        )
        for name, values in prepare_launch(config).items()
    ]
    if context.launch_configurations["rviz"].lower() == "true":
        view = get_package_share_path("o2exp_ros") / "config" / "o2exp.rviz"
        nodes.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=config.absolute_namespace,
                arguments=["-d", str(view), "-f", frame_name(config.absolute_namespace, MAP)],
                parameters=[{"use_sim_time": config.on_sim_time}],
                remappings=[(f"/{DEFAULT_NAMESPACE}/{topic}", topic) for topic in SHOWN],
            )
        )
    return nodes


def generate_launch_description() -> LaunchDescription:
    choices = ["true", "false", "True", "False"]
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(n, default_value=v, description=about)
                for n, (v, about) in ARGUMENTS.items()
            ),
            *(
                DeclareLaunchArgument(n, default_value="false", description=a, choices=choices)
                for n, a in SWITCHES.items()
            ),
            OpaqueFunction(function=graph),
        ]
    )
