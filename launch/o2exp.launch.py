"""The O2Exp graph, the same that `o2exp live` starts."""

from pathlib import Path

from ament_index_python import get_package_share_path
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from o2exp_ros.config import overridden, read_settings
from o2exp_ros.errors import BAD_INPUT_STATUS, InputError
from o2exp_ros.mission.writer import dated_folder
from o2exp_ros.nodes.graph import Dive, node_parameters
from o2exp_ros.nodes.names import DEFAULT_NAMESPACE, DEFAULT_SOURCE, RESTART_DELAY_S

ARGUMENTS = {
    "source": (
        DEFAULT_SOURCE,
        "udp://ADDRESS:PORT, rtsp://..., topic:NAME, a video, an image folder or a bag",
    ),
    "mission": ("", "The mission folder; by default a new dated one under ./missions"),
    "model": ("", "The base model of a new mission; by default the shipped one"),
    "config": ("", "A YAML file of settings"),
    "period": ("", "Seconds between updates; by default the setting learn.period"),
    "fps": ("1.0", "Rate at which a folder of images is played"),
    "topic": ("", "The image topic to play from a bag that has several"),
    "namespace": (DEFAULT_NAMESPACE, "The namespace of every node"),
}
SWITCHES = {"use_sim_time": "Follow /clock", "rviz": "Open RViz on the annotated image"}


def read_dive(given: dict[str, str]) -> Dive:
    paths = {
        name: Path(given[name]).expanduser() if given[name] else None
        for name in ("mission", "model", "config")
    }
    settings = overridden(
        read_settings(paths["config"]), {"learn.period": given["period"]} if given["period"] else {}
    )
    try:
        fps = float(given["fps"])
    except ValueError as error:
        raise InputError(f"fps must be a number, not {given['fps']}") from error
    return Dive(
        source=str(Path(given["source"]).expanduser())
        if given["source"].startswith("~")
        else given["source"],
        mission=paths["mission"] or dated_folder(),
        model=paths["model"],
        settings=settings,
        namespace=given["namespace"],
        fps=fps,
        topic=given["topic"] or None,
        use_sim_time=given["use_sim_time"].lower() == "true",
    )


def stop_on_bad_input(event: ProcessExited, _: LaunchContext) -> list[Action]:
    return [Shutdown(reason="bad input")] if event.returncode == BAD_INPUT_STATUS else []


def graph(context: LaunchContext) -> list[Action]:
    dive = read_dive(context.launch_configurations)
    nodes = [
        Node(
            package="o2exp_ros",
            executable=name,
            namespace=dive.absolute_namespace,
            parameters=[
                {key: ParameterValue(value, value_type=type(value)) for key, value in values.items()}
            ],
            output="screen",
            on_exit=stop_on_bad_input,
            respawn=True,
            respawn_delay=RESTART_DELAY_S,
        )
        for name, values in node_parameters(dive).items()
    ]
    if context.launch_configurations["rviz"].lower() == "true":
        view = get_package_share_path("o2exp_ros") / "config" / "o2exp.rviz"
        image = (f"/{DEFAULT_NAMESPACE}/image_annotated", "image_annotated")
        nodes.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=dive.absolute_namespace,
                arguments=["-d", str(view)],
                remappings=[image],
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
