import queue
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from itertools import chain
from types import SimpleNamespace

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources import stream
from o2exp_ros.sources.rtp import Depacketizer
from o2exp_ros.sources.stream import check_stream_url, stream_frames

PATIENCE_S = 20
START_CODE = b"\0\0\0\1"


def rtp_packets(shades):
    """For each shade, the RTP packets that FFmpeg makes of a key frame with that shade in its top half."""
    packets, pictures = [], []
    sink = SimpleNamespace(write=lambda data: packets.append(bytes(data)))
    noise = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    with av.open(
        sink, "w", format="rtp", options={"packetsize": "600", "rtpflags": "skip_rtcp"}
    ) as container:
        video = container.add_stream("libx264", 30, options={"tune": "zerolatency", "g": "1", "threads": "1"})
        video.codec_context.width, video.codec_context.height = 96, 64
        for shade in shades:
            noise[:32] = shade
            container.mux(video.encode(av.VideoFrame.from_ndarray(noise, "bgr24")))
            pictures.append(packets.copy())
            packets.clear()
    return pictures


def shade_of(frame):
    return round(frame.bgr[: len(frame.bgr) // 4].mean() / 10) * 10


def udp_socket(port=0):
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    udp.bind(("127.0.0.1", port))
    return udp


@pytest.fixture
def port():
    with udp_socket() as udp:
        return udp.getsockname()[1]


@contextmanager
def receiving(url, long_side=None):
    frames, stop = queue.Queue(), threading.Event()
    thread = threading.Thread(
        target=lambda: [frames.put(frame) for frame in stream_frames(url, stop, long_side)]
    )
    thread.start()
    try:
        yield frames
    finally:
        stop.set()
        thread.join(PATIENCE_S)
    assert not thread.is_alive()


def send_until_seen(sender, port, shade, frames):
    (packets,) = rtp_packets([shade])
    for _ in range(PATIENCE_S * 10):
        for packet in packets:
            sender.sendto(packet, ("127.0.0.1", port))
        with suppress(queue.Empty):
            if shade_of(frame := frames.get(timeout=0.1)) == shade:
                return frame
    pytest.fail(f"no frame of shade {shade} came")


def test_udp_holds_nothing_back_survives_a_restart_and_never_answers(port, monkeypatch):
    monkeypatch.setattr(stream, "_SILENCE_S", 0.2)
    before = time.time_ns()
    with udp_socket() as sender, receiving(f"udp://127.0.0.1:{port}") as frames:
        first = send_until_seen(sender, port, 50, frames)
        assert first.bgr.shape == (64, 96, 3)
        assert before < first.stamp_ns < time.time_ns()

        time.sleep(0.4)
        for packet in (b"", b"junk", b"\x80\x60" + bytes(10) + b"\x65junk", *rtp_packets([200])[0]):
            sender.sendto(packet, ("127.0.0.1", port))
        while shade_of(frames.get(timeout=PATIENCE_S)) != 200:
            pass

        sender.setblocking(False)
        with pytest.raises(BlockingIOError):
            sender.recv(1)
    udp_socket(port).close()


def test_frames_are_scaled_and_a_decoder_that_falls_behind_drops_its_backlog(port, monkeypatch):
    stuck, freed, decode = threading.Event(), threading.Event(), stream._decode

    def slow_decode(*arguments):
        stuck.set()
        assert freed.wait(PATIENCE_S)
        return decode(*arguments)

    with udp_socket() as sender, receiving(f"udp://127.0.0.1:{port}", 48) as frames:
        assert send_until_seen(sender, port, 50, frames).bgr.shape == (32, 48, 3)
        monkeypatch.setattr(stream, "_decode", slow_decode)
        for packet in chain(*rtp_packets([50, 100, 100])):
            sender.sendto(packet, ("127.0.0.1", port))
        assert stuck.wait(PATIENCE_S)
        time.sleep(0.6)
        freed.set()
        shades = []
        while 200 not in shades:
            for packet in rtp_packets([200])[0]:
                sender.sendto(packet, ("127.0.0.1", port))
            shades.append(shade_of(frames.get(timeout=PATIENCE_S)))
        assert 100 not in shades


def test_stop_ends_the_wait_for_a_sender(port):
    with receiving(f"udp://127.0.0.1:{port}") as frames:
        time.sleep(0.2)
    assert frames.empty()


def test_a_busy_port_is_never_shared():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as other:
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        other.bind(("127.0.0.1", 0))
        url = f"udp://127.0.0.1:{other.getsockname()[1]}"
        with pytest.raises(InputError, match="in use"):
            check_stream_url(url)
        with pytest.raises(InputError, match="in use"):
            next(stream_frames(url, threading.Event()))
    check_stream_url(url)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "udp://127.0.0.1",
        "udp://:5620",
        "udp://127.0.0.1:0",
        "udp://127.0.0.1:99999",
        "udp://127.0.0.1:5620?listen",
        "http://127.0.0.1:5620",
        "rtsp://",
        "rtsp://[/video",
        "rtsp://pilot:secret@127.0.0.1:port/video",
    ],
)
def test_a_malformed_url(url):
    with pytest.raises(InputError, match="expected udp://ADDRESS:PORT") as caught:
        check_stream_url(url)
    assert "secret" not in str(caught.value)


