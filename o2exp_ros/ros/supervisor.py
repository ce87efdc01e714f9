"""Runs the graph's nodes as child processes, where there is no `ros2 launch`."""

import contextlib
import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from typing import Self

import yaml

from o2exp_ros.config.errors import BAD_INPUT_STATUS, InputError
from o2exp_ros.ros.launch_config import LaunchConfig, prepare_launch
from o2exp_ros.ros.names import RESTART_DELAY_S

_log = logging.getLogger(__name__)

_PR_SET_PDEATHSIG = 1
_GRACE_S = 5.0


class _Quoting(yaml.SafeDumper):
    """ROS would read some bare text as a number or a truth value."""


_Quoting.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
)


class Supervisor:
    """A context in which the nodes run. None outlives it, even if this process is killed."""

    def __init__(self, config: LaunchConfig) -> None:
        self._parameters = prepare_launch(config)
        self._arguments = ["--ros-args", "-r", f"__ns:={config.absolute_namespace}", *config.ros_arguments]
        self._restarted: set[str] = set()
        self._restart_at: dict[str, float] = {}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def _start(self, name: str) -> None:
        # In memory: the disk may be full by now, and an RTSP address may hold a password.
        parameters = ctypes.CDLL(None).memfd_create(name.encode(), 0)  # not every Python has this in os
        document = {"/**": {"ros__parameters": self._parameters[name]}}
        os.write(parameters, yaml.dump(document, Dumper=_Quoting, encoding="utf-8"))
        prctl = ctypes.CDLL(None).prctl
        self.processes[name] = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                f"o2exp_ros.ros.nodes.{name}",
                *self._arguments,
                "--params-file",
                f"/proc/self/fd/{parameters}",
            ],
            pass_fds=[parameters],
            stdin=subprocess.DEVNULL,
            env={"RCUTILS_CONSOLE_OUTPUT_FORMAT": "[{name}] {message}"} | dict(os.environ),
            # Ctrl-C reaches this process alone, which then ends the others. A session of their own would
            # do that too, but Linux shares the CPU equally among sessions, whatever the trainer's priority.
            process_group=0,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),  # noqa: PLW1509
        )
        os.close(parameters)

    def __enter__(self) -> Self:
        for name in self._parameters:
            self._start(name)
        return self

    def tend(self) -> None:
        """Call this now and then: it restarts nodes that have died."""
        for name, process in self.processes.items():
            # Once the dive is under way, one node's trouble must not end the others.
            if process.poll() == BAD_INPUT_STATUS and name not in self._restarted:
                raise InputError(f"{name} could not go on")
            if process.returncode is not None and name not in self._restart_at:
                _log.warning("%s ended with status %d; restarting it", name, process.returncode)
                self._restart_at[name] = time.monotonic() + RESTART_DELAY_S
        for name in [name for name, due in self._restart_at.items() if time.monotonic() >= due]:
            del self._restart_at[name]
            self._restarted.add(name)
            self._start(name)

    def __exit__(self, *_: object) -> None:
        for process in self.processes.values():
            process.terminate()
        deadline = time.monotonic() + _GRACE_S
        for process in self.processes.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            process.kill()
            process.wait()
