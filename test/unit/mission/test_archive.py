"""What a mission keeps of the streams, and bags, when they end badly."""

import time

import av
import numpy as np
import pytest

from o2exp_ros.mission import video_archive
from o2exp_ros.mission.video_archive import VideoArchive
from o2exp_ros.sources.recording import open_recording
from support.scenes import START_NS, views, write_bag

FRAME_NS = 10**8


def encoded(count, size_wh=(96, 64), codec="libx264"):
    encoder, rng = av.CodecContext.create(codec, "w"), np.random.default_rng(0)
    encoder.width, encoder.height = size_wh
    encoder.pix_fmt, encoder.framerate = "yuv420p", 10
    encoder.options = {"tune": "zerolatency", "g": "5", "sc_threshold": "0", "threads": "1"}
    pictures = (rng.integers(0, 256, (*size_wh[::-1], 3), np.uint8) for _ in range(count))
    return [
        bytes(packet)
        for bgr in pictures
        for packet in encoder.encode(av.VideoFrame.from_ndarray(bgr, "bgr24"))
    ]


def keep(folder, units, reserve_gb=0):
    archive = VideoArchive(folder, reserve_gb)
    for number, unit in enumerate(units):
        archive.add(unit, START_NS + number * FRAME_NS, "h264")
    return archive


def test_the_stream_is_kept_as_it_came_from_its_first_key_frame_with_its_times(tmp_path, monkeypatch):
    monkeypatch.setattr(video_archive, "_PART_NS", 12 * FRAME_NS)
    units = encoded(10)[2:] + encoded(20, (64, 48))
    keep(tmp_path, units).close()
    parts = sorted(tmp_path.iterdir())
    assert [part.name for part in parts] == ["2026-05-04_171541.300Z.ts", "2026-05-04_171542.800Z.ts"]
    with av.open(parts[0]) as video:
        assert all(unit in bytes(packet) for unit, packet in zip(units[3:18], video.demux(), strict=False))
    frames = list(open_recording(tmp_path))
    assert [frame.stamp_ns for frame in frames] == [START_NS + n * FRAME_NS for n in range(3, 28)]
    assert [frame.bgr.shape[1] for frame in frames] == [96] * 5 + [64] * 20


def test_it_can_be_read_after_a_power_cut(tmp_path):
    units = encoded(20)
    archive = keep(tmp_path, units)
    for _ in range(600):  # before it is closed
        if sum(path.stat().st_size for path in tmp_path.iterdir()) > sum(map(len, units)):
            break
        time.sleep(0.05)
    (part,) = tmp_path.iterdir()
    written = part.read_bytes()
    archive.close()
    (tmp_path / "2026-05-04_171540.000Z.ts").touch()
    for cut in (written[: len(written) // 2 + 77], written[: len(written) // 2] + bytes(4096)):
        part.write_bytes(cut)
        assert 8 <= len(list(open_recording(tmp_path))) <= 12


def test_video_leaves_the_disks_reserve_alone(tmp_path):
    archive = keep(tmp_path, encoded(3), reserve_gb=10**6)
    archive.close()
    assert "of the disk is free" in archive.trouble
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("tail", [b"", bytes(5000)], ids=["cut", "zeros"])
def test_a_cut_off_mcap_is_read_as_far_as_it_goes(tmp_path, caplog, tail):
    bag = write_bag(tmp_path / "bag", [views((), 1, 0)[0].bgr] * 60, 10)
    (bag / "metadata.yaml").unlink()
    whole = (bag / "bag.mcap").read_bytes()
    (bag / "bag.mcap").write_bytes(whole[: len(whole) * 3 // 4] + tail)
    assert 15 < len(list(open_recording(bag))) < 46
    assert "cut off" in caplog.text
