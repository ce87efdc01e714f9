"""`incremental_trainer`: runs an update on a timer or on request, one at a time."""

import faulthandler
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from std_srvs.srv import Trigger

import o2exp_ros.msg as msg
import o2exp_ros.srv as srv
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.process import release_memory, share_cores, thread_count
from o2exp_ros.learning.teaching import one_shot, teach
from o2exp_ros.learning.update import Outcome, attempt, run_update
from o2exp_ros.ros.clients import RemoteMission, Service
from o2exp_ros.ros.conversions import samples_message
from o2exp_ros.ros.graph_node import LATCHED, OK, WARN, GraphNode, run_node
from o2exp_ros.sources.ros_image import compressed_to_bgr
from o2exp_ros.structures.classes import clean_name
from o2exp_ros.structures.samples import Samples

_LAST_RESORT_S = 30
_MAX_LESSONS = 10


class IncrementalTrainer(GraphNode):
    def __init__(self) -> None:
        super().__init__("incremental_trainer")
        share_cores()
        torch.set_num_threads(thread_count())
        os.nice(10)  # detection, and the pilot's own software, come first
        Path("/proc/self/oom_score_adj").write_text("1000")  # and if memory runs out, this process goes first
        self._mission = RemoteMission(self)
        self._detclust = Service(self, srv.Cluster, "cluster")
        self._busy = threading.Lock()
        self._statuses = self.create_publisher(msg.UpdateStatus, "update_status", LATCHED)
        self._publish(msg.UpdateStatus.IDLE, f"updating every {self.settings.learn.period:g} s")
        self._elapsed_ns = self._last_ns = 0
        self._deadline = math.inf
        self.every(0.25, self._keep_time)
        self._lessons: deque[tuple[np.ndarray, np.ndarray, list[str]]] = deque()
        self.create_service(srv.Teach, "teach", self._on_lesson)
        self.create_service(Trigger, "update_now", self._update_now)

    def _publish(self, state: str, message: str, new_classes: tuple[str, ...] = ()) -> None:
        stamp = self.get_clock().now().to_msg()
        self._statuses.publish(
            msg.UpdateStatus(stamp=stamp, state=state, message=message, new_classes=new_classes)
        )
        self.report(WARN if state == msg.UpdateStatus.DROPPED else OK, message)

    def _keep_time(self) -> None:
        """Count the time that ROS's clock runs forward. A ROS timer starts again at each loop of a bag."""
        now_ns, period = self.get_clock().now().nanoseconds, self.settings.learn.period
        if self._last_ns:  # simulated time is zero until the first /clock
            self._elapsed_ns += max(0, now_ns - self._last_ns)
        self._last_ns = now_ns
        if self._lessons:
            self._start()
        elif self._elapsed_ns >= period * 1e9:
            self._elapsed_ns = 0
            self._start()
        self.values["seconds to the next update"] = f"{period - self._elapsed_ns / 1e9:.0f}"
        if time.monotonic() > self._deadline:
            self._deadline = math.inf
            self._publish(msg.UpdateStatus.DROPPED, "update dropped: it took longer than learn.timeout")
            self.every(0.5, lambda: os._exit(1))  # only a restart can end its thread

    def _start(self) -> bool:
        if started := self._busy.acquire(blocking=False):
            self._deadline = time.monotonic() + self.settings.learn.timeout
            # For a hang that stops Python's own threads too.
            faulthandler.dump_traceback_later(self.settings.learn.timeout + _LAST_RESORT_S, exit=True)
            if self._lessons:
                lesson = self._lessons.popleft()
                words, work = f"learning {', '.join(dict.fromkeys(lesson[2]))}", partial(self._teach, *lesson)
            else:
                words, work = (
                    "update started",
                    partial(run_update, self._mission, self._cluster, self.settings),
                )
            self._publish(msg.UpdateStatus.RUNNING, words)
            self.in_background(partial(self._update, work))
        return started

    def _update_now(self, _: Any, response: Any) -> Any:
        response.success = self._start()
        response.message = "update started" if response.success else "an update is already running"
        return response

    def _cluster(self, samples: Samples, stoniness: np.ndarray, first_new_label: int) -> np.ndarray:
        request = srv.Cluster.Request(
            samples=samples_message(samples), stoniness=stoniness.tolist(), first_new_label=first_new_label
        )
        return np.array(self._detclust(request).labels)

    def _on_lesson(self, request: Any, response: Any) -> Any:
        try:
            names, xyxy = [clean_name(name) for name in request.names], np.array(request.xyxy, np.float32)
            if not names or xyxy.size != 4 * len(names) or not np.isfinite(xyxy).all():
                raise InputError("give one name, and four numbers, for each box")
            if len(self._lessons) >= _MAX_LESSONS:
                raise InputError(f"{_MAX_LESSONS} frames are waiting to be learned already")
            bgr = compressed_to_bgr(request.image)
            one_shot(bgr, xyxy.reshape(-1, 4), names, (), max(bgr.shape))  # to refuse bad boxes now
            self._lessons.append((bgr, xyxy.reshape(-1, 4), names))
        except InputError as error:
            response.error = str(error)
        return response

    def _teach(self, bgr: np.ndarray, xyxy: np.ndarray, names: list[str]) -> Outcome:
        snapshot = self._mission.snapshot()
        size = self._mission.model(snapshot.model_version, without_exemplars=True).settings.input_size
        return teach(one_shot(bgr, xyxy, names, snapshot.classes, size), self._mission, self.settings)

    def _update(self, work: Callable[[], Outcome]) -> None:
        outcome = attempt(work)
        self._deadline = math.inf
        faulthandler.cancel_dump_traceback_later()
        release_memory()
        self._publish(outcome.state, outcome.message, outcome.new_classes)
        self._busy.release()


def main() -> None:
    run_node(IncrementalTrainer)


if __name__ == "__main__":
    main()
