"""Views of unknown objects, and of what they are compared with, collected to be learned from."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from o2exp_ros.structures.classes import UNKNOWN
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.table import Table

PORTRAITS_PER_CLASS = 12


class Role(IntEnum):
    """What a sample is for. Missions store these numbers."""

    OBJECT = 0  # it waits for a class, or has been learned as one
    SEABED = 1
    REFERENCE = 2  # an animal of a base class, among which no new class may form


@dataclass(frozen=True)
class Samples(Table):
    ids: np.ndarray  # (N,) int64, given by the mission; 0 until stored
    keyframes: np.ndarray  # (N,) int64, likewise
    tracks: np.ndarray  # (N,) int64; NO_TRACK for seabed and for a taught box
    roles: np.ndarray  # (N,) of Role
    labels: np.ndarray  # (N,) int64: a class's id, or UNKNOWN
    scores: np.ndarray  # (N,) float32
    xyxy: np.ndarray  # (N, 4) float32, in the keyframe's pixels
    embeddings: np.ndarray  # (N, D) float32. They come from the frozen trunk, so they never go stale

    @staticmethod
    def of(found: Detections, roles: Role | np.ndarray, embeddings: np.ndarray) -> "Samples":
        unstored, roles = np.zeros(len(found), np.int64), np.full(len(found), roles)
        return Samples(
            unstored, unstored, found.tracks, roles, found.labels, found.scores, found.xyxy, embeddings
        )

    @property
    def is_waiting(self) -> np.ndarray:
        return (self.roles == Role.OBJECT) & (self.labels == UNKNOWN)

    @property
    def is_learned(self) -> np.ndarray:
        return (self.roles == Role.OBJECT) & (self.labels != UNKNOWN)

    @property
    def learned(self) -> "Samples":
        return self[self.is_learned]


@dataclass(frozen=True)
class Keyframe:
    """A frame at the detector's size, with boxes in it."""

    stamp_ns: int
    jpeg: bytes
    samples: Samples
    embedder: str = ""  # the id of the one that made the samples' embeddings
