"""The whole ROS graph on 1080p30 RTP: its rate, latency, updates, hot swaps and memory.

python benchmarks/graph.py RECORDING ... [--minutes 30] [--cache FILE]
"""

import argparse
import sqlite3
import struct
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil
import rclpy
from rclpy.executors import SingleThreadedExecutor
from replay import FPS, encoded, replay, report_flight
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from o2exp_ros import msg
from o2exp_ros.config.reading import read_settings
from o2exp_ros.mission.database import DATABASE
from o2exp_ros.mission.reader import WAITING
from o2exp_ros.ros.graph_node import NEWEST, QUEUED
from o2exp_ros.ros.launch_config import LaunchConfig
from o2exp_ros.ros.supervisor import Supervisor
from o2exp_ros.sim.vehicle import free_ports
from o2exp_ros.sources.recording import open_recording

_FRAMES_PER_PICTURE = 6
_SETTLING_S = 5.0  # the decoder waits for a key frame
_SWAP_S = 3.0  # from the announcement of a model; its fetching, compiling and swap lie within
_MEMORY_EVERY_S = 1.0
_PHYSICAL_EVERY = 10  # of those readings: this one is slow


@dataclass
class Log:
    """Times are the wall clock's seconds."""

    sent: list[float] = field(default_factory=list)
    answered: list[tuple[float, float]] = field(default_factory=list)  # a frame's arrival, its detections'
    statuses: list[tuple[float, str, str, int]] = field(default_factory=list)  # state, words, samples waiting
    announced: dict[int, float] = field(default_factory=dict)  # each model version
    memory: list[tuple[float, dict[str, int]]] = field(default_factory=list)  # resident bytes by node
    physical: list[int] = field(default_factory=list)  # PSS of all nodes, which counts shared libraries once
    cpu: dict[str, float] = field(default_factory=dict)


def panned(recordings: list[Path]) -> Iterator[np.ndarray]:
    """A camera that glides over each picture, so that stills move too."""
    for frame in (frame for path in recordings for frame in open_recording(path)):
        for step in range(_FRAMES_PER_PICTURE):
            left = _FRAMES_PER_PICTURE - step
            yield frame.bgr[step:-left, 2 * step : -2 * left]


def listen(log: Log, dive: LaunchConfig, watched: bool) -> rclpy.node.Node:
    def on_detections(cdr: bytes) -> None:  # only the stamp is read, to spare the cores
        seconds, nanoseconds = struct.unpack_from("<iI", cdr, 4)
        log.answered.append((seconds + nanoseconds / 1e9, time.time()))

    def on_classes(classes: msg.ClassList) -> None:
        log.announced.setdefault(classes.model_version, time.time())

    def on_status(status: msg.UpdateStatus) -> None:
        waiting = 0
        if status.state == status.RUNNING:
            with closing(sqlite3.connect(dive.mission / DATABASE)) as db:
                (waiting,) = db.execute(f"SELECT count(*) FROM samples WHERE {WAITING}").fetchone()
        log.statuses.append((time.time(), status.state, status.message, waiting))

    node = rclpy.create_node("benchmark", namespace=dive.absolute_namespace)
    node.create_subscription(Detection2DArray, "detections", on_detections, QUEUED, raw=True)
    node.create_subscription(msg.UpdateStatus, "update_status", on_status, QUEUED)
    node.create_subscription(msg.ClassList, "classes", on_classes, QUEUED)
    if watched:
        node.create_subscription(Image, "image_annotated", lambda _: None, NEWEST, raw=True)
    return node


def fly(units: list[bytes], ports: list[int], dive: LaunchConfig, seconds: float, watched: bool) -> Log:
    log = Log()
    node, executor = listen(log, dive, watched), SingleThreadedExecutor()
    executor.add_node(node)
    with Supervisor(dive) as graph:
        while not node.count_publishers("detections"):
            time.sleep(0.1)
        threading.Thread(target=log.sent.extend, args=[replay(units, ports[0])], daemon=True).start()
        threading.Thread(target=report_flight, args=[ports[1]], daemon=True).start()
        nodes, start = {name: psutil.Process(p.pid) for name, p in graph.processes.items()}, time.time()
        for process in nodes.values():
            process.cpu_percent()
        while (now := time.time()) < start + seconds:
            while time.time() < now + _MEMORY_EVERY_S:
                executor.spin_once(0.1)
            assert all(process.poll() is None for process in graph.processes.values()), "a node has died"
            log.memory.append((time.time(), {name: p.memory_info().rss for name, p in nodes.items()}))
            if len(log.memory) % _PHYSICAL_EVERY == 0:
                log.physical.append(sum(p.memory_full_info().pss for p in nodes.values()))
        log.cpu = {name: process.cpu_percent() for name, process in nodes.items()}
    return log


