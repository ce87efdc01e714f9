"""Crops at the source's resolution. Only `camera_ingest` has those pictures: they are too large to send."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import numpy as np
from rclpy.node import Node

import o2exp_ros.srv as srv
from o2exp_ros.perception.best_view import cut_crops
from o2exp_ros.ros.clients import Service, ServiceError
from o2exp_ros.ros.conversions import jpeg_message
from o2exp_ros.structures.frame import Original
from o2exp_ros.structures.observation import FrameInfo, Observation

_HELD_FRAMES, _HELD_PIXELS, _MIN_FRAMES = 90, 80_000_000, 3  # 1.3 s of 1080p30
_ANSWER_S = 2.0


class CropServer:
    """Holds the latest pictures, and cuts from them on request."""

    def __init__(self, node: Node) -> None:
        self._held: deque[tuple[FrameInfo, Original]] = deque(maxlen=_HELD_FRAMES)
        node.create_service(srv.GetCrops, "get_crops", self._answer)

    def hold(self, info: FrameInfo, original: Original) -> None:
        self._held.append((info, original))
        while len(self._held) > max(_MIN_FRAMES, _HELD_PIXELS // math.prod(info.size_wh)):
            self._held.popleft()

    def _answer(self, request: Any, response: Any) -> Any:
        held = {info.fingerprint.hex(): (info, original) for info, original in self._held.copy()}
        asked = zip(request.fingerprints, np.reshape(request.windows, (-1, 4)), strict=True)
        for frame, own in groupby(asked, lambda pair: pair[0]):
            windows = np.array([window for _, window in own])
            jpegs: Sequence[bytes] = [b""] * len(windows)
            if frame in held:
                info, original = held[frame]
                jpegs = cut_crops(original.bgr(), info.size_wh, windows, request.quality)
            response.crops.extend(map(jpeg_message, jpegs))
        return response


class CropClient:
    def __init__(self, node: Node) -> None:
        self._get_crops = Service(node, srv.GetCrops, "get_crops", discovery_s=0, answer_s=_ANSWER_S)

    def __call__(
        self, seen: Sequence[tuple[Observation, np.ndarray]], quality: int
    ) -> Iterator[tuple[bytes, ...]]:
        """The crops of each observation. Its own small picture stands in for one that is no longer held."""
        request = srv.GetCrops.Request(
            fingerprints=[o.frame.fingerprint.hex() for o, _ in seen for _ in range(len(o.views))],
            windows=[value for o, _ in seen for value in o.views.windows.ravel().tolist()],
            quality=quality,
        )
        answer: Iterator[bytes] = iter(())
        if request.fingerprints:
            with suppress(ServiceError):
                answer = (crop.data.tobytes() for crop in self._get_crops(request).crops)
        for observation, bgr in seen:
            crops = tuple(next(answer, b"") for _ in range(len(observation.views)))
            yield (
                crops
                if all(crops)
                else cut_crops(bgr, observation.frame.size_wh, observation.views.windows, quality)
            )
