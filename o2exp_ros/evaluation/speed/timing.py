"""Timing detectors in turn, so that a computer that slows down slows them all."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from tqdm import trange

from o2exp_ros.evaluation.speed.peers import Detect
from o2exp_ros.inference.detector import Detector
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.frame import size_of

T = TypeVar("T")

STAGES = ("Scaling", "Standardising and trunk", "BSDet", "OpenSLD", "Prototypes and NMS")
_TURNS_PER_ROUND = 8


@dataclass(frozen=True)
class Entrant:
    detect: Detect
    frames_per_turn: int  # 0: so slow that it gets one frame in a round


class Laps(NamedTuple):
    seconds: list[float]
    results: list[Any]


class Ours:
    """The frame path up to the boxes that a dive shows. It returns each stage's seconds."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        detector, marks = self.detector, [time.perf_counter()]

        def timed(result: T) -> T:
            if detector.backend.device == "cuda":
                torch.cuda.synchronize()
            marks.append(time.perf_counter())
            return result

        bgr = timed(detector.fitted(frame))
        maps, size_wh, floors = timed(detector.features(bgr)).maps, size_of(bgr), detector.floors(None)
        named = timed(detector.named(maps, size_wh, floors.named))
        unknown = timed(detector.unknown(maps, size_wh, floors.unknown))
        timed(detector.decode(Detections.joined([named, unknown]), size_wh).rescaled(size_wh, size_of(frame)))
        return np.diff(marks)


def interleaved(
    entrants: Mapping[str, Entrant], frames: Sequence[np.ndarray], rounds: int
) -> dict[str, Laps]:
    """Each entrant's timed frames. All go through the frames in the same order."""
    laps, feeds = {name: Laps([], []) for name in entrants}, {name: cycle(frames) for name in entrants}
    for turn in trange(rounds * _TURNS_PER_ROUND, desc="Timing", unit="turn", disable=None):
        for name, entrant in entrants.items():
            if entrant.frames_per_turn or not turn:
                entrant.detect(frames[0])  # untimed: the last entrant's threads still spin
            for frame in islice(feeds[name], entrant.frames_per_turn or int(turn % _TURNS_PER_ROUND == 0)):
                start = time.perf_counter()
                laps[name].results.append(entrant.detect(frame))
                laps[name].seconds.append(time.perf_counter() - start)
    return laps
