import os
import socket
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources.recording import open_recording
from support import ROOT

SECOND = 10**9
TYPES = get_typestore(Stores.ROS2_JAZZY)


def write_video(path, times_ms, *, size_wh=(64, 48), rotation=0, codec="libx264", options=None, title=""):
    """Noise with a white top left corner."""
    random = np.random.default_rng(0)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 25, options={"g": "5"})
        container.metadata["title"] = stream.metadata["title"] = title
        stream.codec_context.width, stream.codec_context.height = size_wh
        stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for time_ms in times_ms:
            bgr = random.integers(0, 128, (size_wh[1], size_wh[0], 3), np.uint8)
            bgr[:16, :16] = 255
            picture = av.VideoFrame.from_ndarray(bgr, "bgr24")
            picture.pts, picture.time_base = time_ms, Fraction(1, 1000)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def png(shade):
    return cv2.imencode(".png", np.full((4, 6, 3), shade, np.uint8))[1].tobytes()


def write_bag(path, topics, shades=(1, 2, 3), *, storage=StoragePlugin.MCAP, stamped=True, encoding="bgr8"):
    """Topic number N shows `shade + 10 N`, at `shade` seconds by its header and 100 more by the bag."""
    types = TYPES.types
    with Writer(path, version=9, storage_plugin=storage) as writer:
        for number, topic in enumerate(topics):
            kind = "sensor_msgs/msg/" + ("CompressedImage" if topic.endswith("compressed") else "Image")
            connection = writer.add_connection(topic, kind, typestore=TYPES)
            for shade in shades:
                header = types["std_msgs/msg/Header"](
                    types["builtin_interfaces/msg/Time"](shade * stamped, 0), ""
                )
                value = shade + 10 * number
                if topic.endswith("compressed"):
                    message = types[kind](header, "png", np.frombuffer(png(value), np.uint8))
                else:
                    message = types[kind](header, 4, 6, encoding, 0, 20, np.full(80, value, np.uint8))
                writer.write(connection, (100 + shade) * SECOND, TYPES.serialize_cdr(message, kind))
    return path


def shades_and_seconds(recording):
    return [(frame.bgr[0, 0, 0], frame.stamp_ns / SECOND) for frame in recording]


