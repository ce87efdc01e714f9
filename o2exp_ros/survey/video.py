"""A recording with the mission's newest model, and its reviewed names, drawn on it."""

import json
from collections.abc import Iterable
from pathlib import Path

from o2exp_ros.config.errors import InputError
from o2exp_ros.inference.detector import Detector
from o2exp_ros.mission.archive import BAGS, VIDEO
from o2exp_ros.mission.reader import Mission
from o2exp_ros.perception.sequence import SequenceDetector
from o2exp_ros.sources.playback import PlaybackOptions, open_playback
from o2exp_ros.sources.recording import Recording
from o2exp_ros.structures.frame import Frame, fit, size_of
from o2exp_ros.structures.times import shown_time
from o2exp_ros.survey.drawing import annotated
from o2exp_ros.survey.film import Film

_LONG_SIDE = 1280


def own_recording(mission: Mission) -> Recording:
    """What the mission has kept, or else what it last explored."""
    for kept in (mission.folder / VIDEO, mission.folder / BAGS):
        if any(kept.glob("*")):
            return open_playback(kept, PlaybackOptions())
    if not (played := [recording for recording in mission.recordings() if recording.options]):
        raise InputError(f"{mission.folder}: has kept no video; name a recording with --source")
    path, options = json.loads(max(played, key=lambda recording: recording.last_read).options or "")
    return open_playback(Path(path), PlaybackOptions(**options | {"tlog": "", "start_time": ""}))


def write_video(frames: Iterable[Frame], detector: Detector, path: Path) -> str:
    count, sequence = 0, SequenceDetector(detector)
    with Film(path) as film:
        for frame in frames:
            shown = fit(frame.bgr, min(_LONG_SIDE, max(frame.bgr.shape)))
            found = sequence(frame).rescaled(size_of(frame.bgr), size_of(shown))
            film.add(frame.stamp_ns, annotated(shown, found, detector.classes), shown_time(frame.stamp_ns))
            count += 1
    return f"{count} frames"
