"""Which stretches of a replayed dive have been seen, so that a loop is not taken for more of it."""

_LONGEST_GAP_NS = 60 * 10**9


class Spans:
    def __init__(self) -> None:
        self._spans: list[list[int]] = []  # first and last stamp; the one last added to comes last

    def is_new(self, stamp_ns: int) -> bool:
        """Whether the stamp lies outside all that came before. From now on it does not."""
        if any(first <= stamp_ns <= last for first, last in self._spans):
            return False
        if self._spans and 0 < stamp_ns - self._spans[-1][1] <= _LONGEST_GAP_NS:
            self._spans[-1][1] = stamp_ns
        else:
            self._spans.append([stamp_ns, stamp_ns])
        return True
