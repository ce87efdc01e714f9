"""What the simulated vehicle shows in the demo, and when.

The truth is used here only to report what the graph called each kind and where it placed it.
"""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator

import numpy as np

from o2exp_ros.sim.autopilot import ground
from o2exp_ros.sim.scenarios import SCENARIOS
from o2exp_ros.sim.seabed import Seabed
from o2exp_ros.structures.detections import box_iou

MISSED = "not seen"
_SHOWING_S = 14.0  # of a scenario that only shows what was learned
_PATIENCE = 3  # updates that a scenario waits for its new kinds to be learned
_WAITS_FOR = {0: 2, 2: 3}  # by scenario: how many classes the dive is to have found by its end


class Story:
    def __init__(self) -> None:
        self.scenario = 0
        self.discovered = self.updates = 0  # the demo keeps these up to date
        self.seconds = 0.0  # into the dive, at the latest picture
        self._seabed = Seabed()
        self._places: dict[int, np.ndarray] = {}  # of each animal
        self._shown: deque[tuple[int, int, np.ndarray, np.ndarray]] = deque(maxlen=100)
        self._called: list[dict[str, Counter[str]]] = [defaultdict(Counter) for _ in SCENARIOS]

    @property
    def caption(self) -> str:
        return f"Scenario {self.scenario + 1}: {SCENARIOS[self.scenario].title}"

    def pictures(self) -> Iterator[np.ndarray]:
        """The camera's view at each moment that it is asked for, until the last scenario ends."""
        start = time.monotonic()
        for number, scenario in enumerate(SCENARIOS):
            self.scenario, self._seabed.kinds = number, scenario.kinds
            began, earlier_updates = time.monotonic(), self.updates
            while not self._is_over(time.monotonic() - began, self.updates - earlier_updates):
                self.seconds = time.monotonic() - start
                view = self._seabed.view(self.seconds)
                whole = view.visible > 0.95
                places = ground(self.seconds, view.xyxy[whole].reshape(-1, 2, 2).mean(1))
                self._places.update(zip(view.ids[whole].tolist(), places, strict=True))
                truth = view.xyxy[whole] / view.bgr.shape[1]
                self._shown.append((time.time_ns(), number, truth, np.array(view.kinds)[whole]))
                yield view.bgr

    def _is_over(self, seconds: float, updates: int) -> bool:
        if self.scenario not in _WAITS_FOR:
            return seconds > _SHOWING_S
        return updates >= _PATIENCE or self.discovered >= _WAITS_FOR[self.scenario]

    def note(self, stamp_ns: int, xyxy: np.ndarray, names: list[str]) -> None:
        """Compare detections, in shares of the width, with the truth of the picture sent nearest then."""
        _, scenario, truth, kinds = min(self._shown, key=lambda shown: abs(shown[0] - stamp_ns))
        for kind, iou in zip(kinds.tolist(), box_iou(truth, xyxy), strict=True):
            self._called[scenario][kind][names[iou.argmax()] if (iou > 0.4).any() else MISSED] += 1

    @property
    def passed(self) -> int:
        """How many animals have been wholly in view."""
        return len(self._places)

    def misplacement(self, places: np.ndarray) -> np.ndarray:
        """Metres from each place (N, 2) to the nearest animal."""
        return np.linalg.norm(places[:, None] - np.array(list(self._places.values())), axis=2).min(1)

    def usual_names(self, scenario: int) -> dict[str, str]:
        """What the graph most often called each of a scenario's kinds."""
        called = self._called[scenario]
        return {
            kind: called[kind].most_common(1)[0][0] if called[kind] else MISSED
            for kind in SCENARIOS[scenario].kinds
        }
