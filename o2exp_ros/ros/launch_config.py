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
from o2exp_ros.geometry.camera import Camera
from o2exp_ros.inference.detector import check_engine
from o2exp_ros.mission.creation import check_writable, starting_model
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.perception.static_filter import read_mask
from o2exp_ros.ros import names
from o2exp_ros.ros.claim import claim, taken
from o2exp_ros.ros.parameters import read_parameters, settings_of
from o2exp_ros.sources.playback import PlaybackOptions, open_playback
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
    footage: PlaybackOptions = field(default_factory=PlaybackOptions)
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
        return self.use_sim_time or self.loop or bool(self.footage.tlog or self.footage.start_time)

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


def _check_sources(dive: LaunchConfig) -> None:
    if names.is_recording(dive.source):
        open_playback(Path(dive.source), dive.footage)
        if dive.mavlink_url != names.NO_MAVLINK:
            raise InputError(
                f"{dive.source}: a recording takes its telemetry from --tlog, not from --mavlink"
            )
        return
    if dive.footage.tlog or dive.footage.start_time or dive.loop:
        raise InputError("--tlog, --start-time and --loop go with a recording, not with a live source")
    if dive.source.startswith(names.TOPIC_PREFIX):
        try:
            topic = expand_topic_name(
                dive.source.removeprefix(names.TOPIC_PREFIX), "n", dive.absolute_namespace
            )
        except (InvalidTopicNameException, ValueError) as error:
            raise InputError(f"{dive.source}: not a valid ROS topic name") from error
        if topic == expand_topic_name("image_raw", "n", dive.absolute_namespace):
            raise InputError(f"{dive.source}: is the graph's own output; choose another namespace")
    try:
        held = nullcontext() if dive.mavlink_url == names.NO_MAVLINK else listen(dive.mavlink_url)
    except InputError as error:
        raise InputError(f"--mavlink {error} (none runs without telemetry)") from error
    with held:  # so that one port for both is refused too
        if names.is_stream(dive.source):
            check_stream_url(dive.source)


def _check_choices(dive: LaunchConfig) -> None:
    for name, value, choices in (
        ("role", dive.role, names.ROLES),
        ("log level", dive.log_level, names.LOG_LEVELS),
    ):
        if value not in choices:
            raise InputError(f"the {name} must be one of {', '.join(choices)}, not {value!r}")
    try:
        validate_namespace(dive.absolute_namespace)
    except InvalidNamespaceException as error:
        raise InputError(f"{dive.absolute_namespace}: not a valid ROS namespace") from error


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


def _settings_by_node(dive: LaunchConfig) -> dict[str, Settings]:
    given = read_parameters(dive.params_file, dive.absolute_namespace) if dive.params_file else {}
    period = {} if dive.period is None else {"learn.period": dive.period}
    return {node: overridden(dive.settings, given.get(node, {}) | period) for node in names.SECTIONS}


def prepare_launch(dive: LaunchConfig) -> dict[str, dict[str, Any]]:
    """Make the mission, and give each node's parameters. Bad input is refused before anything is written."""
    _check_choices(dive)
    settings, run = _settings_by_node(dive), tempfile.mkdtemp(prefix="o2exp-")
    atexit.register(shutil.rmtree, run, ignore_errors=True)
    parameters = {
        node: settings_of(node, own) | {"use_sim_time": dive.on_sim_time, "run_folder": run}
        for node, own in settings.items()
    }
    if dive.role == "trainer":
        return {_TRAINER: parameters[_TRAINER]}
    model = starting_model(dive.mission, dive.model)
    check_engine(model, settings["detector"].detect)
    for own in settings.values():
        read_mask(own.sample.mask)
        Camera(own.camera)
    check_writable(dive.mission)
    _check_sources(dive)
    _check_alone(dive.absolute_namespace)
    if dive.console != names.NO_CONSOLE:
        parameters["console"] |= {"address": str(address := free_address(dive.console))}
        print(f"Console: {address.url(token_for(address))}", flush=True)
    source = str(Path(dive.source).absolute()) if names.is_recording(dive.source) else dive.source
    with MissionWriter(dive.mission, dive.model, dive.settings.sample) as mission:
        if names.is_recording(dive.source):
            mission.note_facts(recording=json.dumps([source, asdict(dive.footage)]))
    footage = {name: value for name, value in asdict(dive.footage).items() if value != ""}
    parameters["camera_ingest"] |= {
        "source": source,
        "size": model.settings.input_size,
        "loop": dive.loop,
    } | footage
    parameters["telemetry"] |= {"mavlink": dive.mavlink_url}
    for node in ("sample_buffer", "camera_ingest", "telemetry", "recorder", "console"):
        parameters[node] |= {"mission": str(dive.mission.resolve())}
    absent = [_TRAINER] * (dive.role == "topside") + ["console"] * (dive.console == names.NO_CONSOLE)
    # A topic has no stream to keep, so its pictures go into a bag.
    is_kept = dive.source.startswith(names.TOPIC_PREFIX) and settings["camera_ingest"].keep.video
    absent += ["recorder"] * (not (dive.record or is_kept))
    return {node: values for node, values in parameters.items() if node not in absent}
