"""The demo's video file."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np

from o2exp_ros.drawing import UNKNOWN_BGR, draw_label

_MILLISECOND = Fraction(1, 1000)


class Film:
    """An H.264 MP4 in which each picture lasts until the next one's stamp."""

    def __init__(self, path: Path) -> None:
        self._container = av.open(f"file:{path}", "w", format="mp4")
        options = {"preset": "superfast", "crf": "24", "threads": "1", "bf": "0"}
        self._stream = self._container.add_stream("libx264", options=options, time_base=_MILLISECOND)
        self._first_ns: int | None = None
        self._last_ms = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._first_ns is not None:
            self._container.mux(self._stream.encode(None))
        self._container.close()

    def add(self, stamp_ns: int, bgr: np.ndarray, caption: str) -> None:
        bgr = bgr[: bgr.shape[0] // 2 * 2, : bgr.shape[1] // 2 * 2].copy()
        if self._first_ns is None:
            self._first_ns = stamp_ns
            self._stream.height, self._stream.width = bgr.shape[:2]
        draw_label(bgr, caption, (0, bgr.shape[0]), UNKNOWN_BGR)
        frame = av.VideoFrame.from_ndarray(bgr, format="bgr24")
        self._last_ms = max(self._last_ms + 1, (stamp_ns - self._first_ns) // 10**6)
        frame.pts, frame.time_base = self._last_ms, _MILLISECOND
        self._container.mux(self._stream.encode(frame))
