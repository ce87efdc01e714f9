"""Which frames a mission records: not those of the deck, and none twice."""

from enum import IntEnum

from o2exp_ros.config.settings import SampleSettings
from o2exp_ros.geometry.vehicle import DepthGate
from o2exp_ros.mission.reader import Mission
from o2exp_ros.mission.recordings import has_later_frames, recording_of, stored_frame
from o2exp_ros.structures.observation import FrameInfo, SourceKind

_REPLAY_FRAMES = 30  # that follow a stored frame of a topic, and may have been dropped the first time
_MAX_HOLE_NS = 5 * 10**9  # frames of a file that were dropped for no longer than this are no gap in it


class Skip(IntEnum):
    """Why a frame is not recorded."""

    NONE = 0
    SHALLOW = 1
    PLAYED_BEFORE = 2


class FrameGate:
    def __init__(self, mission: Mission) -> None:
        self._mission, self._depth, self._replaying = mission, DepthGate(), 0

    def __call__(self, info: FrameInfo, settings: SampleSettings) -> Skip:
        """Call it with the frames in their order."""
        is_shallow = self._depth.is_shut(info.stamp_ns, info.vehicle.depth, settings.least_depth)
        if (frame := stored_frame(self._mission, info)) is not None:
            is_replay = info.source.kind == SourceKind.TOPIC and has_later_frames(self._mission, frame)
            self._replaying = _REPLAY_FRAMES * is_replay
            return Skip.PLAYED_BEFORE
        self._replaying -= 1
        if self._replaying >= 0 or (info.source.kind == SourceKind.FILE and _is_covered(self._mission, info)):
            return Skip.PLAYED_BEFORE
        return Skip.SHALLOW if is_shallow else Skip.NONE


def _is_covered(mission: Mission, info: FrameInfo) -> bool:
    """Whether a file's frame was counted by an earlier format, or dropped between two that are stored."""
    if mission.value("SELECT 1 FROM counted_frames WHERE fingerprint = ?", info.lineage):
        return True
    if info.image:  # a folder's numbers change with its files
        return False
    query = """SELECT (SELECT min(number) FROM frames WHERE recording = ?1 AND number >= ?2)
                    - (SELECT coalesce(max(number), 0) FROM frames WHERE recording = ?1 AND number <= ?2)"""
    hole = mission.value(query, recording_of(mission, info.source), info.number)
    return hole is not None and hole * info.period_ns <= _MAX_HOLE_NS
