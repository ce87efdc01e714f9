"""A dive as on the boat: the vehicle's two streams, RViz, a bag, a second vehicle and a second computer."""

import json
import math
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack

import numpy as np
import pytest
import yaml
from mcap.reader import make_reader
from nav_msgs.msg import Path as Track
from pymavlink import mavutil
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image
from std_srvs.srv import SetBool
from vision_msgs.msg import Detection2DArray
from visualization_msgs.msg import MarkerArray

from o2exp_ros.mission.reader import Mission
from o2exp_ros.ros.conversions import nanoseconds
from o2exp_ros.ros.names import SECTIONS
from o2exp_ros.ros.standard_topics import TOPICS
from o2exp_ros.sim import autopilot
from o2exp_ros.sim.vehicle import free_ports
from o2exp_ros.sources.playback import PlaybackOptions, open_playback
from support import ROOT
from support.graphs import HANG_S, O2EXP, Vehicle, ask, live, waiting_tracks
from support.scenes import QUICK, usual_names, views, write_folder

RVIZ = yaml.safe_load((ROOT / "config" / "o2exp.rviz").read_text())["Visualization Manager"]
DISPLAYED = {"Image": Image, "MarkerArray": MarkerArray, "Path": Track}
# Every node logs what Python does with sockets. ROS's own traffic does not go through Python.
AUDIT = """import os, sys
def note(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto", "socket.sendmsg"):
        with open(os.path.dirname(__file__) + "/sockets", "a") as log:
            print(event, os.path.basename(sys.argv[0]), file=log)
sys.addaudithook(note)
"""


def open_rviz(watcher):
    """Subscribes as the shipped config says, and gives each display's messages by its topic's last name."""
    shown = {}
    for display in (display for display in RVIZ["Displays"] if "Topic" in display):
        topic = display["Topic"]
        qos = QoSProfile(
            depth=topic["Depth"],
            reliability=ReliabilityPolicy[topic["Reliability Policy"].upper().replace(" ", "_")],
            durability=DurabilityPolicy[topic["Durability Policy"].upper().replace(" ", "_")],
        )
        kind = DISPLAYED[display["Class"].removeprefix("rviz_default_plugins/")]
        shown[topic["Value"].rpartition("/")[2]] = watcher.listen(kind, topic["Value"], qos)
    return shown


def check_telemetry(watcher):
    got = {topic: watcher.listen(kind, topic) for topic, kind in TOPICS.items()}
    watcher.until(lambda: all(got.values()))
    assert (
        got["depth"][-1].data == pytest.approx(-got["pose"][-1].pose.position.z, abs=0.2) == autopilot.DEPTH_M
    )
    assert (got["altitude"][-1].range, got["fix"][-1].latitude) == pytest.approx((1.2, 38.9), abs=0.1)
    links = {link.child_frame_id: link for message in got["/tf"] for link in message.transforms}
    frame, turn = got["attitude"][-1].header.frame_id, Rotation.identity()
    assert frame == links["o2exp/camera_optical_frame"].header.frame_id == "o2exp/base_link"
    frame = watcher.on["detections"][-1].header.frame_id
    while frame != RVIZ["Global Options"]["Fixed Frame"]:
        q = links[frame].transform.rotation
        frame, turn = links[frame].header.frame_id, Rotation.from_quat([q.x, q.y, q.z, q.w]) * turn
    ahead = (math.sin(autopilot.HEADING), math.cos(autopilot.HEADING), 0)
    assert turn.apply([[0, 0, 1], [0, -1, 0]]) == pytest.approx(np.array([(0, 0, -1), ahead]), abs=0.05)
    assert RVIZ["Views"]["Current"]["Target Frame"] in links


def check_parameters(watcher):
    names = ["detect.class_score", "detect.engine"]
    score, engine = watcher.call(DescribeParameters, "detector/describe_parameters", names=names).descriptors
    assert (score.floating_point_range[0].to_value, score.read_only, engine.read_only) == (1, False, True)
    assert score.description
    for name, value in (
        ("detect.class_score", 2),
        ("detect.engine", "torch"),
        ("sample.mask", "missing.png"),
    ):
        assert not watcher.set("detector", name, value).successful
    assert all(watcher.set("detector", f"detect.{kind}_score", 1).successful for kind in ("class", "unknown"))
    assert not any(array.detections for array in watcher.frames(5))
    assert watcher.set("detector", "detect.class_score", 0.33).successful
    assert watcher.set("detector", "detect.unknown_score", 0.45).successful


def check_bag(bag):
    """With MCAP's own reader, and from the definitions in the file alone."""
    with next(bag.glob("*/*.mcap")).open("rb") as file:
        last = {
            channel.topic: (schema, m)
            for schema, channel, m in make_reader(file, validate_crcs=True).iter_messages()
        }
    assert {"/tf", "/diagnostics", "/o2exp/detections", "/o2exp/classes", "/o2exp/vehicle_state"} <= set(last)
    for schema, message in last.values():
        store = get_typestore(Stores.EMPTY)
        store.register(get_types_from_msg(schema.data.decode(), schema.name))
        store.deserialize_cdr(message.data, schema.name)
    assert "RIHS01_214274120007f4a68386" in next(bag.glob("*/metadata.yaml")).read_text()  # vision_msgs's


