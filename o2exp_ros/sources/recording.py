"""A video, an image, a folder of images or a rosbag2, as one series of frames."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources.clock import on_steady_clock
from o2exp_ros.sources.files import name_date
from o2exp_ros.sources.images import IMAGE_SUFFIXES, list_files, read_image
from o2exp_ros.sources.skipping import readable_frames
from o2exp_ros.structures.frame import Frame

_BAG_SUFFIXES = frozenset({".mcap", ".db3"})


class Recording:
    """Frames with rising stamps, decoded one at a time. Each iteration starts from the beginning."""

    def __init__(
        self,
        path: Path,
        read: Callable[[], Iterator[Frame]],
        frame_count: int | None,
        files: Sequence[Path],
        topic: str = "",
    ) -> None:
        self.frame_count = frame_count  # what the source declares; damaged frames make the real number less
        self.files, self.topic = files, topic  # where the pictures are
        self._read = read
        frames = read()
        first = next(frames, None)
        if first is None:
            raise InputError(f"{path}: holds no readable frames")
        self.first_stamp_ns = first.stamp_ns
        self._opened: Iterator[Frame] | None = chain([first], frames)

    def __iter__(self) -> Iterator[Frame]:
        frames, self._opened = self._opened or self._read(), None
        return frames


def open_recording(path: Path, *, fps: float = 1.0, topic: str | None = None) -> Recording:
    """Opens a source and decodes its first frame, so that bad input is an InputError here.

    `fps` gives images their stamps. `topic` chooses among a bag's image topics.
    """
    if not (math.isfinite(fps) and 1e-6 <= fps <= 1e6):
        raise InputError(f"--fps must be a number from 0.000001 to 1000000, not {fps:g}")
    path = path.parent if path.name == "metadata.yaml" and path.is_file() else path
    _check_readable(path)
    bag_files = list_files(path, _BAG_SUFFIXES) if path.is_dir() else []
    if path.is_dir() and not bag_files:  # a mission's bags: one for each start of the recorder
        runs = sorted(run for run in path.glob("*Z") if run.is_dir() and name_date(run.name))
        bag_files = [file for run in runs for file in list_files(run, _BAG_SUFFIXES)]
    if bag_files or path.suffix.lower() in _BAG_SUFFIXES or (path / "metadata.yaml").is_file():
        from o2exp_ros.sources.bag import Bag

        bag = Bag(path, bag_files, topic)
        return Recording(
            path,
            lambda: on_steady_clock(bag.frames()),
            bag.frame_count,
            bag_files or _files_of(path),
            bag.topic,
        )
    if topic:
        raise InputError(f"{path}: not a rosbag2, so --topic does not apply")
    if path.is_dir() and (kept := [part for part in list_files(path, {".ts"}) if name_date(part.stem)]):
        from o2exp_ros.sources.video import kept_frames

        return Recording(path, lambda: on_steady_clock(kept_frames(kept)), None, kept)
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        files = list_files(path, IMAGE_SUFFIXES) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path}: the folder holds no images and no rosbag2")
        return Recording(path, partial(_image_frames, files, fps), len(files), files)

    from o2exp_ros.sources.video import count_frames, video_frames

    return Recording(path, lambda: on_steady_clock(video_frames(path)), count_frames(path), [path])


def _files_of(path: Path) -> list[Path]:
    return sorted(path.iterdir()) if path.is_dir() else [path]


def _check_readable(path: Path) -> None:
    try:
        size = path.stat().st_size
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file or folder") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not (path.is_dir() or path.is_file()):
        raise InputError(f"{path}: not a regular file or a folder")
    if path.is_file() and size == 0:
        raise InputError(f"{path}: the file is empty")


def _image_frames(files: list[Path], fps: float) -> Iterator[Frame]:
    def decode(index: int) -> Frame:
        return Frame(read_image(files[index]), round(index * 1e9 / fps), files[index].name)

    return readable_frames(range(len(files)), decode)


def spread_frames(
    frames: Iterable[Frame], count: int, keep: Callable[[np.ndarray], np.ndarray]
) -> list[np.ndarray]:
    """What `keep` makes of `count` pictures from all over a recording, whose length may be unknown."""
    kept: list[np.ndarray] = []
    step = 1
    for number, frame in enumerate(frames):
        if number % step == 0:
            kept.append(keep(frame.bgr))
        if len(kept) == 2 * count:
            kept, step = kept[::2], 2 * step
    return [kept[n] for n in np.linspace(0, len(kept) - 1, min(count, len(kept)), dtype=int)]
