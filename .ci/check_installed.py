"""Checks that the install under the given prefix is whole, and that its messages work in a node."""

import os
import sys
from pathlib import Path

import rclpy

import o2exp_ros
from o2exp_ros.msg import ClassList
from o2exp_ros.srv import GetModel

CHECKOUT = Path(__file__).resolve().parents[1]


def check_files(prefix: Path) -> None:
    package = Path(o2exp_ros.__file__).resolve().parent
    assert package.is_relative_to(prefix), f"o2exp_ros came from {package}, not from {prefix}"
    destinations = {
        "o2exp_ros/**/*.py": package.parent,
        "o2exp_ros/weights/*": package.parent,
        "o2exp_ros/console/static/*": package.parent,
        "o2exp_ros/discovery/*.yaml": package.parent,
        "o2exp_ros/survey/*.html": package.parent,
        "config/*": prefix / "share/o2exp_ros",
        "launch/*.py": prefix / "share/o2exp_ros",
    }
    for pattern, destination in destinations.items():
        for source in CHECKOUT.glob(pattern):
            installed = destination / source.relative_to(CHECKOUT)
            assert installed.exists(), f"{installed} was not installed"


def check_messages() -> None:
    rclpy.init(domain_id=1 + os.getpid() % 100)
    node = rclpy.create_node("check_installed")
    node.create_publisher(ClassList, "classes", 1).publish(ClassList())
    node.create_client(GetModel, "get_model")
    node.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    check_files(Path(sys.argv[1]).resolve())
    check_messages()
    print(f"The install in {sys.argv[1]} is whole.")
