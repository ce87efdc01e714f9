"""`incremental_trainer`: runs an update on a timer or on request, one at a time.

In between, it gives the waiting tracks their second look.
"""

import math
import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rclpy.clock import JumpThreshold, TimeJump
from rclpy.duration import Duration
from std_msgs.msg import Int64MultiArray
from std_srvs.srv import Trigger

import o2exp_ros.msg as msg
import o2exp_ros.srv as srv
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.process import release_memory, share_cores, thread_count
from o2exp_ros.config.settings import Settings
from o2exp_ros.discovery.opinions import Opinions
from o2exp_ros.inference.mask import read_mask
from o2exp_ros.learning.second_look import second_look
from o2exp_ros.learning.teaching import learn_lesson
from o2exp_ros.learning.update import Outcome, attempt, run_update
from o2exp_ros.ros.clients import RemoteMission, Service
from o2exp_ros.ros.conversions import samples_message
from o2exp_ros.ros.graph_node import LATCHED, OK, WARN, GraphNode, run_node
from o2exp_ros.structures.classes import ClassInfo
from o2exp_ros.structures.samples import Samples

_LOOK_EVERY_S = 10.0  # a track's crop changes often at first
_CUDA_ERROR = re.compile("CUDA|CUBLAS|CUDNN", re.IGNORECASE)


class IncrementalTrainer(GraphNode):
    def __init__(self) -> None:
        super().__init__("incremental_trainer")
        share_cores()
        torch.set_num_threads(thread_count())
        os.nice(10)  # detection, and the pilot's own software, come first
        Path("/proc/self/oom_score_adj").write_text("1000")  # and if memory runs out, this process goes first
        self._mission = RemoteMission(self)
        self._detclust = Service(self, srv.Cluster, "cluster")
        self._look = second_look(self.settings.look)
        self._busy = threading.Lock()
        self._statuses = self.create_publisher(msg.UpdateStatus, "update_status", LATCHED)
        self._publish(msg.UpdateStatus.IDLE, f"updating every {self.settings.learn.period:g} s")
        self._elapsed_ns = self._last_ns = 0
        back = JumpThreshold(min_forward=None, min_backward=Duration(nanoseconds=-1), on_clock_change=False)
        self._jumps = self.get_clock().create_jump_callback(back, post_callback=self._on_jump)
        self._deadline = math.inf
        self._lessons: list[int] = []
        self._tried: set[int] = set()  # a lesson that fails is tried again in the next period
        self.every(0.25, self._keep_time)
        self.create_subscription(Int64MultiArray, "lessons", self._on_lessons, LATCHED)
        self.create_service(Trigger, "update_now", self._update_now)
        self.in_background(self._look_meanwhile)

    def check(self, settings: Settings) -> None:
        read_mask(settings.sample.mask)

    def _look_meanwhile(self) -> None:
        def is_due_to_stop() -> bool:
            return self._busy.locked() or self.stopping.is_set()

        while self._look and not self.stopping.wait(_LOOK_EVERY_S):
            with suppress(OSError, InputError):  # an update tries again, and says what is wrong
                if not is_due_to_stop():
                    self._look.catch_up(self._mission, is_due_to_stop)

    def _publish(self, state: str, message: str, new_classes: Sequence[ClassInfo] = ()) -> None:
        status = msg.UpdateStatus(stamp=self.get_clock().now().to_msg(), state=str(state), message=message)
        status.new_classes, status.new_class_ids = [c.name for c in new_classes], [c.id for c in new_classes]
        self._statuses.publish(status)
        self.report(WARN if state == msg.UpdateStatus.DROPPED else OK, message)

    def _on_jump(self, jump: TimeJump) -> None:
        """So that the time on both sides of it counts, however soon it follows the last look at the clock."""
        if self._last_ns:
            self._last_ns += jump.delta.nanoseconds

    def _on_lessons(self, message: Int64MultiArray) -> None:
        self._lessons = list(message.data)

    def _keep_time(self) -> None:
        """Count the time that ROS's clock runs forward. A ROS timer starts again at each loop of a bag."""
        now_ns, period = self.get_clock().now().nanoseconds, self.settings.learn.period
        if self._last_ns:  # simulated time is zero until the first /clock
            self._elapsed_ns += max(0, now_ns - self._last_ns)
        self._last_ns = now_ns
        if (lesson := next((n for n in self._lessons if n not in self._tried), None)) is not None:
            if self._start(
                "learning what was taught", partial(learn_lesson, lesson, self._mission, self.settings)
            ):
                self._tried.add(lesson)
        elif self._elapsed_ns >= period * 1e9:
            self._elapsed_ns = 0
            if self._start_update():
                self._tried.clear()
        self.state.seconds_to_update = period - self._elapsed_ns / 1e9
        self.values["seconds to the next update"] = f"{self.state.seconds_to_update:.0f}"
        if time.monotonic() > self._deadline:
            self._deadline = math.inf
            self._publish(msg.UpdateStatus.DROPPED, "update dropped: it took longer than learn.timeout")
            self._restart()  # nothing else can end its thread

    def _start(self, words: str, work: Callable[[], Outcome]) -> bool:
        if started := self._busy.acquire(blocking=False):
            self._deadline = time.monotonic() + self.settings.learn.timeout
            self._publish(msg.UpdateStatus.RUNNING, words)
            self.in_background(partial(self._update, work))
        return started

    def _start_update(self) -> bool:
        return self._start(
            "update started", partial(run_update, self._mission, self._cluster, self.settings, self._look)
        )

    def _update_now(self, _: Any, response: Any) -> Any:
        response.success = self._start_update()
        response.message = "update started" if response.success else "an update is already running"
        return response

    def _cluster(
        self, samples: Samples, stoniness: np.ndarray, first_new_label: int, *, opinions: Opinions | None
    ) -> np.ndarray:
        request = srv.Cluster.Request(
            samples=samples_message(samples), stoniness=stoniness.tolist(), first_new_label=first_new_label
        )
        if opinions:
            request.name_logits.frombytes(opinions.logits.astype(np.float32).tobytes())
            request.name_meanings = opinions.meanings.tolist()
        return np.array(self._detclust(request).labels)

    def _update(self, work: Callable[[], Outcome]) -> None:
        outcome = attempt(work)
        self._deadline = math.inf
        release_memory()
        self._publish(outcome.state, outcome.message, outcome.new_classes)
        if isinstance(outcome.error, RuntimeError) and _CUDA_ERROR.search(str(outcome.error)):
            self._restart()  # a process cannot use the GPU again after such an error
        else:
            self._busy.release()

    def _restart(self) -> None:
        """The launcher starts the node again. The last status has time to be heard."""
        self.every(0.5, lambda: os._exit(1))


def main() -> None:
    run_node(IncrementalTrainer)


if __name__ == "__main__":
    main()
