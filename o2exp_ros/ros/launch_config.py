"""The graph, described once for `o2exp live` and the launch files."""

import atexit
import json
import shutil
import tempfile
import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import rclpy
from rclpy.exceptions import InvalidNamespaceException, InvalidTopicNameException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.validate_namespace import validate_namespace

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import overridden
from o2exp_ros.config.settings import Settings
from o2exp_ros.console.address import free_address, token_for
from o2exp_ros.discovery.vocabulary import read_headings
from o2exp_ros.geometry.camera import configured_calibration
from o2exp_ros.inference.engines import check_engine
from o2exp_ros.inference.mask import read_mask
from o2exp_ros.mission.creation import check_writable, starting_model
from o2exp_ros.mission.recordings import check_countable
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.ros import names
from o2exp_ros.ros.claim import claim, taken
from o2exp_ros.ros.parameters import read_parameters, settings_of
from o2exp_ros.sources.playback import PlaybackOptions, file_source, open_playback
from o2exp_ros.sources.stream import check_stream_url
from o2exp_ros.sources.udp import listen

_DISCOVERY_S = 1.0
_TRAINER = "incremental_trainer"


@dataclass(frozen=True, kw_only=True)
class LaunchConfig:
    source: str
    mission: Path
    settings: Settings
    mavlink: str = ""  # by default the usual port, unless the source is a recording
    model: Path | None = None
    params_file: Path | None = None  # goes over `settings`
    period: float | None = None  # goes over both
    namespace: str = names.DEFAULT_NAMESPACE
    playback: PlaybackOptions = field(default_factory=PlaybackOptions)
    loop: bool = False
    use_sim_time: bool = False
    record: bool = False
    console: str = ""  # ADDRESS:PORT or none; by default the first free port from the usual one
    role: str = "all"
    log_level: str = "info"

    @property
    def absolute_namespace(self) -> str:
        return "/" + self.namespace.strip("/")

    @property
    def on_sim_time(self) -> bool:
        """A recording's own times, and knowing its laps, take its clock."""
        return self.use_sim_time or self.loop or bool(self.playback.tlog or self.playback.start_time)

    @property
    def mavlink_url(self) -> str:
        return self.mavlink or (
            names.NO_MAVLINK if names.is_recording(self.source) else names.DEFAULT_MAVLINK
        )

    @property
    def ros_arguments(self) -> list[str]:
        """The level is given by node, because ROS's own loggers would drown a node's debugging."""
        prefix = self.absolute_namespace.strip("/").replace("/", ".") + "."
        levels = [f"{prefix}{node}:={self.log_level}".lstrip(".") for node in names.SECTIONS]
        return [*names.ROS_ARGUMENTS, *(word for level in levels for word in ("--log-level", level))]


def _check_sources(config: LaunchConfig) -> None:
    if names.is_recording(config.source):
        recording = open_playback(path := Path(config.source), config.playback)
        check_countable(config.mission, file_source(path, recording, config.playback))
        if config.mavlink_url != names.NO_MAVLINK:
            raise InputError(
                f"{config.source}: a recording takes its telemetry from --tlog, not from --mavlink"
            )
        return
    if config.playback.tlog or config.playback.start_time or config.loop:
        raise InputError("--tlog, --start-time and --loop go with a recording, not with a live source")
    if config.source.startswith(names.TOPIC_PREFIX):
        try:
            topic = expand_topic_name(
                config.source.removeprefix(names.TOPIC_PREFIX), "n", config.absolute_namespace
            )
        except (InvalidTopicNameException, ValueError) as error:
            raise InputError(f"{config.source}: not a valid ROS topic name") from error
        if topic == expand_topic_name("image_raw", "n", config.absolute_namespace):
            raise InputError(f"{config.source}: is the graph's own output; choose another namespace")
    try:
        held = nullcontext() if config.mavlink_url == names.NO_MAVLINK else listen(config.mavlink_url)
    except InputError as error:
        raise InputError(f"--mavlink {error} (none runs without telemetry)") from error
    with held:  # so that one port for both is refused too
        if names.is_stream(config.source):
            check_stream_url(config.source)


