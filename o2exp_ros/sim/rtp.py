"""The simulated vehicle's video link: H.264 over RTP/UDP, as a BlueROV2 sends it."""

from fractions import Fraction
from typing import Self

import av
import cv2
import numpy as np

PAYLOAD_TYPE = 96
PACKET_BYTES = 1400


class RtpSender:
    """Streams to a port of 127.0.0.1, whether or not anyone listens. The caller sets the pace.

    A key frame with its parameter sets goes out every second, so a receiver can join at any time.
    """

    def __init__(self, port: int, size_wh: tuple[int, int], fps: float) -> None:
        if not 0 < port < 65536:
            raise ValueError(f"port must be from 1 to 65535, not {port}")
        if any(side <= 0 or side % 2 for side in size_wh):
            raise ValueError(f"H.264 needs a positive, even width and height, not {size_wh}")
        if not fps > 0:
            raise ValueError(f"fps must be positive, not {fps}")
        self._shape = (size_wh[1], size_wh[0], 3)
        self._sent = 0
        # Plain udp:// with no RTCP, so that nothing is sent to the next port up.
        self._container = av.open(
            f"udp://127.0.0.1:{port}?pkt_size={PACKET_BYTES}&localaddr=127.0.0.1",
            "w",
            format="rtp",
            container_options={"payload_type": str(PAYLOAD_TYPE), "rtpflags": "skip_rtcp"},
        )
        self._stream = self._container.add_stream(
            "libx264",
            rate=Fraction(fps).limit_denominator(1001),
            options={
                "preset": "ultrafast",
                "tune": "zerolatency",
                "crf": "20",
                "threads": "1",
                "x264-params": f"keyint={max(1, round(fps))}:scenecut=0:repeat-headers=1",
            },
        )
        encoder = self._stream.codec_context
        encoder.width, encoder.height = size_wh
        encoder.pix_fmt = "yuv420p"

    def send(self, bgr: np.ndarray) -> None:
        """Encode one (H, W, 3) uint8 picture and send it at once."""
        if bgr.shape != self._shape or bgr.dtype != np.uint8:
            raise ValueError(f"expected a uint8 picture of shape {self._shape}, not {bgr.dtype} {bgr.shape}")
        yuv = np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420), np.uint8)
        frame = av.VideoFrame.from_ndarray(yuv, format="yuv420p")
        frame.pts = self._sent
        self._sent += 1
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
