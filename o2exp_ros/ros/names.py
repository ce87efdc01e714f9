"""The names and defaults that the nodes and their launchers agree on."""

DEFAULT_SOURCE = "udp://0.0.0.0:5620"  # 5600 is the pilot's
DEFAULT_MAVLINK = "udp://0.0.0.0:14551"  # and so is 14550
NO_MAVLINK = NO_CONSOLE = "none"
DEFAULT_NAMESPACE = "o2exp"
TOPIC_PREFIX = "topic:"
RESTART_DELAY_S = 2.0
LOG_LEVELS = ("debug", "info", "warn", "error", "fatal")
ROLES = ("all", "topside", "trainer")  # which nodes run on this host: topside is all but the trainer
# A log file that cannot be made, on a full disk, would keep a node from starting.
ROS_ARGUMENTS = ("--disable-external-lib-logs",)

# The settings that each node takes as parameters, by how their names begin.
SECTIONS = {
    "sample_buffer": (
        "sample.paused",
        "sample.least_depth",
        "sample.views_per_track",
        "sample.capacity",
        "camera.",
    ),
    "detector": ("detect.", "sample.least_score", "sample.interval", "sample.per_frame", "sample.mask"),
    "detclust": ("cluster.",),
    "incremental_trainer": ("learn.", "look.", "detect.", "sample.least_score", "sample.mask"),
    "visualizer": ("camera.",),
    "camera_ingest": ("camera.calibration", "keep.video", "keep.reserve"),
    "telemetry": ("camera.forward", "keep.mavlink"),
    "recorder": ("keep.reserve",),
    "console": (),
}
MAP, LEVEL, BODY, OPTICAL = "map", "base_stabilized", "base_link", "camera_optical_frame"


def frame_name(namespace: str, frame: str) -> str:
    """Each vehicle has TF frames of its own."""
    return f"{namespace.strip('/')}/{frame}".lstrip("/")


def is_stream(source: str) -> bool:
    return "://" in source


def is_recording(source: str) -> bool:
    return not (source.startswith(TOPIC_PREFIX) or is_stream(source))


def video_advice(source: str) -> str:
    """What to check while no frames come."""
    if source.startswith(TOPIC_PREFIX):
        return (
            "check that the camera's node runs, in this ROS_DOMAIN_ID; name another host in ROS_STATIC_PEERS"
        )
    if source.startswith("udp"):
        return (
            "in BlueOS, under Video Streams, add this computer's address and this port as a second UDP "
            "endpoint; check the tether and the firewall"
        )
    return "compare the address with the one under Video Streams in BlueOS, and check the tether"


MAVLINK_ADVICE = (
    "in BlueOS, in Pirate Mode, under MAVLink Endpoints, add a UDP Client for this computer's address and "
    "this port; check the tether and the firewall"
)
