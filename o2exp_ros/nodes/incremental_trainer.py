"""`incremental_trainer`: runs an update on a timer or on request, one at a time."""

import os
import threading
from typing import Any

import numpy as np
import torch
from std_srvs.srv import Trigger

import o2exp_ros.msg as msg
import o2exp_ros.srv as srv
from o2exp_ros.exploration.update import run_update
from o2exp_ros.nodes.base import LATCHED, OK, WARN, GraphNode, run_node
from o2exp_ros.nodes.messages import samples_message
from o2exp_ros.nodes.remote import RemoteMission, Service
from o2exp_ros.process import release_memory, share_cores, thread_count
from o2exp_ros.samples import Samples


class IncrementalTrainer(GraphNode):
    def __init__(self) -> None:
        super().__init__("incremental_trainer")
        share_cores()
        torch.set_num_threads(thread_count())
        os.nice(10)  # detection, and the pilot's own software, come first
        self._mission = RemoteMission(self)
        self._detclust = Service(self, srv.Cluster, "cluster")
        self._busy = threading.Lock()
        self._statuses = self.create_publisher(msg.UpdateStatus, "update_status", LATCHED)
        self._publish(msg.UpdateStatus.IDLE, f"updating every {self.settings.learn.period:g} s")
        self.create_timer(self.settings.learn.period, self._start)
        self.create_service(Trigger, "update_now", self._update_now)

    def _publish(self, state: str, message: str, new_classes: tuple[str, ...] = ()) -> None:
        stamp = self.get_clock().now().to_msg()
        self._statuses.publish(
            msg.UpdateStatus(stamp=stamp, state=state, message=message, new_classes=new_classes)
        )
        self.report(WARN if state == msg.UpdateStatus.DROPPED else OK, message)

    def _start(self) -> bool:
        if started := self._busy.acquire(blocking=False):
            self._publish(msg.UpdateStatus.RUNNING, "update started")
            self.in_background(self._update)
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

    def _update(self) -> None:
        outcome = run_update(self._mission, self._cluster, self.settings)
        release_memory()
        self._publish(outcome.state, outcome.message, outcome.new_classes)
        self._busy.release()


def main() -> None:
    run_node(IncrementalTrainer)


if __name__ == "__main__":
    main()
