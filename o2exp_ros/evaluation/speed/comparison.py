"""The whole comparison, and its report."""

import os
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np
import openvino as ov
import torch

from o2exp_ros.config.process import thread_count
from o2exp_ros.evaluation.speed.peers import papers_detectors, yolos
from o2exp_ros.evaluation.speed.timing import STAGES, Entrant, Laps, Ours, interleaved
from o2exp_ros.inference.detector import Detector

OURS, PAPER = "o2exp, both detectors", "Two Faster R-CNN R50-FPN"
YOLOS = ("YOLO11n, PyTorch", "YOLO11n, OpenVINO fp32", "YOLO11n, OpenVINO int8")


def compare(detector: Detector, frames: Sequence[np.ndarray], rounds: int, *, peers: bool) -> dict[str, Laps]:
    """The frames are all of one shape. YOLO takes part if it is installed."""
    ours, classes, device = Ours(detector), len(detector.classes), torch.device(detector.backend.device)
    entrants = {OURS: Entrant(ours, 10)}
    if peers and find_spec("ultralytics"):
        detectors = yolos(frames, classes, detector.model.settings.input_size, device)
        entrants |= dict(zip(YOLOS, map(Entrant, detectors, (2, 10, 10)), strict=True))
    if peers:
        entrants[PAPER] = Entrant(papers_detectors(frames[0], classes, device), 0)
    return interleaved(entrants, frames, rounds)


def hardware(detector: Detector) -> Iterator[str]:
    name = ov.Core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    cores, vectors = len(os.sched_getaffinity(0)), torch.backends.cpu.get_cpu_capability()
    yield f"CPU: {name} ({vectors}); {cores} cores, {thread_count()} threads in use"
    yield f"Engine: {detector.backend.description}; torch {version('torch')}, OpenVINO {version('openvino')}"
    if detector.backend.device == "cuda":
        yield "The OpenVINO peers run on the CPU, and the PyTorch peers on the GPU."


def report(laps: Mapping[str, Laps]) -> Iterator[str]:
    ours = np.median(laps[OURS].seconds)
    yield f"{'Decoded frame to final boxes':30}  Frames  Median ms    p99 ms  Frames/s  Times ours"
    for name, (seconds, _) in laps.items():
        median, p99 = np.percentile(seconds, [50, 99])
        times = f"{1e3 * median:11.1f}{1e3 * p99:10.1f}"
        yield f"{name:30}{len(seconds):8}{times}{1 / median:10.1f}{median / ours:12.2f}"
    yield f"\n{'Our stages':38}  Median ms    p99 ms"
    by_stage = 1e3 * np.percentile(laps[OURS].results, [50, 99], axis=0).T
    for stage, (median, p99) in zip(STAGES, by_stage, strict=True):
        yield f"{stage:38}{median:11.2f}{p99:10.2f}"
