"""`console`: serves the web console. It takes pictures from the graph only while a page asks for them."""

import math
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rclpy.subscription import Subscription
from sensor_msgs.msg import CompressedImage, Image
from std_srvs.srv import SetBool

import o2exp_ros.msg as msg
import o2exp_ros.srv as srv
from o2exp_ros.config.errors import InputError
from o2exp_ros.console.address import free_address
from o2exp_ros.console.app import AUTHOR, serve
from o2exp_ros.mission.actions import Request
from o2exp_ros.ros.clients import Service, ServiceError
from o2exp_ros.ros.conversions import drawable, filled, read_classes, review_request
from o2exp_ros.ros.graph_node import ERROR, LATCHED, OK, PICTURES, QUEUED, GraphNode, run_node
from o2exp_ros.ros.names import RESTART_DELAY_S
from o2exp_ros.sources.ros_image import image_to_bgr
from o2exp_ros.structures.classes import ClassInfo, clean_name
from o2exp_ros.structures.frame import fit, size_of
from o2exp_ros.survey.drawing import annotated

_WATCHED_S = 3.0  # after the last request for a picture
_PICTURE_WAIT_S = 1.0
_SILENT_S = 5.0
_RECENT, _FROZEN = 30, 8  # pictures
_SHOWN_SIDE = 960  # the labels are drawn at this size, to be sharp
_LOSSES = {msg.Condition.VIDEO_LOST: "Video lost", msg.Condition.TELEMETRY_LOST: "Telemetry lost"}


