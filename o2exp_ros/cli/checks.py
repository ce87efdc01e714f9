"""What `o2exp check` tries."""

import logging
import math
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.process import share_cores
from o2exp_ros.config.settings import LookSettings, Settings
from o2exp_ros.discovery.vocabulary import read_headings
from o2exp_ros.geometry.camera import configured_calibration
from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.mask import read_mask
from o2exp_ros.inference.siglip.folder import UnavailableError
from o2exp_ros.learning.second_look import SecondLook
from o2exp_ros.mission.creation import check_writable, starting_model
from o2exp_ros.perception.pipeline import FramePipeline
from o2exp_ros.ros.names import MAVLINK_ADVICE, NO_MAVLINK, TOPIC_PREFIX, video_advice
from o2exp_ros.sim.seabed import Seabed
from o2exp_ros.sources.mavlink import Decoder, packets
from o2exp_ros.sources.stream import Link, public_url, stream_frames
from o2exp_ros.sources.udp import listen
from o2exp_ros.structures.classes import listed
from o2exp_ros.structures.frame import size_of
from o2exp_ros.structures.observation import FrameInfo, Source, SourceKind

_MIN_FPS = 5.0  # below this, tracks break and counts rise
_MAX_LOST = 0.01
_DIVE_HOURS = 2.0
_USUAL_BYTES_PER_S = 1.25e6  # a BlueROV2's 10 Mbit/s
_TIMED_FRAMES = 30
_BUSY = "stop o2exp live if it runs; otherwise correct the address"


@dataclass(frozen=True)
class Finding:
    seen: str
    remedy: str = ""  # none if all is well


class _Video:
    def __init__(self, source: str) -> None:
        self._source, self._link = source, Link(keep=self._weigh)
        self.bgr: np.ndarray | None = None
        self._arrivals: list[float] = []
        self._sizes: list[int] = []

    def _weigh(self, unit: bytes, *_: object) -> None:
        self._sizes.append(len(unit))

    def _take(self, bgr: np.ndarray, *_: object) -> None:
        self.bgr = bgr
        self._arrivals.append(time.monotonic())

    @property
    def fps(self) -> float:
        count = self._link.pictures or len(self._arrivals)
        return (count - 1) / (self._arrivals[-1] - self._arrivals[0]) if len(self._arrivals) > 1 else 0

    @property
    def bytes_per_s(self) -> float:
        """A camera that looks at a still deck may send less than it will under water."""
        return max(self.fps * float(np.mean(self._sizes or [0])), _USUAL_BYTES_PER_S)

    def listen(self, seconds: float) -> Finding:
        name = self._source
        if self._source.startswith(TOPIC_PREFIX):
            from o2exp_ros.ros.camera_topic import watch_topic

            watch_topic(self._source.removeprefix(TOPIC_PREFIX), self._take, seconds)
        else:
            name, stop = public_url(self._source), threading.Event()
            timer = threading.Timer(seconds, stop.set)
            timer.daemon = True
            timer.start()
            for frame in stream_frames(self._source, stop, 640, self._link):
                self._take(frame.bgr)
        if self.bgr is None and self._sizes:
            return Finding(
                f"{name}: video arrives but does not decode", "in BlueOS, set the stream's encoding to H264"
            )
        if self.bgr is None:
            return Finding(f"no video from {name} in {seconds:g} s", video_advice(self._source))
        width, height = self._link.size_wh if self._link.pictures else self.bgr.shape[1::-1]
        seen, counted = f"{width}x{height} at {self.fps:.0f} frames/s from {name}", self._link.depacketizer
        if counted.lost > _MAX_LOST * counted.received:
            lost = counted.lost / (counted.lost + counted.received)
            return Finding(
                f"{seen}, with {lost:.0%} of packets lost", "check the tether, or lower the bit rate"
            )
        return Finding(seen)


