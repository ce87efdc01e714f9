"""The names and defaults that the nodes and their launchers agree on."""

DEFAULT_SOURCE = "udp://0.0.0.0:5620"  # 5600 is the pilot's
DEFAULT_NAMESPACE = "o2exp"
TOPIC_PREFIX = "topic:"
RESTART_DELAY_S = 2.0

# The groups of settings that each node takes as parameters.
SECTIONS = {
    "sample_buffer": ("sample",),
    "detector": ("detect", "sample"),
    "detclust": ("cluster",),
    "incremental_trainer": ("learn", "detect"),
    "visualizer": (),
    "camera_ingest": (),
}


def is_stream(source: str) -> bool:
    return "://" in source
