"""`detclust`: sorts samples into classes, on request."""

from typing import Any

import numpy as np

import o2exp_ros.srv as srv
from o2exp_ros.config.process import release_memory
from o2exp_ros.discovery.new_classes import label_samples
from o2exp_ros.discovery.opinions import Opinions
from o2exp_ros.ros.conversions import read_samples
from o2exp_ros.ros.graph_node import GraphNode, run_node


class DetClust(GraphNode):
    def __init__(self) -> None:
        super().__init__("detclust")
        self.create_service(srv.Cluster, "cluster", self._cluster)

    def _cluster(self, request: Any, response: Any) -> Any:
        try:
            samples = read_samples(request.samples)
            stoniness = np.array(request.stoniness)
            logits = np.reshape(request.name_logits, (len(samples), len(request.name_meanings)))
            opinions = Opinions(logits, np.array(request.name_meanings)) if logits.size else None
            response.labels = label_samples(
                samples, stoniness, request.first_new_label, self.settings.cluster, opinions
            ).tolist()
        except (ValueError, IndexError) as error:
            response.error = f"malformed samples: {error}"
        release_memory()
        return response


def main() -> None:
    run_node(DetClust)


if __name__ == "__main__":
    main()
