"""One graph in a namespace: two would store each other's samples and load each other's models."""

import hashlib
import os
import socket

from o2exp_ros.config.errors import InputError


def taken(namespace: str) -> InputError:
    return InputError(f"o2exp is already running in {namespace}; stop it, or choose another namespace")


def claim(namespace: str) -> socket.socket:
    """The namespace is this process's, on this computer, while the socket is open. Nothing can connect."""
    graph = f"{os.environ.get('ROS_DOMAIN_ID') or 0} {namespace}"
    held = socket.socket(socket.AF_UNIX)
    try:
        held.bind(f"\0o2exp {hashlib.sha256(graph.encode()).hexdigest()}")
    except OSError as error:
        held.close()
        raise taken(namespace) from error
    return held
