"""The simulated vehicle's camera: pictures go out over RTP at a steady rate."""

import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain

import cv2
import numpy as np

from o2exp_ros.sim.rtp import RtpSender
from o2exp_ros.structures.frame import Frame, fitted_size_wh

FPS = 10
_LONG_SIDE = 640


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(count)]
        for probe in probes:
            probe.bind(("127.0.0.1", 0))
        return [probe.getsockname()[1] for probe in probes]


def at_camera_rate(frames: Iterable[Frame]) -> Iterator[np.ndarray]:
    """Footage with frames dropped or repeated so that it plays at its own speed."""
    due_ns, held = None, None
    for frame in frames:
        due_ns = frame.stamp_ns if due_ns is None else due_ns
        while held is not None and due_ns < frame.stamp_ns:
            due_ns += 10**9 // FPS
            yield held
        held = frame.bgr
    if held is not None:
        yield held


def stream(pictures: Iterator[np.ndarray], port: int) -> Iterator[None]:
    """Sends one picture in each step, all at the first one's shape."""
    first = next(pictures)
    width, height = (max(2, side // 2 * 2) for side in fitted_size_wh(first.shape[1::-1], _LONG_SIDE))
    with RtpSender(port, (width, height), FPS) as sender:
        due = time.monotonic()
        for bgr in chain([first], pictures):
            sender.send(cv2.resize(bgr, (width, height), interpolation=cv2.INTER_AREA))
            yield
            due = max(due + 1 / FPS, time.monotonic())
            time.sleep(max(0, due - time.monotonic()))
