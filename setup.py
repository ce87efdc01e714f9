"""The pip route: builds CMakeLists.txt against the ROS wheels. colcon does not use this file."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
PROJECTS = {name: ROOT / "compat" / name for name in ("tf2_msgs", "vision_msgs")} | {"o2exp_ros": ROOT}
# What ROS reads at run time. The rest of a CMake install serves later builds and names temporary paths.
RUNTIME_FILES = (
    "lib/**/*",
    "share/*/package.xml",
    "share/ament_index/resource_index/packages/*",
    "share/ament_index/resource_index/rosidl_interfaces/*",
    *(f"share/*/{folder}/**/*" for folder in ("config", "launch", "msg", "srv")),
)


def ros_prefix() -> Path:
    """The prefix that holds the ROS build tools, which under pip's isolation is not `sys.prefix`."""
    module = Path(find_spec("ament_package").origin)
    return next(folder for folder in module.parents if (folder / "share" / "ament_cmake").is_dir())


def cmake_install(source: Path, build: Path, prefix: Path) -> None:
    """Builds one ament project and installs it in `prefix`, with its Python package in `prefix/python`."""
    ros = str(ros_prefix())
    environment = {**os.environ, "AMENT_PREFIX_PATH": ros, "CMAKE_PREFIX_PATH": ros}
    options = [
        "-GNinja",
        "-Wno-dev",
        "-DBUILD_TESTING=OFF",
        "-DCMAKE_INSTALL_MESSAGE=NEVER",
        f"-DCMAKE_INSTALL_PREFIX={prefix}",
        f"-DCMAKE_PROJECT_INCLUDE={ROOT / 'cmake' / 'ros_wheels.cmake'}",
        "-DPYTHON_INSTALL_DIR=python",
        f"-DPython3_EXECUTABLE={sys.executable}",
    ]
    subprocess.run(["cmake", "-S", source, "-B", build, *options], env=environment, check=True)
    subprocess.run(["cmake", "--build", build, "--target", "install"], env=environment, check=True)


class BuildWithCMake(build_ext):
    """Fills the wheel from a CMake install."""

    def run(self) -> None:
        if self.editable_mode:
            sys.exit("An editable install would lack the messages. Use ./run, which runs the edited sources.")
        temp = Path(self.build_temp).resolve()
        prefix = temp / "prefix"
        # An earlier build names a build environment that is gone, and may hold modules since deleted.
        for stale in (temp, self.build_lib):
            shutil.rmtree(stale, ignore_errors=True)
        for name, source in PROJECTS.items():
            cmake_install(source, temp / name, prefix)

        by_products = shutil.ignore_patterns("__pycache__", "*.egg-info", "*.c")
        shutil.copytree(prefix / "python", self.build_lib, ignore=by_products)
        self.distribution.data_files = [
            (str(file.parent.relative_to(prefix)), [os.path.relpath(file)])
            for pattern in RUNTIME_FILES
            for file in sorted(prefix.glob(pattern))
            if file.is_file()
        ]


setup(
    version=ElementTree.parse(ROOT / "package.xml").findtext("version"),
    packages=[],
    # An extension with no sources makes setuptools run build_ext and tag the wheel with its platform.
    ext_modules=[Extension("o2exp_ros.interfaces", sources=[])],
    cmdclass={"build_ext": BuildWithCMake},
)
