"""The graph counts what `explore` counts, whatever befalls it."""

import os
import signal
import time
from itertools import count

import cv2
import numpy as np
import pytest
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

import o2exp_ros.msg as msg
import o2exp_ros.srv as srv
from o2exp_ros.geometry.camera import Calibration
from o2exp_ros.mission.animals import Scope, count_table
from o2exp_ros.mission.database import DATABASE
from o2exp_ros.mission.lessons import waiting_lessons
from o2exp_ros.mission.reader import Mission
from o2exp_ros.model.model_file import read_whole_model
from o2exp_ros.ros.conversions import camera_info_message, image_message, jpeg_message, stamp_of
from o2exp_ros.ros.graph_node import QUEUED
from support.graphs import HANG_S, alive, ask, children, live
from support.missions import tracks_by_class
from support.scenes import PAN_FPS, views

QUIET = ("--role", "topside", "--console", "none")


def urchins(folder):
    with Mission(folder) as mission:
        return tracks_by_class(mission)[0]


def has_frames(folder, count):
    return (folder / DATABASE).exists() and ask(folder, "SELECT count(*) FROM frames")[0] >= count


def test_one_bag_gives_the_graph_and_explore_the_same_mission(watcher, pan, tmp_path):
    with live("--source", pan.bag, "--mission", tmp_path / "m", "--use-sim-time", *QUIET):
        keyframes, portraits = (watcher.listen(msg.Keyframe, topic) for topic in ("keyframes", "portraits"))
        watcher.until(lambda: has_frames(tmp_path / "m", len(pan.pictures)))
    assert keyframes and portraits
    with Mission(tmp_path / "m") as played, Mission(pan.mission) as explored:
        assert count_table(played, [Scope()]) == count_table(explored, [Scope()])
        for query in (
            "SELECT id, first_stamp_ns, round(seconds, 3), frame, round(x0), round(y1) FROM tracks",
            "SELECT track, class, round(weight, 2) FROM evidence",
            "SELECT * FROM frames",
            "SELECT track, jpeg FROM crops",
            "SELECT keyframe, track, role, class FROM samples",
        ):
            assert played.rows(query).fetchall() == explored.rows(query).fetchall()


def test_a_recording_is_counted_once_through_a_killed_reader_and_a_restart(watcher, pan, tmp_path):
    options = ("--source", pan.bag, "--mission", tmp_path / "m", *QUIET)
    with live(*options) as process:
        watcher.until(lambda: has_frames(tmp_path / "m", 40))
        os.kill(children(process)["camera_ingest"], signal.SIGKILL)
        watcher.until_said("sample_buffer", "played before")
        watcher.until_said("camera_ingest", "has ended")
        watcher.until(
            lambda: ask(tmp_path / "m", "SELECT max(number) FROM frames")[0] == len(pan.pictures) - 1
        )
    assert (first := urchins(tmp_path / "m")) == pytest.approx(pan.urchins, abs=1)
    with live(*options):
        watcher.until_said("camera_ingest", "playing")
        watcher.until_said("camera_ingest", "has ended")
    assert urchins(tmp_path / "m") == first