@pytest.mark.parametrize("name", ["dive #1 12\ua78930.mp4", "udp:dive.MKV"])
def test_video_keeps_its_own_uneven_times(tmp_path, monkeypatch, name):
    write_video(tmp_path / name, [0, 40, 80, 500, 540, 2000])
    monkeypatch.chdir(tmp_path)
    recording = open_recording(Path(name))
    for _ in range(2):
        assert [frame.stamp_ns // 10**6 for frame in recording] == [0, 40, 80, 500, 540, 2000]
    assert len({frame.name for frame in recording}) == 6


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_videos_metadata_need_not_be_utf_8(tmp_path, name):
    path = write_video(tmp_path / name, [0, 40, 80], title="Recif")
    assert b"Recif" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Recif", "Récif".encode("latin-1")))
    assert len(list(open_recording(path))) == 3


def test_a_bare_stream_is_timed_by_its_frame_rate(tmp_path):
    recording = open_recording(write_video(tmp_path / "a.h264", [0, 40, 80]))
    assert [frame.stamp_ns // 10**6 for frame in recording] == [0, 40, 80]


def test_video_is_turned_upright(tmp_path):
    (frame,) = open_recording(write_video(tmp_path / "a.mp4", [0], rotation=-90))
    assert frame.bgr.shape == (64, 48, 3)
    assert frame.bgr[:12, -12:].min() > 200


@pytest.mark.parametrize(
    ("name", "codec", "options", "count"),
    [
        ("a.mp4", "libx264", {"movflags": "faststart"}, 30),
        ("a.mp4", "libx264", {"movflags": "frag_keyframe"}, 30),
        ("a.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}, None),
        ("a.mkv", "libx264", {}, None),
        ("a.webm", "libvpx", {"live": "1"}, None),
    ],
)
def test_a_cut_off_video_is_read_as_far_as_it_goes(tmp_path, caplog, capfd, name, codec, options, count):
    path = write_video(tmp_path / name, range(0, 1200, 40), codec=codec, options=options)
    recording = open_recording(path)
    assert (recording.frame_count, len(list(recording)), caplog.messages) == (count, 30, [])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    assert 5 < len(list(open_recording(path))) < 30
    (warning,) = caplog.messages
    assert f"{name}: cut off" in warning
    assert capfd.readouterr().err == ""


def test_a_huge_video_is_refused(tmp_path):
    with pytest.raises(InputError, match="8200x16 is over the limit"):
        open_recording(write_video(tmp_path / "a.mp4", [0], size_wh=(8200, 16)))


@pytest.mark.parametrize("name", ["a.mp4", "a.txt", "a.png", "a.mcap", "a.db3"])
@pytest.mark.parametrize("content", [None, b"", b"dive notes\n" * 500, png(0)[:50]], ids=range(4))
def test_bad_files_get_one_line_and_no_noise(tmp_path, capfd, caplog, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: [^\n]+$"):
        open_recording(tmp_path / name)
    assert (capfd.readouterr().err, caplog.messages) == ("", [])


@pytest.mark.parametrize("name", ["a.m3u8", "a.mp4"])
@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://127.0.0.1:{port}/a.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile real.mp4\n",
        "v=0\nc=IN IP4 127.0.0.1\nm=video {port} RTP/AVP 96\na=rtpmap:96 H264/90000\n",
    ],
    ids=["playlist", "concat", "sdp"],
)
def test_a_file_that_points_elsewhere_is_not_followed(tmp_path, name, text):
    write_video(tmp_path / "real.mp4", [0])
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        (tmp_path / name).write_text(text.format(port=server.getsockname()[1]))
        with pytest.raises(InputError, match="not a readable video"):
            open_recording(tmp_path / name)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_folder_of_images(tmp_path, caplog, capfd):
    files = {"f10.png": png(10), "F2.PNG": png(2), "f3.png": png(3)[:50], "._f1.png": b"x", "log.txt": b"x"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    recording = open_recording(tmp_path, fps=4)
    assert [(f.name, f.stamp_ns) for f in recording] == [("F2.PNG", 0), ("f10.png", SECOND // 2)]
    assert recording.frame_count == 3
    assert caplog.messages == [f"{tmp_path / 'f3.png'}: not a readable image; skipped"]
    assert capfd.readouterr().err == ""
    assert shades_and_seconds(open_recording(tmp_path / "f10.png")) == [(10, 0)]


def test_bad_folders_and_options(tmp_path):
    with pytest.raises(InputError, match="no images"):
        open_recording(tmp_path)
    with pytest.raises(InputError, match="--topic"):
        open_recording(tmp_path, topic="/camera")
    for fps in (0, -1, float("nan"), float("inf")):
        with pytest.raises(InputError, match="--fps"):
            open_recording(tmp_path, fps=fps)


@pytest.mark.parametrize("storage", [StoragePlugin.MCAP, StoragePlugin.SQLITE3])
@pytest.mark.parametrize("topic", ["/camera", "/camera/compressed"])
def test_a_bag_as_a_folder_or_a_bare_file(tmp_path, storage, topic):
    bag = write_bag(tmp_path / "bag", [topic], storage=storage)
    for path in (bag, *bag.iterdir()):
        recording = open_recording(path)
        assert shades_and_seconds(recording) == [(1, 1), (2, 2), (3, 3)]
        assert recording.frame_count == 3


def test_the_bags_time_stands_in_for_zero_stamps(tmp_path):
    bag = write_bag(tmp_path / "bag", ["/camera"], [1, 2], stamped=False)
    assert shades_and_seconds(open_recording(bag)) == [(1, 101), (2, 102)]


def test_a_split_bag_with_and_without_its_metadata(tmp_path, caplog):
    bag = write_bag(tmp_path / "bag", ["/camera"], [1, 2])
    (write_bag(tmp_path / "more", ["/camera"], [3]) / "more.mcap").rename(bag / "bag_1.mcap")
    metadata = bag / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("  - bag.mcap\n", "  - bag.mcap\n  - bag_1.mcap\n"))
    assert shades_and_seconds(open_recording(bag)) == [(1, 1), (2, 2), (3, 3)]

    metadata.unlink()
    (bag / "bag_2.mcap").write_bytes((bag / "bag_1.mcap").read_bytes()[:200])
    assert shades_and_seconds(open_recording(bag)) == [(1, 1), (2, 2), (3, 3)]
    assert "bag_2.mcap: cut off" in caplog.text


@pytest.mark.parametrize(
    ("topics", "wanted"),
    [
        (["/a", "/b"], "b"),
        (["/o2exp/image_annotated", "/o2exp/image_raw"], None),
        (["/o2exp/image_annotated", "/camera/compressed"], None),
        (["/camera/compressed", "/camera"], None),
    ],
)
def test_the_topic_is_chosen(tmp_path, topics, wanted):
    assert shades_and_seconds(open_recording(write_bag(tmp_path / "bag", topics, [1]), topic=wanted)) == [
        (11, 1)
    ]


@pytest.mark.parametrize("wanted", [None, "/c"])
def test_an_unclear_topic_lists_the_choices(tmp_path, wanted):
    with pytest.raises(InputError, match="--topic one of /a, /b"):
        open_recording(write_bag(tmp_path / "bag", ["/a", "/b"]), topic=wanted)


def test_a_bag_with_nothing_to_show(tmp_path):
    with pytest.raises(InputError, match="no sensor_msgs Image"):
        open_recording(write_bag(tmp_path / "empty", ["/camera"], []))
    with pytest.raises(InputError, match="/depth, message 0: image encoding '16UC1'"):
        open_recording(write_bag(tmp_path / "depth", ["/depth"], encoding="16UC1"))


def test_images_and_data_sets_need_neither_av_nor_rosbags():
    code = (
        "import sys, o2exp_ros.sources.recording, o2exp_ros.sources.datasets;"
        "assert not {'av', 'rosbags', 'torch', 'rclpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


@pytest.mark.skipif("O2EXP_DATA" not in os.environ, reason="O2EXP_DATA does not name the real data")
def test_a_real_video(caplog):
    recording = open_recording(Path(os.environ["O2EXP_DATA"]) / "video" / "coral.mp4")
    assert [frame.bgr.shape for frame in recording] == [(360, 640, 3)] * recording.frame_count
    assert caplog.messages == []
