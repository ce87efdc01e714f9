"""The graph, described once for `o2exp live` and the launch file."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import rclpy
from rclpy.exceptions import InvalidNamespaceException, InvalidTopicNameException
from rclpy.validate_namespace import validate_namespace
from rclpy.validate_topic_name import validate_topic_name

from o2exp_ros.config import flattened
from o2exp_ros.errors import InputError
from o2exp_ros.mission.writer import check_writable, starting_model
from o2exp_ros.nodes.claim import claim, taken
from o2exp_ros.nodes.names import DEFAULT_NAMESPACE, SECTIONS, TOPIC_PREFIX, is_stream
from o2exp_ros.runtime.engine import check_engine
from o2exp_ros.settings import Settings
from o2exp_ros.sources.recording import open_recording
from o2exp_ros.sources.stream import check_stream_url

_DISCOVERY_S = 1.0


@dataclass(frozen=True, kw_only=True)
class Dive:
    source: str
    mission: Path
    settings: Settings
    model: Path | None = None
    namespace: str = DEFAULT_NAMESPACE
    fps: float = 1.0
    topic: str | None = None
    use_sim_time: bool = False

    @property
    def absolute_namespace(self) -> str:
        return "/" + self.namespace.strip("/")


def _check_source(dive: Dive) -> None:
    if dive.source.startswith(TOPIC_PREFIX):
        try:
            validate_topic_name(dive.source.removeprefix(TOPIC_PREFIX))
        except InvalidTopicNameException as error:
            raise InputError(f"{dive.source}: not a valid ROS topic name") from error
    elif is_stream(dive.source):
        check_stream_url(dive.source)
    else:
        open_recording(Path(dive.source), fps=dive.fps, topic=dive.topic)


def _check_namespace(namespace: str) -> None:
    try:
        validate_namespace(namespace)
    except InvalidNamespaceException as error:
        raise InputError(f"{namespace}: not a valid ROS namespace") from error
    claim(namespace).close()
    # Discovery finds a graph on another computer too, but can take longer than this on busy cores.
    context = rclpy.Context()
    context.init(args=[])
    probe = rclpy.create_node("_o2exp_probe", context=context, start_parameter_services=False)
    time.sleep(_DISCOVERY_S)
    running = probe.get_node_names_and_namespaces()
    probe.destroy_node()
    context.shutdown()
    if ("sample_buffer", namespace) in running:
        raise taken(namespace)


def node_parameters(dive: Dive) -> dict[str, dict[str, Any]]:
    """Each node's parameters. Bad input is an InputError here, before anything starts or is written."""
    _check_source(dive)
    model = starting_model(dive.mission, dive.model)
    check_engine(model, dive.settings.detect)
    check_writable(dive.mission)
    _check_namespace(dive.absolute_namespace)
    values = flattened(dive.settings)
    parameters = {
        node: {name: value for name, value in values.items() if name.partition(".")[0] in sections}
        | {"use_sim_time": dive.use_sim_time}
        for node, sections in SECTIONS.items()
    }
    is_file = not (dive.source.startswith(TOPIC_PREFIX) or is_stream(dive.source))
    source = str(Path(dive.source).absolute()) if is_file else dive.source
    parameters["camera_ingest"] |= {"source": source, "size": model.settings.input_size, "fps": dive.fps}
    parameters["camera_ingest"] |= {"topic": dive.topic} if dive.topic else {}
    parameters["sample_buffer"] |= {"mission": str(dive.mission.resolve())}
    parameters["sample_buffer"] |= {"model": str(dive.model.resolve())} if dive.model else {}
    return parameters