def test_a_fast_topic_with_a_gap_is_counted_once_and_measured_by_its_camera_info(watcher, pan, tmp_path):
    camera = watcher.node.create_publisher(Image, "/front/image", QUEUED)
    infos = watcher.node.create_publisher(CameraInfo, "/front/camera_info", QUEUED)
    clock = watcher.node.create_publisher(Clock, "/clock", QUEUED)
    lens = Calibration(
        (640, 360), np.array([[500.0, 0, 320], [0, 500, 180], [0, 0, 1]]), "plumb_bob", np.zeros(5)
    )
    scaled, arrays = watcher.listen(CameraInfo, "camera_info"), watcher.on["detections"]

    patience = count()

    def show(number):
        header = Header(stamp=stamp_of(10**12 + number * 10**9 // PAN_FPS))
        clock.publish(Clock(clock=header.stamp))
        infos.publish(camera_info_message(lens, lens.size_wh, header))
        camera.publish(image_message(pan.pictures[number], header))
        return header.stamp

    def play(numbers):
        """Each is sent again until a node that is starting takes it."""
        for number in numbers:
            stamp, due = show(number), time.monotonic() + 1
            while not (arrays and arrays[-1].header.stamp == stamp):
                watcher.until(lambda: time.monotonic() > due or (arrays and arrays[-1].header.stamp == stamp))  # noqa: B023
                if time.monotonic() > due:
                    assert next(patience) < HANG_S
                    stamp, due = show(number), time.monotonic() + 1

    # At ten times its rate, only some of a bag's frames reach the detector.
    dropping = [
        n for n in np.cumsum(np.random.default_rng(0).integers(1, 12, 40)).tolist() if n < len(pan.pictures)
    ]
    with live(
        "--source",
        "topic:/front/image",
        "--mission",
        tmp_path / "m",
        "--use-sim-time",
        "--mavlink",
        "none",
        *QUIET,
    ) as process:
        play([0, *(n for n in dropping if n < 60)])
        os.kill(children(process)["camera_ingest"], signal.SIGKILL)
        play([*(n for n in dropping if n > 85), len(pan.pictures) - 1])
        play(range(0, len(pan.pictures), 3))
        watcher.until_said("sample_buffer", "played before")
    assert urchins(tmp_path / "m") == pytest.approx(pan.urchins, abs=1)
    assert (scaled[-1].width, scaled[-1].k[0]) == (576, pytest.approx(450))


BROKEN_GPU = """import os, sys, time
if "o2exp_ros.ros.nodes.incremental_trainer" in sys.orig_argv and not os.path.exists(__file__ + ".done"):
    open(__file__ + ".done", "w").close()
    def fail(event, arguments):
        if event == "exec" and arguments[0].co_filename.endswith("int8/backend.py"):
            time.sleep(8)  # so that the watcher has discovered this process before it ends
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
    sys.addaudithook(fail)
"""


def test_a_lesson_outlasts_the_graph_and_a_cuda_error(watcher, tmp_path, capfd):
    (view,) = views(("sponge",), 1, 1)
    (tmp_path / "c.yaml").write_text(
        "{learn: {steps: 4, copies: 1, most_forgetting: 1, least_recall: 0}, look: {most_tracks: 0}}"
    )
    (tmp_path / "sitecustomize.py").write_text(BROKEN_GPU)
    options = (
        "--source",
        "topic:/none",
        "--mavlink",
        "none",
        "--mission",
        tmp_path / "m",
        "--config",
        tmp_path / "c.yaml",
    )
    image = jpeg_message(cv2.imencode(".jpg", view.bgr)[1].tobytes())
    with live(*options, *QUIET) as process:
        assert (
            "four numbers"
            in watcher.call(srv.Teach, "teach", image=image, xyxy=[1.0], names=["sponge"]).error
        )
        assert not watcher.call(
            srv.Teach, "teach", image=image, xyxy=view.xyxy.ravel().tolist(), names=list(view.kinds)
        ).error
        nodes = children(process).values()
        for pid in (*nodes, process.pid):
            os.kill(pid, signal.SIGKILL)
        watcher.until(lambda: not any(map(alive, nodes)))
    with live(*options, PYTHONPATH=os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])):
        watcher.until(lambda: "learned" in watcher.states())
    assert [state for state in watcher.states() if state in ("dropped", "learned")] == ["dropped", "learned"]
    assert watcher.on["update_status"][-1].new_class_ids.tolist() == [len(read_whole_model(None).classes)]
    errors = capfd.readouterr().err
    assert "Traceback" in errors and errors.count("update dropped: CUDA error") == 1
    with Mission(tmp_path / "m") as mission:
        assert (mission.classes()[-1].name, waiting_lessons(mission)) == ("sponge", [])
