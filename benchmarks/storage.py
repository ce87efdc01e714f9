"""What a dense dive takes on the disk, beside its video.

python benchmarks/storage.py RECORDING ... --mission DIR [--minutes 10] [--fps 30]

A 1080p camera flies over the recordings' pictures, laid end to end, and passes one in five seconds.
"""

import argparse
from collections.abc import Iterator
from itertools import cycle, islice, pairwise
from pathlib import Path

import cv2
import numpy as np

from o2exp_ros.cli.offline import explore
from o2exp_ros.config.process import prepare_process
from o2exp_ros.config.reading import read_settings
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.sources.identity import described
from o2exp_ros.sources.recording import open_recording
from o2exp_ros.structures.frame import Frame
from o2exp_ros.structures.observation import Source, SourceKind

SIZE_WH, SECONDS_PER_PICTURE = (1920, 1080), 5


def flight(recordings: list[Path], seconds: float, fps: int) -> Iterator[Frame]:
    pictures = (
        cv2.resize(frame.bgr, SIZE_WH) for path in cycle(recordings) for frame in open_recording(path)
    )
    grain = np.random.default_rng(0).integers(0, 6, (2 * SIZE_WH[1], SIZE_WH[0], 3), np.uint8)
    steps, grounds = fps * SECONDS_PER_PICTURE, map(np.vstack, pairwise(pictures))
    views = (
        ground[SIZE_WH[1] * step // steps :][: SIZE_WH[1]] for ground in grounds for step in range(steps)
    )
    for number, bgr in enumerate(islice(views, round(seconds * fps))):
        yield Frame(cv2.add(bgr, grain[number * 97 % SIZE_WH[1] :][: SIZE_WH[1]]), number * 10**9 // fps, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="+")
    parser.add_argument("--mission", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--fps", type=int, default=30)
    parser.add_argument("--config", type=Path)
    args, source = parser.parse_args(), Source(SourceKind.FILE, "flight", "flight", "")
    with MissionWriter(args.mission) as mission:
        for outcome in explore(
            described(flight(args.recordings, 60 * args.minutes, args.fps), source),
            mission,
            read_settings(args.config),
        ):
            print(outcome.message, flush=True)
        frames, tracks = (mission.value(f"SELECT count(*) FROM {table}") for table in ("frames", "tracks"))
        shown = mission.value("SELECT sum(frames) FROM detections WHERE track NOT NULL") / frames
        print(f"{tracks} tracks; {shown:.0f} boxes shown in a frame")
        query = "SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) GROUP BY 1"
        sizes = {f"table {name}": size for name, size in mission.rows(query) if size > 10**5}
    for part in ("models", "frames"):
        sizes[f"{part}/"] = sum(path.stat().st_size for path in (args.mission / part).iterdir())
    for name, size in (*sizes.items(), ("in all", sum(sizes.values()))):
        print(f"{name}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    prepare_process()
    main()
