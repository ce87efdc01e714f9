"""Small missions of made-up models, frames and samples."""

import csv
import json
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from o2exp_ros.config.settings import ModelSettings, SampleSettings, Settings
from o2exp_ros.mission.actions import Request, act
from o2exp_ros.mission.animals import class_counts
from o2exp_ros.mission.embeddings import read_embeddings
from o2exp_ros.mission.recorder import MissionRecorder
from o2exp_ros.mission.updates import Result
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.sources.images import decode_image
from o2exp_ros.structures.classes import UNKNOWN, ClassInfo, Origin, with_discovered
from o2exp_ros.structures.detections import NO_TRACK, Detections
from o2exp_ros.structures.observation import FrameInfo, Observation, Source, SourceKind, Views
from o2exp_ros.structures.samples import Keyframe, Role
from support import ROOT
from support.scenes import made_up_samples

BASE = ModelFile(
    {"a": np.arange(6.0), "b": np.array(1)}, ModelSettings(), (ClassInfo(0, "海胆", Origin.BASE),)
)
UPDATE = ModelFile({"b": np.array(2)}, ModelSettings(), with_discovered(BASE.classes, 1), BASE.checksum)
JPEG = cv2.imencode(".jpg", np.zeros((8, 8, 3), np.uint8))[1].tobytes()
SECOND = 10**9


def writer(folder, **limits):
    (folder / "base").write_bytes(BASE.to_bytes())
    return MissionWriter(folder / "dive #1?", folder / "base", SampleSettings(**limits))


@contextmanager
def scratch_mission(**limits):
    with tempfile.TemporaryDirectory() as folder, writer(Path(folder), **limits) as mission:
        yield mission


def old_mission(folder, format_number):
    """As that format's release wrote it."""
    (folder / "models").mkdir(parents=True)
    (folder / "frames").mkdir()
    (folder / "frames/000001.jpg").write_bytes(JPEG)
    for version, model in enumerate((BASE, UPDATE)):
        (folder / "models" / f"{version:04}.safetensors").write_bytes(model.to_bytes())
    with closing(sqlite3.connect(folder / "mission.sqlite")) as db:
        db.executescript((ROOT / f"test/support/mission_format_{format_number}.sql").read_text())
    return folder


def observation(
    number, labels, *, scores=0.5, xyxy=None, fps=1, source="dive", kind=SourceKind.FILE, **facts
):
    """A frame that shows each track of `labels` as that class."""
    tracks, stamp_ns = np.array(list(labels), np.int64), round(number * SECOND / fps)
    xyxy = np.float32(
        [[10 + n % 12 * 50, 160, 50 + n % 12 * 50, 200] for n in tracks] if xyxy is None else xyxy
    ).reshape(-1, 4)
    found = Detections(
        xyxy, np.full(len(tracks), scores, np.float32), np.array(list(labels.values()), np.int64), tracks
    )
    info = FrameInfo(
        Source(kind, source, source, source),
        number,
        stamp_ns,
        stamp_ns,
        round(SECOND / fps),
        f"{source} {number}".encode(),
        (640, 360),
    )
    views = Views(tracks, found.scores, xyxy, xyxy.astype(int), np.ones((len(tracks), 3)))
    return Observation(replace(info, **facts), found, found[:0], views, "made up", (JPEG,) * len(tracks))


def record(mission, *observations):
    MissionRecorder(mission, Settings(sample=mission.samples.settings)).record(observations)


def keyframe(number, tracks, scores=0.5):
    roles, scores = [Role.OBJECT] * len(tracks) + [Role.SEABED], [*np.broadcast_to(scores, len(tracks)), 0]
    samples = made_up_samples(np.ones((len(roles), 3)), UNKNOWN, [*tracks, NO_TRACK], scores, roles)
    return Keyframe(number, b"%d" % number, samples, "made up")


def sample(mission, *keyframes):
    with mission.transaction():
        for each in keyframes:
            mission.samples.add(each)


def commit(mission, update, parent, judged):
    return mission.commit(Result(parent, update, judged, judged[:0]))


def learn_as(mission, label, update=UPDATE, rows=slice(None)):
    """Stores an update that has learned the waiting samples, or those rows of them."""
    samples = mission.snapshot().samples
    samples = samples[samples.is_waiting][rows]
    return commit(mission, update, mission.version(), replace(samples, labels=np.full(len(samples), label)))


def decide(mission, action, *arguments, **more):
    return act(mission, Request(action, arguments, **more))


def tracks_by_class(mission):
    return [count.tracks for count in class_counts(mission)]


def listing(o2exp, folder, *options):
    """What `o2exp classes` says: each name's tracks and MaxN."""
    rows = json.loads(o2exp("classes", "--mission", folder, "--json", *options)[1])
    return {row["name"]: (row["count"], row["max_n"]) for row in rows}


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def check_crops(mission):
    """Every track has an embedding, and a crop whose box is as large as its box in the source."""
    rows = mission.rows(
        "SELECT jpeg, c.x1 - c.x0, c.x1, t.x1 - t.x0 FROM tracks t LEFT JOIN crops c ON track = id"
    ).fetchall()
    assert len(rows) == len(read_embeddings(mission, f"trunk/{mission.model(0).base_id}")) > 0
    assert all(decode_image(jpeg, "crop").shape[1] >= right - 0.01 for jpeg, _, right, _ in rows)
    assert np.median([in_crop / in_source for _, in_crop, _, in_source in rows]) == pytest.approx(1, abs=0.05)
