"""What ten times the classes, or ten times the dive, costs: frame time, and an update's time and memory.

python benchmarks/scaling.py RECORDING ...

The recordings fill a mission's buffer. The added classes and samples are made up, from its own.
"""

import argparse
import multiprocessing
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from o2exp_ros.config.process import prepare_process
from o2exp_ros.config.reading import overridden
from o2exp_ros.config.settings import Settings
from o2exp_ros.geometry.feature_space import unit
from o2exp_ros.inference.detector import Detector
from o2exp_ros.mission.database import DATABASE
from o2exp_ros.mission.reader import Mission
from o2exp_ros.mission.recorder import MissionRecorder
from o2exp_ros.mission.updates import Result
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.perception.pipeline import FramePipeline
from o2exp_ros.sources.identity import described
from o2exp_ros.sources.recording import open_recording, spread_frames
from o2exp_ros.structures.classes import with_discovered
from o2exp_ros.structures.observation import Observation, Source, SourceKind

# Made-up classes are like the base classes, so they would fail the check for forgetting.
SETTINGS = overridden(Settings(), {"learn.most_forgetting": 1, "learn.least_recall": 0})
# Added classes, learned samples and tracks.
CASES = {
    "As recorded": (0, 0, 0),
    "Ten times the classes": (27, 2700, 0),
    "Ten times the dive": (2, 50_000, 500_000),
}


def record(recordings: list[Path], folder: Path) -> list[Observation]:
    with MissionWriter(folder) as mission:
        pipeline, observations = FramePipeline(Detector(mission.newest_model()), first_track=1), []
        for path in recordings:
            frames = described(open_recording(path), Source(SourceKind.FILE, path.name, str(path), ""))
            observations += [pipeline(*frame) for frame in frames]
        MissionRecorder(mission, SETTINGS).record(observations)
    return observations


def with_more_classes(base: ModelFile, count: int, rng: np.random.Generator) -> ModelFile:
    """Each is near enough to a base class to claim its animals, so that every prototype is consulted."""
    arrays = {name: array for name, array in base.arrays.items() if name.startswith("bsdet.")}
    models = np.arange(len(base.classes) + count) % len(base.classes)
    vectors = unit(arrays["bsdet.vectors"][models].astype(np.float32))
    vectors[len(base.classes) :] += unit(rng.normal(size=(count, vectors.shape[1])))
    arrays |= {"bsdet.vectors": vectors, "bsdet.negatives": arrays["bsdet.negatives"][models]}
    for label, model in list(enumerate(models))[len(base.classes) :]:
        for name, array in base.arrays.items():
            if f"s/{model}/" in name:
                kept = array[: SETTINGS.learn.exemplars_per_class] if array.ndim > 1 else array
                kept = np.where(kept == model, label, kept) if name.endswith("labels") else kept
                arrays[name.replace(f"s/{model}/", f"s/{label}/")] = kept
    return ModelFile(arrays, base.settings, with_discovered(base.classes, count), base.checksum)


def enlarge(folder: Path, classes: int, samples: int, tracks: int) -> None:
    rng = np.random.default_rng(0)
    with MissionWriter(folder, None, SETTINGS.sample) as mission:
        base, real = mission.model(0), mission.snapshot().samples
        mission.commit(Result(0, with_more_classes(base, classes, rng), real[:0], real[:0]))
    # Features shuffled among the samples keep their statistics, and resemble no animal.
    shuffled = rng.permuted(real.embeddings[real.is_waiting], axis=0).astype("<f2")
    labels = cycle(range(len(base.classes), len(base.classes) + classes))
    with closing(sqlite3.connect(folder / DATABASE)) as db, db:
        rows = ((n, next(labels), shuffled[n % len(shuffled)].tobytes()) for n in range(samples))
        db.executemany(
            "INSERT INTO samples VALUES (NULL, 0, 1000000 + ?, 0, ?, 0, 0.6, 0, 0, 50, 50, 1, ?)", rows
        )
        for insert in (
            "INSERT INTO tracks (id, recording, first_stamp_ns, seconds, weight) VALUES (?, 1, 0, 1, 1)",
            "INSERT INTO evidence VALUES (?, 0, 1)",
        ):
            db.executemany(insert, ((10**6 + n,) for n in range(tracks)))


def storing_share(folder: Path, observations: list[Observation]) -> float:
    """Of a core, for recording a second's two sampled frames."""
    source = Source(SourceKind.STREAM, "again", "again", "")
    with MissionWriter(shutil.copytree(folder, Path(f"{folder} copy"))) as mission:
        recorder, start = MissionRecorder(mission, SETTINGS), time.process_time()
        for seen in (seen for seen in observations if seen.keyframe):
            frame = replace(seen.frame, source=source, fingerprint=seen.frame.fingerprint + b"new")
            recorder.record(
                [
                    replace(
                        seen, frame=frame, keyframe=replace(seen.keyframe, jpeg=seen.keyframe.jpeg + b"new")
                    )
                ]
            )
        return (time.process_time() - start) / (sum(bool(seen.keyframe) for seen in observations) / 2)


def update(folder: Path) -> str:
    from o2exp_ros.discovery.new_classes import label_samples
    from o2exp_ros.learning.update import run_update

    with MissionWriter(folder, None, SETTINGS.sample) as mission:
        waiting, start = mission.snapshot().samples.is_waiting.sum(), time.perf_counter()
        outcome = run_update(mission, partial(label_samples, settings=SETTINGS.cluster), SETTINGS)
    seconds, status = time.perf_counter() - start, Path("/proc/self/status").read_text()
    peak_mb = int(status.partition("VmHWM:")[2].split()[0]) / 1000
    return f"{seconds:.0f} s and at most {peak_mb:.0f} MB, with {waiting} samples waiting: {outcome.message}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="+")
    recordings = parser.parse_args().recordings
    from o2exp_ros.evaluation.speed.timing import Entrant, Ours, interleaved

    with tempfile.TemporaryDirectory() as work:
        observations = record(recordings, Path(work) / "recorded")
        entrants = {}
        for name, (classes, samples, tracks) in CASES.items():
            folder = shutil.copytree(Path(work) / "recorded", Path(work) / name)
            if classes:
                enlarge(folder, classes, samples, tracks)
            print(
                f"{name}: storing takes {storing_share(folder, observations[:40]):.1%} of a core", flush=True
            )
            with Mission(folder) as mission:
                entrants[name] = Entrant(Ours(Detector(mission.newest_model(), SETTINGS)), 10)
        frames = spread_frames(open_recording(recordings[0]), 40, lambda bgr: bgr)
        for name, (seconds, _) in interleaved(entrants, frames, 10).items():
            print(f"{name}: a frame takes {1e3 * np.median(seconds):.1f} ms", flush=True)
        for name in CASES:
            with multiprocessing.get_context("spawn").Pool(1, prepare_process) as fresh:
                print(f"{name}: an update takes {fresh.apply(update, [Path(work) / name])}", flush=True)


if __name__ == "__main__":
    prepare_process()
    main()