def serve_rtsp(connection, pictures):
    """Answers one client, plays the pictures over TCP, and stays silent until the client leaves."""
    # The title is sent in Latin-1, so it is not valid UTF-8.
    sdp = "v=0\r\ns=Caméra\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
    connection.settimeout(PATIENCE_S)
    with connection, connection.makefile("r") as requests, suppress(OSError):
        while method := requests.readline().partition(" ")[0]:
            headers = dict(line.split(": ", 1) for line in iter(lambda: requests.readline().strip(), ""))
            body = sdp if method == "DESCRIBE" else ""
            connection.sendall(
                f"RTSP/1.0 200 OK\r\nCSeq: {headers['CSeq']}\r\nSession: 1\r\nContent-Length: {len(body)}\r\n"
                f"Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n{body}".encode("latin-1")
            )
            if method == "PLAY":
                for packet in (packet for packets in pictures for packet in packets):
                    connection.sendall(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
                while connection.recv(4096):
                    pass


def test_rtsp_reconnects_and_drops_the_held_back_picture(monkeypatch):
    monkeypatch.setattr(stream, "_SILENCE_S", 0.5)
    monkeypatch.setattr(stream, "_RETRY_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE_S)
        with receiving(f"rtsp://127.0.0.1:{server.getsockname()[1]}/video") as frames:
            server.accept()[0].close()
            for shade in (50, 100):
                serve_rtsp(server.accept()[0], rtp_packets([shade] * 10 + [250]))
            server.close()
    assert {shade_of(frame) for frame in frames.queue} == {50, 100}


def rtp(payload, sequence, *, timestamp=0, last=False, dressed=False):
    """`dressed` adds a CSRC, a header extension and padding."""
    header = struct.pack(">BBHII", 0xB1 if dressed else 0x80, 96 | last << 7, sequence & 0xFFFF, timestamp, 1)
    return header + bytes(4) + b"\0\0\0\1abcd" + payload + b"\0\0\3" if dressed else header + payload


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.binary(min_size=1, max_size=30), min_size=1, max_size=4),
    st.sampled_from([0, 65533]),
    st.booleans(),
)
def test_fragments_are_put_together(bodies, first, dressed):
    payloads = []
    for body in bodies:
        starts = range(0, len(body), 8)
        flags = [5 | (start == 0) << 7 | (start == starts[-1]) << 6 for start in starts]
        fragments = [bytes([0x7C, flag]) + body[at : at + 8] for flag, at in zip(flags, starts, strict=True)]
        payloads += fragments if len(fragments) > 1 else [b"\x65" + body]
    depacketizer = Depacketizer()
    units = [
        unit
        for index, payload in enumerate(payloads)
        for unit in depacketizer.push(
            rtp(payload, first + index, last=index == len(payloads) - 1, dressed=dressed)
        )
    ]
    assert units == [b"".join(START_CODE + b"\x65" + body for body in bodies)]


def test_a_lost_packet_costs_only_the_rest_of_its_picture():
    depacketizer = Depacketizer()
    assert depacketizer.push(rtp(b"\x7c\x85a", 1)) == []
    assert depacketizer.push(rtp(b"\x7c\x05c", 3)) == []
    assert depacketizer.push(rtp(b"\x78\0\2\x67s\0\2\x68p", 5, timestamp=1, last=True)) == [
        START_CODE + b"\x65a",
        START_CODE + b"\x67s" + START_CODE + b"\x68p",
    ]
    assert (depacketizer.received, depacketizer.lost) == (3, 2)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0x80, 0xBF), st.binary(min_size=8, max_size=40))))
def test_damaged_packets_raise_nothing(packets):
    depacketizer = Depacketizer()
    for flags, rest in packets:
        assert all(unit.startswith(START_CODE) for unit in depacketizer.push(bytes([flags, 0xE0]) + rest))
