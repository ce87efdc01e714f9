"""What people have said of a mission. It follows from their decisions, and changes no sample or model."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from o2exp_ros.structures.classes import ClassInfo, Origin, Status, name_key


@dataclass(frozen=True)
class Transect:
    recording: int
    name: str
    start_ns: int
    end_ns: int | None = None  # while it is open

    def holds(self, stamp_ns: int) -> bool:
        return self.start_ns <= stamp_ns and (self.end_ns is None or stamp_ns < self.end_ns)


@dataclass
class Review:
    names: dict[int, str] = field(default_factory=dict)
    merged: dict[int, int] = field(default_factory=dict)  # into this class
    rejected: set[int] = field(default_factory=set)
    looked_at: set[int] = field(default_factory=set)
    sites: dict[int, str] = field(default_factory=dict)  # by recording
    transects: list[Transect] = field(default_factory=list)

    @staticmethod
    def of(decisions: Iterable[tuple[str, list[Any], int]]) -> "Review":
        review = Review()
        for action, facts, recording in decisions:
            review._apply(action, facts, recording)
        return review

    def _apply(self, action: str, facts: list[Any], recording: int) -> None:
        if action in ("rename", "merge", "reject", "approve"):
            self.looked_at.add(facts[0])
        match action, facts:
            case "rename", [label, name]:
                self.names[label] = name
            case "merge", [label, into]:
                self.merged[label] = into
                self.rejected.discard(label)
            case "reject", [label]:
                self.rejected.add(label)
                self.merged.pop(label, None)
            case "site", [name]:
                self.sites[recording] = name
            case "start_transect", [name, stamp_ns]:
                self.transects.append(Transect(recording, name, stamp_ns))
            case "end_transect", [stamp_ns]:
                running = self.open_transect(recording)
                self.transects = [replace(t, end_ns=stamp_ns) if t is running else t for t in self.transects]

    def transects_of(self, recording: int) -> list[Transect]:
        return [transect for transect in self.transects if transect.recording == recording]

    def open_transect(self, recording: int) -> Transect | None:
        return next((transect for transect in self.transects_of(recording) if transect.end_ns is None), None)

    def _reviewed(self, info: ClassInfo, rolled_back: Collection[int]) -> ClassInfo:
        """A class that was merged into one since rolled back stands alone again."""
        if info.id in rolled_back:
            return replace(info, status=Status.ROLLED_BACK)
        label, passed = info.id, {info.id, *rolled_back}
        while label in self.merged and self.merged[label] not in passed:
            passed.add(label := self.merged[label])
        if label in self.rejected:
            return replace(info, status=Status.REJECTED)
        return info if label == info.id else replace(info, status=Status.MERGED, merged_into=label)

    def applied(self, classes: Sequence[ClassInfo], rolled_back: Collection[int]) -> tuple[ClassInfo, ...]:
        applied, taken = [], set()
        for info in (self._reviewed(info, rolled_back) for info in classes):
            name = self.names.get(info.id, info.name)
            if info.status == Status.ACTIVE:
                while name_key(name) in taken:  # a class that has come back may find its name in use
                    name += f" ({info.id})"
                taken.add(name_key(name))
            applied.append(
                replace(info, name=name, suggestions=() if info.id in self.names else info.suggestions)
            )
        return tuple(applied)

    def standing(self, info: ClassInfo) -> str:
        """Where a class's name came from, in words."""
        if info.id in self.names or info.origin == Origin.TAUGHT:
            return "named by a person"
        if info.origin == Origin.BASE:
            return "from the base model"
        return "approved by a person" if info.id in self.looked_at else "not reviewed"