def test_a_dive_is_shown_kept_and_replayed_twice_to_the_same_classes(watcher, tmp_path):
    mission, quick = tmp_path / "reef #1", tmp_path / "quick.yaml"
    quick.write_text(QUICK)
    (tmp_path / "p.yaml").write_text("/**: {ros__parameters: {sample.paused: true}}")
    (tmp_path / "sitecustomize.py").write_text(AUDIT)
    audited = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    with (
        Vehicle() as vehicle,
        live(
            *vehicle.options,
            "--mission",
            mission,
            "--config",
            quick,
            "--record",
            "--params-file",
            tmp_path / "p.yaml",
            PYTHONPATH=audited,
        ) as process,
    ):
        vehicle.autopilot.depth, shown = 0, open_rviz(watcher)
        watcher.until(
            lambda: any(
                "0.5 m deep" in pair.value for pair in watcher.until_said("sample_buffer", "paused").values
            )
        )
        watcher.frames(10)
        assert ask(mission, "SELECT count(*) FROM frames WHERE depth IS NOT NULL") == (0,)
        vehicle.autopilot.depth, on_deck = autopilot.DEPTH_M, waiting_tracks(mission)
        watcher.until(lambda: ask(mission, "SELECT count(*) FROM tracks WHERE seabed_east")[0] > 5)
        check_telemetry(watcher)
        check_parameters(watcher)
        assert waiting_tracks(mission) == on_deck == 0
        assert watcher.call(SetBool, "pause_sampling", data=False).success
        watcher.until(lambda: waiting_tracks(mission) >= 14)
        watcher.until(lambda: all(shown.values()) and len(watcher.statuses) == len(SECTIONS))
        markers = [marker for array in shown["markers"] for marker in array.markers]
        assert {("seabed_names", "echinus"), ("in_view_names", "unknown")} <= {
            (m.ns, m.text) for m in markers
        }
        assert {m.header.frame_id for m in (*markers, *shown["track"])} == {
            RVIZ["Global Options"]["Fixed Frame"]
        }
        assert len(shown["track"][-1].poses) > 5
        process.send_signal(signal.SIGINT)
        assert process.wait(HANG_S) == 0
        vehicle.link.setblocking(False)
        with pytest.raises(BlockingIOError):
            vehicle.link.recv(1)
    sockets = (tmp_path / "sockets").read_text()
    assert "socket.bind telemetry.py" in sockets
    assert set(sockets.split()[::2]) == {"socket.bind"}

    check_bag(mission / "bags")
    log = mavutil.mavlink_connection(str(next((mission / "mavlink").iterdir())))
    assert log.recv_match(type="HEARTBEAT").type == mavutil.mavlink.MAV_TYPE_SUBMARINE
    log.close()
    kept = open_playback(mission / "video", PlaybackOptions(tlog=str(mission / "mavlink")))
    stamp_ns, east = ask(mission, "SELECT max(stamp_ns), east FROM frames WHERE east")
    frame = min(kept, key=lambda frame: abs(frame.stamp_ns - stamp_ns))
    assert abs(frame.stamp_ns - stamp_ns) < 20e6 and frame.bgr.shape == (360, 640, 3)
    assert frame.vehicle.east == pytest.approx(east, abs=0.15)

    again = subprocess.run(
        [*O2EXP, "explore", mission / "video", "--mission", mission], capture_output=True, check=False
    )
    assert b"was counted in this mission" in again.stderr

    models = []
    for again in (tmp_path / "first", tmp_path / "second"):
        replay = ("--source", mission / "bags", "--use-sim-time", "--config", quick, "--mission", again)
        watcher.heard.clear()
        with live(*replay):
            watcher.until(lambda: {"learned", "nothing", "dropped"} & set(watcher.states()))
            watcher.until(
                lambda: shown["gallery"][-1].data.tobytes().count(40) < len(shown["gallery"][-1].data) / 2
            )
        assert ask(again, f"SELECT max(stamp_ns) < {stamp_ns} + 3e9, max(depth) > 11 FROM frames") == (
            1,
            1,
        )
        with Mission(again) as opened:
            models.append(opened.newest_model())
        shown["gallery"][1:] = []
    assert models[0].classes == models[1].classes
    for model in models:
        assert usual_names(model, ("echinus", "sponge")) == {"echinus": "echinus", "sponge": "novel_1"}


