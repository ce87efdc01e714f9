"""The real graph, in real processes, watched and driven over ROS."""

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import av
import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from o2exp_ros import msg
from o2exp_ros.inference.siglip.folder import is_fetched
from o2exp_ros.mission.reader import Mission
from o2exp_ros.ros.conversions import image_message, read_samples, samples_message, stamp_of
from o2exp_ros.ros.graph_node import QUEUED
from o2exp_ros.ros.names import SECTIONS
from support.graphs import HANG_S, O2EXP, alive, ask, children, live
from support.scenes import QUICK, made_up_samples, views, write_bag


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


@pytest.mark.parametrize("count", [0, 3])
def test_samples_cross_ros_unchanged(count):
    samples = made_up_samples(np.random.default_rng(0).normal(size=(count, 5)))
    for name, column in vars(read_samples(samples_message(samples))).items():
        assert column.tolist() == getattr(samples, name).tolist()


def test_a_bag_is_learned_while_detection_goes_on_and_a_restart_carries_on(watcher, tmp_path):
    bag = write_bag(
        tmp_path / "bag", [view.bgr for view in views(("echinus", "sponge"), 900, 4, step_s=0.7)], fps=3
    )
    (tmp_path / "quick.yaml").write_text(QUICK)
    arguments = ("--source", bag, "--mission", tmp_path / "mission", "--config", tmp_path / "quick.yaml")
    with live(*arguments) as process:
        watcher.until(lambda: len(watcher.of(Detection2DArray)) >= 35)
        assert {"echinus", "unknown"} <= watcher.names() <= {"echinus", "starfish", "fish", "crab", "unknown"}
        assert watcher.update_now()
        assert not watcher.update_now()  # updates never overlap
        watcher.until(lambda: watcher.states()[-1] not in ("idle", "running"))
        started, ended = watcher.of(msg.UpdateStatus)[-2:]
        assert (ended.state, ended.new_classes) == ("learned", ["novel_1"])
        during = watcher.heard[watcher.heard.index(started) : watcher.heard.index(ended)]
        assert sum(isinstance(m, Detection2DArray) and len(m.detections) > 0 for m in during) >= 5
        watcher.until(lambda: "novel_1" in watcher.names())
        with Mission(tmp_path / "mission") as mission:
            assert bool(mission.classes()[-1].suggestions) == is_fetched()

        second = subprocess.run(
            [*O2EXP, "live", "--source", bag, "--mission", tmp_path / "other"],
            capture_output=True,
            check=False,
            timeout=HANG_S,
        )
        assert b"already running in /o2exp" in second.stderr

        nodes = children(process)
        assert set(nodes) == set(SECTIONS) - {"recorder"}
        with_torch = {
            name for name, pid in nodes.items() if "libtorch" in Path(f"/proc/{pid}/maps").read_text()
        }
        assert with_torch == {"incremental_trainer"} | ({"detector"} if has_driver() else set())
        process.send_signal(signal.SIGINT)
        assert process.wait(HANG_S) == 0
        assert not any(map(alive, nodes.values()))

    old_tracks = {d.id for array in watcher.of(Detection2DArray) for d in array.detections}
    with live(*arguments):
        watcher.until(lambda: watcher.states()[-1] == "idle")
        watcher.heard.clear()
        watcher.until(lambda: watcher.of(Detection2DArray))
        assert not old_tracks & {d.id for d in watcher.of(Detection2DArray)[0].detections}
        watcher.until(lambda: "novel_1" in watcher.names())
        assert not watcher.states()  # without another update