def _telemetry(url: str, seconds: float) -> Finding:
    if url == NO_MAVLINK:
        return Finding("turned off: sightings will have no depth or place, and the deck will be sampled")
    decoder, datagrams, end = Decoder(), 0, time.monotonic() + seconds
    with listen(url) as receiver:
        while time.monotonic() < end:
            with suppress(TimeoutError):
                for packet in packets(receiver.recv(65536)):
                    decoder.push(packet, time.time_ns())
                datagrams += 1
    if not decoder.hears(time.time_ns()):
        seen = "what arrives is not a submarine's MAVLink" if datagrams else f"nothing in {seconds:g} s"
        return Finding(f"{url}: {seen}", f"{MAVLINK_ADVICE}; or dive with --mavlink none")
    state = decoder.state(time.time_ns())
    if math.isnan(state.depth):
        return Finding(
            f"{url}: the vehicle reports no depth", "start QGroundControl or Cockpit, which asks for it"
        )
    parts = {
        "attitude": state.yaw,
        "altitude": state.altitude,
        "position": state.east,
        "camera tilt": state.tilt,
    }
    has = ", ".join("no " * math.isnan(value) + name for name, value in parts.items())
    return Finding(f"depth {state.depth:.1f} m, {has}")


def _disk(folder: Path, bytes_per_s: float, settings: Settings) -> Finding:
    check_writable(folder)
    free = shutil.disk_usage(
        next(p for p in (folder.absolute(), *folder.absolute().parents) if p.exists())
    ).free
    hours = (free - 1e9 * settings.keep.reserve) / (3600 * bytes_per_s)
    seen = (
        f"{free / 1e9:.1f} GB free for {folder}"
        + f": {max(hours, 0):.1f} hours of video" * settings.keep.video
    )
    if hours < _DIVE_HOURS * settings.keep.video:
        return Finding(seen, "free some space, or put --mission on another disk")
    return Finding(seen)


def _frame_rate(detector: Detector, video: _Video) -> Finding:
    bgr = detector.fitted(Seabed().view(0).bgr if video.bgr is None else video.bgr)
    pipeline, source = FramePipeline(detector, first_track=1), Source(SourceKind.STREAM, "", "", "")
    info = FrameInfo(
        source, number=0, stamp_ns=0, clock_ns=0, period_ns=0, fingerprint=b"", size_wh=size_of(bgr)
    )
    times: list[float] = []
    while len(times) < 3 or (len(times) < _TIMED_FRAMES and sum(times[1:]) < _TIMED_FRAMES / _MIN_FPS):
        start = time.perf_counter()
        pipeline.track(pipeline.prepare(info, bgr))
        times.append(time.perf_counter() - start)
    fps = 1 / float(np.median(times))
    seen = f"the detector manages {fps:.0f} frames/s" + f", and the camera sends {video.fps:.0f}" * bool(
        video.fps
    )
    if fps < _MIN_FPS:
        return Finding(seen, "plug the computer in, close other programs, and use a calibrated model")
    if video.bgr is not None and video.fps < _MIN_FPS - 0.5:
        return Finding(seen, "raise the camera's frame rate")
    return Finding(seen)


def _second_look(settings: LookSettings) -> Finding:
    """A dive can do without it, so its absence is no failure."""
    if not settings.most_tracks:
        return Finding("turned off")
    try:
        return Finding(f"SigLIP 2 is here, with {len(SecondLook(settings).names)} names")
    except UnavailableError as error:
        return Finding(f"NONE, so more new classes will be stones: {error}")


def _tried(remedy: str, attempt: Callable[[], Finding]) -> Finding:
    try:
        return attempt()
    except InputError as error:
        return Finding(str(error), remedy)


def findings(
    source: str, mavlink: str, folder: Path, model: Path | None, settings: Settings, seconds: float
) -> Iterator[tuple[str, Finding]]:
    read_mask(settings.sample.mask)
    read_headings(settings.look.vocabulary)
    configured_calibration(settings.camera)
    share_cores()  # as the detector will
    logging.getLogger("o2exp_ros.inference").setLevel(logging.WARNING)  # the finding names the engine
    video, detector = _Video(source), None
    with ThreadPoolExecutor(1) as pool:
        telemetry = pool.submit(_tried, _BUSY, lambda: _telemetry(mavlink, seconds))
        yield "video", _tried(_BUSY, lambda: video.listen(seconds))
        yield "telemetry", telemetry.result()
    try:
        detector = Detector(starting_model(folder, model), settings)
        yield (
            "model",
            Finding(
                ", ".join(info.name for info in listed(detector.classes))
                + f"; on {detector.backend.description}"
            ),
        )
    except InputError as error:
        yield (
            "model",
            Finding(str(error), "copy the model again, or start a new mission with the shipped one"),
        )
    yield "second look", _second_look(settings.look)
    yield "disk", _tried("choose another --mission", lambda: _disk(folder, video.bytes_per_s, settings))
    yield (
        "frame rate",
        _frame_rate(detector, video) if detector else Finding("not timed", "mend the model first"),
    )
