"""The O2Exp graph on a rosbag2 or another recording, on that recording's clock.

It takes the arguments of o2exp.launch.py too.
"""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, SetLaunchConfiguration
from launch.substitutions import LaunchConfiguration


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A rosbag2, or any other recording"),
            DeclareLaunchArgument("use_sim_time", default_value="true", description="Follow the bag's clock"),
            SetLaunchConfiguration("source", LaunchConfiguration("bag")),
            IncludeLaunchDescription(str(Path(__file__).with_name("o2exp.launch.py"))),
        ]
    )
