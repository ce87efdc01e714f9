import io
import socket
import threading

import av
import numpy as np
import pytest

from o2exp_ros.sim.rtp import RtpSender
from o2exp_ros.sim.seabed import Seabed

SIZE_WH = (320, 180)
SPS, PPS, STAP_A = 7, 8, 24


def udp_socket(port=0):
    listener = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        listener.bind(("127.0.0.1", port))
    except OSError:
        listener.close()
        raise
    return listener


@pytest.fixture
def port():
    """A free loopback port with a free one above it, which a receiver takes for RTCP."""
    for _ in range(20):
        with udp_socket() as first:
            number = first.getsockname()[1]
            try:
                udp_socket(number + 1).close()
            except OSError:
                continue
            return number
    pytest.fail("no free pair of ports")


@pytest.fixture(scope="module")
def picture():
    return Seabed(0, SIZE_WH).view(0).bgr


def nal_types(packet):
    payload = packet[12:]
    if payload[0] & 31 != STAP_A:
        return [payload[0] & 31]
    types, rest = [], payload[1:]
    while rest:
        types.append(rest[2] & 31)
        rest = rest[2 + int.from_bytes(rest[:2], "big") :]
    return types


def test_a_receiver_that_joins_late_gets_the_picture(port, picture):
    sdp = f"v=0\nc=IN IP4 127.0.0.1\nm=video {port} RTP/AVP 96\na=rtpmap:96 H264/90000\n"
    options = {"protocol_whitelist": "udp,rtp", "localaddr": "127.0.0.1", "analyzeduration": "100000"}
    done = threading.Event()
    with RtpSender(port, SIZE_WH, 10) as sender:
        for _ in range(5):
            sender.send(picture)

        def stream():
            while not done.wait(0.02):
                sender.send(picture)

        thread = threading.Thread(target=stream)
        thread.start()
        try:
            with av.open(io.BytesIO(sdp.encode()), format="sdp", options=options, timeout=20) as container:
                received = next(container.decode(video=0)).to_ndarray(format="bgr24")
        finally:
            done.set()
            thread.join()
    assert received.shape == picture.shape
    assert np.abs(received.astype(int) - picture).mean() < 4


def test_each_frame_leaves_at_once_with_parameter_sets_every_second(picture):
    stamps, with_parameter_sets = [], []
    with udp_socket() as listener, RtpSender(listener.getsockname()[1], SIZE_WH, 5) as sender:
        listener.settimeout(10)
        for index in range(11):
            sender.send(picture)
            packets = [listener.recv(2048)]
            while not packets[-1][1] & 0x80:  # the marker bit ends a frame
                packets.append(listener.recv(2048))
            assert {packet[1] & 0x7F for packet in packets} == {96}
            stamps.append(int.from_bytes(packets[0][4:8], "big"))
            if {SPS, PPS} <= {kind for packet in packets for kind in nal_types(packet)}:
                with_parameter_sets.append(index)
    assert with_parameter_sets == [0, 5, 10]
    assert set(np.diff(stamps) % 2**32) == {90000 // 5}


def test_a_picture_of_another_size_is_refused(port, picture):
    with RtpSender(port, SIZE_WH, 10) as sender, pytest.raises(ValueError, match="shape"):
        sender.send(picture[:100])


@pytest.mark.parametrize(
    ("setting", "message"), [({"port": 0}, "port"), ({"size_wh": (321, 180)}, "even"), ({"fps": 0}, "fps")]
)
def test_bad_settings_are_refused(port, setting, message):
    with pytest.raises(ValueError, match=message):
        RtpSender(**{"port": port, "size_wh": SIZE_WH, "fps": 10} | setting)
