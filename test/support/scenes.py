"""Simulated footage and made-up samples for the tests."""

from collections import Counter, defaultdict

import cv2
import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from o2exp_ros.inference.detector import Detector
from o2exp_ros.mission.reader import Mission
from o2exp_ros.sim.autopilot import DEPTH_M, Autopilot
from o2exp_ros.sim.seabed import Seabed
from o2exp_ros.sources.mavlink import packets
from o2exp_ros.sources.tlog import tlog_record
from o2exp_ros.structures.classes import UNKNOWN, label_names
from o2exp_ros.structures.detections import box_iou
from o2exp_ros.structures.samples import Role, Samples

START_NS = 1_777_914_941 * 10**9  # 2026-05-04T17:15:41Z
PAN_FPS = 10
QUICK = "learn: {steps: 80, learning_rate: 0.002, frames: 36, copies: 40}\n"


def views(kinds, count, seed, step_s=1.0):
    seabed = Seabed(seed)
    seabed.kinds = kinds
    return [seabed.view(n * step_s) for n in range(count)]


def write_folder(folder, pictures):
    folder.mkdir()
    for n, bgr in enumerate(pictures):
        cv2.imwrite(str(folder / f"frame{n}.jpg"), bgr)
    return folder


def write_bag(path, pictures, fps, header=lambda _, stamp_ns: stamp_ns):
    """`header` gives a frame's own stamp, from its number and the bag's time."""
    store, kind = get_typestore(Stores.ROS2_JAZZY), "sensor_msgs/msg/CompressedImage"
    with Writer(path, version=9, storage_plugin=StoragePlugin.MCAP) as bag:
        connection = bag.add_connection("/camera/compressed", kind, typestore=store)
        for n, bgr in enumerate(pictures):
            stamp_ns = round((1000 + n / fps) * 1e9)
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(header(n, stamp_ns), 10**9))
            head = store.types["std_msgs/msg/Header"](stamp, "camera")
            message = store.types[kind](head, "jpeg", cv2.imencode(".jpg", bgr)[1].ravel())
            bag.write(connection, stamp_ns, store.serialize_cdr(message, kind))
    return path


def write_tlog(path, seconds, deck_s=0):
    autopilot = Autopilot()
    with path.open("wb") as log:
        for step in range(20 * seconds):
            autopilot.depth = DEPTH_M * (step >= 20 * deck_s)
            for packet in packets(autopilot.datagram(step / 20)):
                log.write(tlog_record(packet, START_NS + step * 50_000_000))
    return path


def usual_names(model, kinds):
    """What a model mostly calls each kind, on ground that no test learns from."""
    detector, names, called = (
        Detector(model),
        label_names(model.classes),
        defaultdict(Counter),
    )
    for view in views(kinds, 10, seed=99, step_s=5):
        found = detector(view.bgr)
        for kind, visible, iou in zip(view.kinds, view.visible, box_iou(view.xyxy, found.xyxy), strict=True):
            if visible > 0.95:
                called[kind][names[found.labels[iou.argmax()]] if (iou > 0.5).any() else None] += 1
    return {kind: counts.most_common(1)[0][0] for kind, counts in called.items()}


def made_up_samples(embeddings, labels=UNKNOWN, tracks=None, scores=0.7, roles=Role.OBJECT):
    rows = np.arange(len(embeddings))
    return Samples(
        ids=rows + 1,
        keyframes=rows + 1,
        tracks=rows if tracks is None else np.asarray(tracks),
        roles=np.full(len(rows), roles),
        labels=np.broadcast_to(labels, len(rows)).copy(),
        scores=np.broadcast_to(scores, len(rows)).astype(np.float32),
        xyxy=np.tile(np.float32([10, 20, 50, 70]), (len(rows), 1)),
        embeddings=np.asarray(embeddings, np.float32),
    )


def called(folder, kinds=("echinus", "scallop", "sponge")):
    with Mission(folder) as mission:
        return usual_names(mission.newest_model(), kinds)
