"""A video file of annotated frames."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from PIL import Image, ImageOps

from o2exp_ros.survey.drawing import UNKNOWN_BGR, draw_label

_MILLISECOND = Fraction(1, 1000)
_LONGEST_MS = 10_000


class Film:
    """An H.264 MP4 in which each picture lasts until the next one's stamp, or for ten seconds."""

    def __init__(self, path: Path) -> None:
        self._container = av.open(f"file:{path}", "w", format="mp4")
        options = {"preset": "superfast", "crf": "24", "threads": "1", "bf": "0"}
        self._stream = self._container.add_stream("libx264", options=options, time_base=_MILLISECOND)
        self._last_ns: int | None = None
        self._last_ms = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._last_ns is not None:
            self._container.mux(self._stream.encode(None))
        self._container.close()

    def add(self, stamp_ns: int, bgr: np.ndarray, caption: str) -> None:
        """Every picture is fitted into the first one's size."""
        encoder = self._stream.codec_context
        if self._last_ns is None:
            self._last_ns = stamp_ns
            encoder.height, encoder.width = (max(2, side // 2 * 2) for side in bgr.shape[:2])
        size_wh = encoder.width, encoder.height
        bgr = np.array(ImageOps.pad(Image.fromarray(bgr), size_wh))
        draw_label(bgr, caption, (0, bgr.shape[0]), UNKNOWN_BGR)
        frame = av.VideoFrame.from_ndarray(bgr, format="bgr24")
        self._last_ms += min(max(stamp_ns // 10**6 - self._last_ns // 10**6, 1), _LONGEST_MS)
        self._last_ns = stamp_ns
        frame.pts, frame.time_base = self._last_ms, _MILLISECOND
        self._container.mux(self._stream.encode(frame))
