"""A camera for the benchmarks: footage encoded once as 1080p30 H.264, then replayed as RTP on loopback."""

import socket
import struct
import time
from collections.abc import Iterable, Iterator
from itertools import count, cycle

import av
import cv2
import numpy as np

from o2exp_ros.sim.autopilot import Autopilot

FPS, SIZE_WH = 30, (1920, 1080)
_BITS_PER_S = 10_000_000
_PAYLOAD_BYTES = 1400
_FU_A = 28


def encoded(pictures: Iterable[np.ndarray]) -> list[bytes]:
    """Each picture's access unit: High profile with no B-frames, and a key frame each second."""
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height = SIZE_WH
    encoder.pix_fmt, encoder.framerate, encoder.bit_rate = "yuv420p", FPS, _BITS_PER_S
    encoder.options = {"preset": "superfast", "tune": "zerolatency", "g": str(FPS), "threads": "1"}
    frames = (av.VideoFrame.from_ndarray(cv2.resize(bgr, SIZE_WH), format="bgr24") for bgr in pictures)
    return [bytes(packet) for frame in frames for packet in encoder.encode(frame)]


def _payloads(unit: bytes) -> Iterator[bytes]:
    for nal in filter(None, (part.rstrip(b"\0") for part in unit.split(b"\0\0\1"))):
        if len(nal) <= _PAYLOAD_BYTES:
            yield nal
            continue
        for start in range(1, len(nal), _PAYLOAD_BYTES):
            ends = (start == 1) << 7 | (start + _PAYLOAD_BYTES >= len(nal)) << 6
            yield bytes([nal[0] & 0xE0 | _FU_A, ends | nal[0] & 0x1F]) + nal[start : start + _PAYLOAD_BYTES]


def replay(units: list[bytes], port: int) -> Iterator[float]:
    """Sends the pictures round and round at the camera's rate, and yields when each was complete."""
    pictures, sequence, due = [list(_payloads(unit)) for unit in units], 0, time.monotonic()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for number, payloads in enumerate(cycle(pictures)):
            due += 1 / FPS
            time.sleep(max(0, due - time.monotonic()))
            for place, payload in enumerate(payloads, 1):
                sequence, marker = (sequence + 1) % 2**16, (place == len(payloads)) << 7
                header = struct.pack(">BBHII", 0x80, marker | 96, sequence, number * 90_000 // FPS % 2**32, 1)
                sent = time.time()
                sender.sendto(header + payload, ("127.0.0.1", port))
            yield sent


def report_flight(port: int) -> None:
    """Sends the simulated vehicle's MAVLink, for ever."""
    autopilot = Autopilot()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for step in count():
            sender.sendto(autopilot.datagram(step / 20), ("127.0.0.1", port))
            time.sleep(1 / 20)