def test_a_camera_topic_a_looping_clock_and_killed_processes(watcher, tmp_path):
    camera = watcher.node.create_publisher(Image, "/camera", qos_profile_sensor_data)
    clock = watcher.node.create_publisher(Clock, "/clock", QUEUED)
    image = image_message(views((), 1, 0)[0].bgr[::4, ::4], Header(stamp=stamp_of(123), frame_id="front"))
    watcher.listen(Image, "image_annotated")

    def show(seconds):
        camera.publish(image)
        clock.publish(Clock(clock=stamp_of(seconds * 10**9)))
        time.sleep(0.03)

    def is_due_in(seconds):
        status = watcher.statuses.get("/o2exp/incremental_trainer")
        return status and [pair.value for pair in status.values] == [seconds]

    with live(
        "--source", "topic:/camera", "--mission", tmp_path / "mission", "--use-sim-time", "--mavlink", "none"
    ) as process:
        watcher.until(
            lambda: watcher.of(Image) and watcher.of(Detection2DArray) and watcher.states(),
            lambda: show(1000),
        )
        assert (watcher.of(Image)[0].header, watcher.of(Image)[0].width) == (image.header, 576)
        assert watcher.of(Detection2DArray)[0].header == image.header
        speakers = {f"/o2exp/{name}" for name in SECTIONS}
        watcher.until(lambda: set(watcher.statuses) == speakers, lambda: show(1000))
        for seconds, left in ((1000, "300"), (1200, "100"), (1000, "100"), (1099, "1")):  # the bag loops
            watcher.statuses.clear()
            watcher.until(partial(is_due_in, left), partial(show, seconds))
        assert watcher.states() == ["idle"]
        watcher.until(lambda: watcher.states()[-1] == "nothing", lambda: show(1101))

        os.kill(children(process)["detector"], signal.SIGKILL)
        image.header.frame_id = "later"
        watcher.until(lambda: watcher.of(Detection2DArray)[-1].header.frame_id == "later", lambda: show(1101))

        # Joining a volatile stream of pictures in mid-flow can hang Fast DDS.
        for topic in ("/o2exp/frames", "/o2exp/image_raw"):
            ends = watcher.node.get_subscriptions_info_by_topic(
                topic
            ) + watcher.node.get_publishers_info_by_topic(topic)
            assert {end.qos_profile.durability for end in ends} == {DurabilityPolicy.TRANSIENT_LOCAL}

        nodes = children(process)
        process.kill()
        watcher.until(lambda: not any(map(alive, nodes.values())))


def test_a_looping_recording_is_counted_once(watcher, tmp_path):
    bag = write_bag(
        tmp_path / "bag", [view.bgr for view in views(("echinus", "sponge"), 4, 4, step_s=9)], fps=2
    )
    with live("--source", bag, "--mission", tmp_path / "m", "--use-sim-time", "--loop", "--role", "topside"):
        arrays, counts = watcher.on["detections"], []
        for frames in (16, 32):
            watcher.until(lambda: len(arrays) >= frames)  # noqa: B023
            counts.append(ask(tmp_path / "m", "SELECT count(*), (SELECT count(*) FROM samples) FROM tracks"))
        watcher.until_said("sample_buffer", "played before")
    assert counts[0] == counts[1] and 0 < counts[0][0] < len({d.id for a in arrays for d in a.detections}) / 4


def test_the_demo_plays_the_four_scenarios(tmp_path):
    folder = tmp_path / "demo"
    output = subprocess.check_output([*O2EXP, "demo", "--mission", folder], text=True, timeout=2 * HANG_S)
    rows = [line.partition(": ")[2] for line in output.splitlines() if line.startswith("  Scenario")]
    first, second, third, fourth = (dict(pair.split(" = ") for pair in row.split(", ")) for row in rows)
    assert first["echinus"] == "echinus"
    assert "unknown" in (first["scallop"], first["holothurian"])  # one may be learned an update earlier
    assert {second["scallop"], second["holothurian"]} == {"novel_1", "novel_2"}
    assert (second["echinus"], second["starfish"]) == ("echinus", "starfish")
    assert third == {kind: second[kind] for kind in first} | {"sponge": "unknown"}
    assert fourth == second | {"sponge": "novel_3"}
    assert float(output.partition("sightings: median ")[2].split()[0]) < 15  # centimetres
    counted, passed = map(int, re.search(r"Animals counted: (\d+), of (\d+)", output).groups())
    assert counted == pytest.approx(passed, rel=0.2)  # test_results holds it closer, with no frame dropped
    assert "novel_3" in (folder / "report.html").read_text()
    assert len(json.loads(subprocess.check_output([*O2EXP, "classes", "--mission", folder, "--json"]))) == 7
    with av.open(folder / "demo.mp4") as video:
        assert sum(1 for _ in video.decode()) > 50


def test_a_detector_that_hears_nothing_ends_so_that_it_is_restarted(watcher):
    watcher.node.create_publisher(msg.ClassList, "classes", QUEUED)
    command = [sys.executable, "-m", "o2exp_ros.ros.nodes.detector", "--ros-args", "-r", "__ns:=/o2exp"]
    ended = subprocess.run(command, capture_output=True, check=False, timeout=HANG_S)
    assert (ended.returncode, b"messages do not arrive" in ended.stderr) == (1, True)