def test_two_vehicles_side_by_side_one_with_no_telemetry(watcher, tmp_path):
    (tmp_path / "p.yaml").write_text("/b/detector: {ros__parameters: {detect.unknown_score: 1}}")
    with Vehicle(("echinus",)) as a, Vehicle(("starfish", "sponge")) as b, ExitStack() as graphs:
        graphs.enter_context(live(*a.options, "--mission", tmp_path / "a", "--role", "topside"))
        second = (
            *b.options[:2],
            "--mavlink",
            "none",
            "--namespace",
            "b",
            "--params-file",
            tmp_path / "p.yaml",
        )
        graphs.enter_context(live(*second, "--mission", tmp_path / "b", "--role", "topside"))
        arrays, markers = (
            watcher.listen(Detection2DArray, "/b/detections"),
            watcher.listen(MarkerArray, "/b/markers"),
        )
        watcher.frames(20, "/b/detections")
        watcher.until(
            lambda: any(
                m.text == "starfish" and m.header.frame_id == "b/map" for a in markers for m in a.markers
            )
        )
        assert "starfish" not in {
            d.results[0].hypothesis.class_id for a in watcher.frames(10) for d in a.detections
        }
        assert {d.results[0].hypothesis.class_id for a in arrays for d in a.detections} <= {
            "starfish",
            "fish",
            "crab",
        }
        assert nanoseconds(arrays[-1].header.stamp) and arrays[-1].header.frame_id == "b/camera_optical_frame"
        for options, cause in (
            (
                (*a.options, "--mission", tmp_path / "a", "--namespace", "c"),
                "another o2exp process is writing",
            ),
            ((*a.options, "--mission", tmp_path / "c", "--namespace", "c"), "in use by another program"),
        ):
            refusal = subprocess.run([*O2EXP, "live", *options], capture_output=True, text=True, check=False)
            assert (refusal.returncode, cause in refusal.stderr, (tmp_path / "c").exists()) == (
                2,
                True,
                False,
            )
    assert ask(tmp_path / "a", "SELECT max(depth) > 11 FROM frames") == (1,)
    assert ask(
        tmp_path / "b",
        "SELECT count(*) > 0, count(depth), count(seabed_east) FROM tracks JOIN frames ON frames.id = frame",
    ) == (
        1,
        0,
        0,
    )


@pytest.fixture
def two_hosts():
    """The commands that run another on each: a network, a name and shared memory of its own."""
    names = [f"o2exp{os.getpid()}{side}" for side in "ab"]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]], check=False).returncode:
        pytest.skip("network namespaces need root and iproute2")
    steps = [f"netns add {names[1]}", f"link add wire netns {names[0]} type veth peer wire netns {names[1]}"]
    for number, name in enumerate(names, 1):
        steps += [
            f"-n {name} {step}"
            for step in (f"address add 10.99.0.{number}/24 dev wire", "link set wire up", "link set lo up")
        ]
    try:
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        start = 'hostname "$0"; for f in /dev/shm $HIDDEN; do mount -t tmpfs none "$f"; done; exec "$@"'
        yield [["ip", "netns", "exec", name, "unshare", "--uts", "sh", "-ec", start, name] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


def test_the_trainer_runs_on_another_host_with_no_common_folder(two_hosts, tmp_path):
    (boat := tmp_path / "boat").mkdir()
    stills = write_folder(boat / "dive", [view.bgr for view in views(("sponge",), 12, 3, step_s=1.5)])
    (tmp_path / "c.yaml").write_text(
        "learn: {steps: 4, frames: 3, copies: 3, most_forgetting: 1, least_recall: 0}"
    )
    topside = ("--role", "topside", "--source", stills, "--fps", 4, "--use-sim-time", "--mission", boat / "m")
    with (
        live(*topside, inside=two_hosts[0], ROS_STATIC_PEERS="10.99.0.2") as graph,
        live(
            "--role",
            "trainer",
            "--config",
            tmp_path / "c.yaml",
            inside=two_hosts[1],
            ROS_STATIC_PEERS="10.99.0.1",
            HIDDEN=str(boat),
        ),
    ):
        for _ in range(HANG_S):
            with pytest.raises(subprocess.TimeoutExpired):
                graph.wait(1)
            if (boat / "m" / "mission.sqlite").exists() and ask(
                boat / "m", "SELECT max(version) FROM models"
            )[0]:
                break
    listed = json.loads(subprocess.check_output([*O2EXP, "classes", "--mission", boat / "m", "--json"]))
    assert listed[-1]["name"] == "novel_1"


def test_check_passes_a_vehicle_and_says_what_to_do_without_one(o2exp, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with Vehicle() as vehicle:
        _, output, _ = o2exp("check", *vehicle.options, "--mission", tmp_path / "m")
    assert [line[:16].split() for line in output.splitlines()[:3]] == [
        ["ok", "video"],
        ["ok", "telemetry"],
        ["ok", "model"],
    ]
    assert all(
        words in output
        for words in (
            "640x360",
            " m, attitude, altitude, position",
            "hours of video",
            "manages",
            "second look",
        )
    )
    (tmp_path / "full.yaml").write_text("keep: {reserve: 10000}")
    source, mavlink = (f"udp://127.0.0.1:{port}" for port in free_ports(2))
    broken = ("--model", tmp_path / "full.yaml", "--config", tmp_path / "full.yaml", "--seconds", 1)
    status, output, _ = o2exp(
        "check", "--source", source, "--mavlink", mavlink, "--mission", tmp_path / "m", *broken
    )
    assert (status, output.count("FAIL"), output.count("To do:"), output.count("BlueOS")) == (1, 5, 5, 2)
    assert not (tmp_path / "m").exists()