def _check_choices(config: LaunchConfig) -> None:
    for name, value, choices in (
        ("role", config.role, names.ROLES),
        ("log level", config.log_level, names.LOG_LEVELS),
    ):
        if value not in choices:
            raise InputError(f"the {name} must be one of {', '.join(choices)}, not {value!r}")
    try:
        validate_namespace(config.absolute_namespace)
    except InvalidNamespaceException as error:
        raise InputError(f"{config.absolute_namespace}: not a valid ROS namespace") from error


def _check_alone(namespace: str) -> None:
    claim(namespace).close()
    # Discovery finds a graph on another computer too, but can take longer than this on busy cores.
    context = rclpy.Context()
    context.init(args=["--ros-args", *names.ROS_ARGUMENTS])
    probe = rclpy.create_node("_o2exp_probe", context=context, start_parameter_services=False)
    time.sleep(_DISCOVERY_S)
    running = probe.get_node_names_and_namespaces()
    probe.destroy_node()
    context.shutdown()
    if ("sample_buffer", namespace) in running:
        raise taken(namespace)


def _settings_by_node(config: LaunchConfig) -> dict[str, Settings]:
    given = read_parameters(config.params_file, config.absolute_namespace) if config.params_file else {}
    period = {} if config.period is None else {"learn.period": config.period}
    return {node: overridden(config.settings, given.get(node, {}) | period) for node in names.SECTIONS}


def prepare_launch(config: LaunchConfig) -> dict[str, dict[str, Any]]:
    """Make the mission, and give each node's parameters. Bad input is refused before anything is written."""
    _check_choices(config)
    settings, run = _settings_by_node(config), tempfile.mkdtemp(prefix="o2exp-")
    atexit.register(shutil.rmtree, run, ignore_errors=True)
    parameters = {
        node: settings_of(node, own) | {"use_sim_time": config.on_sim_time, "run_folder": run}
        for node, own in settings.items()
    }
    if config.role == "trainer":
        return {_TRAINER: parameters[_TRAINER]}
    model = starting_model(config.mission, config.model)
    check_engine(model, settings["detector"].detect)
    for own in settings.values():
        read_mask(own.sample.mask)
        read_headings(own.look.vocabulary)
        configured_calibration(own.camera)
    check_writable(config.mission)
    _check_sources(config)
    _check_alone(config.absolute_namespace)
    if config.console != names.NO_CONSOLE:
        parameters["console"] |= {"address": str(address := free_address(config.console))}
        print(f"Console: {address.url(token_for(address))}", flush=True)
    source = str(Path(config.source).absolute()) if names.is_recording(config.source) else config.source
    MissionWriter(config.mission, config.model).close()
    every_setting = {
        name: value for node, own in settings.items() for name, value in settings_of(node, own).items()
    }
    parameters["sample_buffer"] |= {
        "all_settings": json.dumps(every_setting | settings_of("detector", settings["detector"]))
    }
    # The other nodes get the calibration from `camera_ingest`, whichever of them it was given to.
    calibration = max(own.camera.calibration for own in settings.values())
    playback = {"camera.calibration": calibration} | {
        name: value for name, value in asdict(config.playback).items() if value != ""
    }
    parameters["camera_ingest"] |= {
        "source": source,
        "size": model.settings.input_size,
        "loop": config.loop,
    } | playback
    parameters["telemetry"] |= {"mavlink": config.mavlink_url}
    for node in ("sample_buffer", "camera_ingest", "telemetry", "recorder", "console"):
        parameters[node] |= {"mission": str(config.mission.resolve())}
    absent = [_TRAINER] * (config.role == "topside") + ["console"] * (config.console == names.NO_CONSOLE)
    # A topic has no stream to keep, so its pictures go into a bag.
    is_kept = config.source.startswith(names.TOPIC_PREFIX) and settings["camera_ingest"].keep.video
    absent += ["recorder"] * (not (config.record or is_kept))
    return {node: values for node, values in parameters.items() if node not in absent}