class Console(GraphNode):
    def __init__(self) -> None:
        super().__init__("console")
        self._folder = Path(str(self.parameter("mission", "", "The mission folder")))
        self._address = str(self.parameter("address", "", "ADDRESS:PORT; by default 127.0.0.1:8642"))
        self._classes: tuple[ClassInfo, ...] = ()
        self._statuses: dict[str, tuple[float, msg.NodeStatus]] = {}
        self._inputs: list[Subscription] = []
        self._images: deque[Image] = deque(maxlen=_RECENT)
        self._detected: deque[tuple[int, Image, msg.Boxes]] = deque(maxlen=_RECENT)
        self._frozen: deque[tuple[int, np.ndarray]] = deque(maxlen=_FROZEN)
        self._news, self._asked, self._update = threading.Condition(), -_WATCHED_S, msg.UpdateStatus()
        self._review, self._teach = Service(self, srv.Review, "review"), Service(self, srv.Teach, "teach")
        self._pause = Service(self, SetBool, "pause_sampling")
        self.create_subscription(msg.NodeStatus, "status", self._on_status, QUEUED)
        self.create_subscription(msg.ClassList, "classes", self._on_classes, LATCHED)
        self.create_subscription(msg.UpdateStatus, "update_status", self._on_update, LATCHED)
        self.every(0.25, self._follow_audience)
        self.in_background(self._serve)

    def _serve(self) -> None:
        while not self.stopping.is_set():
            try:
                self.report(OK, f"serving on {(address := free_address(self._address))}")
                serve(self._folder, address, self.review, self)
            except InputError as error:  # a busy port may come free
                self.report(ERROR, str(error))
                self.stopping.wait(RESTART_DELAY_S)

    def _on_classes(self, message: msg.ClassList) -> None:
        self._classes = read_classes(message)

    def _on_update(self, message: msg.UpdateStatus) -> None:
        self._update = message

    def _on_status(self, message: msg.NodeStatus) -> None:
        self._statuses[message.node] = time.monotonic(), message

    def _follow_audience(self) -> None:
        watched = time.monotonic() - self._asked < _WATCHED_S
        if watched and not self._inputs:
            self._inputs = [
                self.create_subscription(Image, "image_raw", self._on_image, PICTURES),
                self.create_subscription(msg.Boxes, "boxes", self._on_detections, QUEUED),
            ]
        while not watched and self._inputs:
            self.destroy_subscription(self._inputs.pop())

    def _on_image(self, message: Image) -> None:
        self._images.append(message)

    def _on_detections(self, message: msg.Boxes) -> None:
        if image := next((i for i in reversed(self._images) if i.header.stamp == message.header.stamp), None):
            with self._news:
                self._detected.append((time.time_ns() // 1000, image, message))
                self._news.notify_all()

    # The web server's threads call the rest.

    def recording(self) -> int | None:
        return self._statuses["sample_buffer"][1].recording if "sample_buffer" in self._statuses else None

    def status(self) -> dict[str, Any]:
        alerts, fresh, skipping = [], {}, None
        for node, (heard, status) in sorted(self._statuses.copy().items()):
            if time.monotonic() - heard > _SILENT_S:
                alerts.append(
                    {"title": f"The {node} node is silent", "detail": "It is restarted if it has died."}
                )
                continue
            fresh[node] = status
            for condition in status.conditions:
                if condition.kind == condition.SKIPPING:
                    skipping = condition.message
                elif condition.kind in _LOSSES:
                    alerts.append({"title": _LOSSES[condition.kind], "detail": condition.message})
                elif condition.is_fault and node != "incremental_trainer":  # its news has a line of its own
                    alerts.append({"title": condition.message, "detail": ""})

        def figure(node: str, name: str) -> float | None:
            return None if node not in fresh or math.isnan(value := getattr(fresh[node], name)) else value

        return {
            "alerts": alerts,
            "depth": figure("telemetry", "depth"),
            "fps": figure("detector", "frames_per_second"),
            "next_update": figure("incremental_trainer", "seconds_to_update"),
            "paused": bool(figure("sample_buffer", "paused")),
            "skipping": skipping,
            "updating": self._update.state == self._update.RUNNING,
            "update": self._update.message,
        }

    def next_picture(self) -> tuple[int, bytes] | None:
        """The next annotated one, as a JPEG, with its number."""
        self._asked = time.monotonic()
        with self._news:
            if not self._news.wait(_PICTURE_WAIT_S):
                return None
            number, image, detections = self._detected[-1]
        bgr, classes = image_to_bgr(image), self._classes
        large = fit(bgr, _SHOWN_SIDE)
        drawn = annotated(
            large, drawable(detections, classes).rescaled(size_of(bgr), size_of(large)), classes
        )
        return number, cv2.imencode(".jpg", drawn, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()

    def freeze(self, number: int) -> bytes:
        """Keeps that picture, or the oldest if it has gone, and gives it with nothing drawn on it."""
        with self._news:
            if not self._detected:
                raise InputError("there is no video to freeze")
            image = next(image for n, image, _ in self._detected if n >= min(number, self._detected[-1][0]))
            self._frozen.append((number, bgr := image_to_bgr(image)))
        return cv2.imencode(".jpg", fit(bgr, _SHOWN_SIDE))[1].tobytes()

    def teach(self, number: int, shares: Sequence[float], name: str) -> None:
        if (bgr := dict(self._frozen.copy()).get(number)) is None:
            raise InputError("that frame is no longer kept; freeze another")
        if not shares or len(shares) % 4 or not all(0 <= share <= 1 for share in shares):
            raise InputError("drag a box around the animal first")
        xyxy = (np.reshape(shares, (-1, 2)) * bgr.shape[1::-1]).ravel().tolist()
        image = filled(CompressedImage(format="png"), cv2.imencode(".png", bgr)[1].tobytes())
        _ask(
            self._teach,
            srv.Teach.Request(
                image=image, xyxy=xyxy, names=[clean_name(name)] * (len(xyxy) // 4), author=AUTHOR
            ),
        )

    def pause(self, paused: bool) -> None:
        _ask(self._pause, SetBool.Request(data=paused))

    def review(self, request: Request) -> str:
        return str(_ask(self._review, review_request(request)).message)


def _ask(service: Service, request: Any) -> Any:
    try:
        return service(request)
    except ServiceError as error:
        raise InputError(str(error)) from error


def main() -> None:
    run_node(Console)


if __name__ == "__main__":
    main()
