"""A steady clock from stamps that may stand still, jump or go back."""

import statistics
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise

from o2exp_ros.structures.frame import Frame

_JITTER_NS = 10**9  # a larger step back is a reset
_MIN_JUMP_NS, _JUMP_PERIODS = 5 * 10**9, 20
_ASSUMED_PERIOD_NS = 10**8
_GAPS_KEPT = 31
_LOOK_AHEAD = 16  # frames, within which a stamp that jumped may come back


def _agree(stamp_ns: int, received_ns: int) -> bool:
    return received_ns > 0 and abs(stamp_ns - received_ns) < _JITTER_NS


class FrameClock:
    def __init__(self) -> None:
        self._gaps: deque[int] = deque(maxlen=_GAPS_KEPT)
        self._now: int | None = None
        self._given = self._received = self._offset = 0
        self._is_standing = False

    @property
    def period_ns(self) -> int:
        """The usual time between frames, which a stall does not change."""
        return statistics.median_low(self._gaps) if self._gaps else _ASSUMED_PERIOD_NS

    def _is_jump(self, gap_ns: int) -> bool:
        return not -_JITTER_NS <= gap_ns <= max(_MIN_JUMP_NS, _JUMP_PERIODS * self.period_ns)

    def tick(self, stamp_ns: int, received_ns: int = 0) -> int:
        """The next frame's time, which is always later. `received_ns` is by a second clock, if any."""
        now = stamp_ns + self._offset
        if self._now is not None:
            gap, witnessed = stamp_ns - self._given, received_ns - self._received
            has_witness = self._received > 0 and witnessed > 0 and not self._is_jump(witnessed)
            step = witnessed if has_witness else self.period_ns
            # Of two clocks, the one that keeps the usual pace is right.
            is_belied = has_witness and abs(witnessed - self.period_ns) < _JITTER_NS < abs(
                now - self._now - step
            )
            was_standing, self._is_standing = self._is_standing, gap == 0
            if self._is_standing:
                now = self._now + step
            elif _agree(stamp_ns, received_ns) and stamp_ns > self._now:
                now, self._offset = stamp_ns, 0
            elif is_belied or now < self._now - _JITTER_NS or (was_standing and now <= self._now):
                now = self._now + step
                self._offset = now - stamp_ns
            if now > self._now:
                self._gaps.append(now - self._now)
            now = max(now, self._now + 1)
        self._now, self._given, self._received = now, stamp_ns, received_ns
        return now


def _with_sound_start(frames: Iterator[Frame]) -> Iterator[Frame]:
    """The first stamps have no earlier ones to be judged by."""
    first = list(islice(frames, 3))
    if first and first[0].received_ns and not _agree(first[0].stamp_ns, first[0].received_ns):
        first += islice(frames, _LOOK_AHEAD)
        sound = next((n for n, frame in enumerate(first) if _agree(frame.stamp_ns, frame.received_ns)), 0)
        first[:sound] = (replace(frame, stamp_ns=frame.received_ns) for frame in first[:sound])
    if len(first) >= 3:
        one, two, three = (frame.stamp_ns for frame in first[:3])
        is_apart = three < one or two - one > max(_MIN_JUMP_NS, _JUMP_PERIODS * (three - two))
        if three > two and is_apart and abs(two - one) > _JITTER_NS:
            first[0] = replace(first[0], stamp_ns=max(0, 2 * two - three))
    return chain(first, frames)


def _without_strays(frames: Iterator[Frame], clock: FrameClock) -> Iterator[Frame]:
    """A stamp that the following frames do not bear out is replaced by the one before it."""
    ahead, last = deque[Frame](), None
    while frame := ahead.popleft() if ahead else next(frames, None):
        usual_ns = max(_JITTER_NS, 3 * clock.period_ns)
        if last is not None and not -_JITTER_NS <= (gap := frame.stamp_ns - last) <= usual_ns:
            ahead.extend(islice(frames, _LOOK_AHEAD - len(ahead)))
            # After a reset the stamps pass the old time again, but not in one leap.
            steps = pairwise([frame.stamp_ns, *(later.stamp_ns for later in ahead)])
            if any(
                0 < after - last < abs(gap) and abs(after - before) > _JITTER_NS for before, after in steps
            ):
                frame = replace(frame, stamp_ns=last)
        last = frame.stamp_ns
        yield frame


def on_steady_clock(frames: Iterator[Frame]) -> Iterator[Frame]:
    """A recording's frames, with rising stamps."""
    clock = FrameClock()
    for frame in _without_strays(_with_sound_start(frames), clock):
        yield replace(frame, stamp_ns=clock.tick(frame.stamp_ns, frame.received_ns))