def report(log: Log) -> Iterator[str]:
    arrived, answered = np.array(log.answered).T
    sent, latency = np.array(log.sent), 1e3 * (answered - arrived)
    first, last = sent[0] + _SETTLING_S, log.memory[-1][0] - 1  # the last frames are on their way
    updates = [
        (a, b)
        for a, b in pairwise([*log.statuses, (last, "", "unfinished", 0)])
        if a[1] == msg.UpdateStatus.RUNNING
    ]

    def within(times: np.ndarray, spans: list[tuple[float, float]]) -> np.ndarray:
        return sum(((times >= a) & (times < b) for a, b in spans), np.zeros(len(times))) > 0

    def figures(spans: list[tuple[float, float]]) -> str:
        chosen, count = within(arrived, spans), within(sent, spans).sum()
        median, p99 = np.percentile(latency[chosen], [50, 99])
        rate = f"{chosen.sum()} of {count} frames ({FPS * chosen.sum() / count:.2f}/s)"
        return f"{rate}; arrival to detections: median {median:.0f} ms, p99 {p99:.0f} ms"

    # A stamp must be its last packet's sending, or the latency would leave out a wait in the socket.
    stray = np.percentile(arrived - sent[np.searchsorted(sent, arrived) - 1], 99)
    yield f"Stamps follow the sending by {1e3 * stray:.2f} ms (p99)"
    yield f"Throughout: {figures([(first, last)])}"
    edges = [first, *(status[0] for update in updates for status in update), last]
    yield f"Between updates: {figures(list(zip(edges[::2], edges[1::2], strict=True)))}"
    for (began, *_, waiting), (ended, state, words, _) in updates:
        yield f"Update of {ended - began:.0f} s with {waiting} samples waiting: {words}"
        if state == msg.UpdateStatus.LEARNED:
            stored = max(when for when in log.announced.values() if when < ended + 1)
            swap = [(stored - 0.1, stored - 0.1 + _SWAP_S)]
            gaps = 1e3 * np.diff(answered[within(answered, swap)])
            yield f"  during it: {figures([(began, ended)])}"
            yield f"  at the swap: {figures(swap)}; longest gap {gaps.max():.0f} ms"
    gaps = 1e3 * np.diff(answered[answered > first])
    longest = [part.max() for part in np.array_split(gaps, len(gaps) // (_SWAP_S * FPS))]
    usual, rare = np.percentile(longest, [50, 95])
    yield f"The longest gap in any {_SWAP_S:.0f} s: median {usual:.0f} ms, p95 {rare:.0f} ms"
    yield "Per cent of a core: " + ", ".join(f"{name} {share:.0f}" for name, share in log.cpu.items())
    totals = np.array([sum(sizes.values()) for _, sizes in log.memory]) / 1e6
    for number, part in enumerate(np.split(totals, range(300, len(totals), 300))):
        low, usual, high = np.percentile(part, [0, 50, 100])
        yield f"From minute {5 * number}, resident MB: {low:.0f} to {high:.0f}, median {usual:.0f}"
    parts = np.split(np.array(log.physical) / 1e6, range(30, len(log.physical), 30))
    yield "PSS in each five minutes, MB: " + ", ".join(
        f"{part.min():.0f} to {part.max():.0f}" for part in parts
    )
    for number, part in enumerate(
        np.split(latency, np.searchsorted(arrived, np.arange(first + 300, last - 60, 300)))
    ):
        yield f"From minute {5 * number}, arrival to detections: median {np.median(part):.0f} ms"
    peaks = {name: max(sizes[name] for _, sizes in log.memory) for name in log.cpu}
    yield "Highest RSS, MB: " + ", ".join(f"{name} {size / 1e6:.0f}" for name, size in peaks.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="+")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--cache", type=Path, help="keep the encoded stream in this .npz file")
    parser.add_argument("--watched", action="store_true", help="subscribe to image_annotated, as RViz does")
    parser.add_argument("--config", type=Path)
    parser.add_argument("--mission", type=Path, help="keep the mission, or go on with one")
    args = parser.parse_args()
    if args.cache and args.cache.exists():
        units = [unit.tobytes() for unit in np.load(args.cache).values()]
    else:
        units = encoded(panned(args.recordings))
        if args.cache:
            np.savez(args.cache, *(np.frombuffer(unit, np.uint8) for unit in units))
    print(f"{len(units)} frames at {8 * FPS * np.mean([len(unit) for unit in units]) / 1e6:.1f} Mbit/s")
    rclpy.init()
    with tempfile.TemporaryDirectory() as work:
        ports, mission = free_ports(2), args.mission or Path(work)
        source, mavlink = (f"udp://127.0.0.1:{port}" for port in ports)
        dive = LaunchConfig(
            source=source, mavlink=mavlink, mission=mission, settings=read_settings(args.config)
        )
        print(*report(fly(units, ports, dive, 60 * args.minutes, args.watched)), sep="\n", flush=True)
    rclpy.shutdown()


if __name__ == "__main__":
    main()
