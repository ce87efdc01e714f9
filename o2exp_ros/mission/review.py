"""What people have said of a mission. It follows from their actions, and changes no sample or model."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from o2exp_ros.structures.classes import BACKGROUND, UNKNOWN, ClassInfo, name_key


@dataclass(frozen=True)
class Transect:
    name: str
    start_ns: int
    end_ns: int | None = None  # while it is open

    def holds(self, stamp_ns: int) -> bool:
        return self.start_ns <= stamp_ns and (self.end_ns is None or stamp_ns < self.end_ns)


@dataclass
class Review:
    names: dict[int, str] = field(default_factory=dict)
    moved: dict[int, int] = field(default_factory=dict)  # to the class merged into, or BACKGROUND
    looked_at: set[int] = field(default_factory=set)
    removed_tracks: set[int] = field(default_factory=set)
    removed_samples: set[int] = field(default_factory=set)
    site: str = ""
    transects: list[Transect] = field(default_factory=list)

    @staticmethod
    def of(actions: Iterable[tuple[str, list[Any]]]) -> "Review":
        review = Review()
        for action, facts in actions:
            review._apply(action, facts)
        return review

    def _apply(self, action: str, facts: list[Any]) -> None:
        if action in ("rename", "merge", "reject", "approve"):
            self.looked_at.add(facts[0])
        match action, facts:
            case "rename", [label, name]:
                self.names[label] = name
            case "merge", [label, into]:
                self.moved[label] = into
            case "reject", [label]:
                self.moved[label] = BACKGROUND
            case "remove", [kind, number]:
                (self.removed_tracks if kind == "track" else self.removed_samples).add(number)
            case "site", [name]:
                self.site = name
            case "start_transect", [name, stamp_ns]:
                self.transects.append(Transect(name, stamp_ns))
            case "end_transect", [stamp_ns]:
                self.transects[-1] = replace(self.transects[-1], end_ns=stamp_ns)

    @property
    def open_transect(self) -> Transect | None:
        return next((transect for transect in self.transects if transect.end_ns is None), None)

    def applied(self, classes: Sequence[ClassInfo], rolled_back: Collection[int]) -> tuple[ClassInfo, ...]:
        """A class that was merged into one since rolled back stands alone again."""

        def fate(label: int) -> int:
            passed = {label, *rolled_back}
            while label in self.moved and self.moved[label] not in passed:
                passed.add(label := self.moved[label])
            return label

        reviewed, taken = [], set()
        for info in classes:
            name = self.names.get(info.id, info.name)
            if (to := UNKNOWN if info.id in rolled_back else fate(info.id)) == info.id:
                while name_key(name) in taken:  # a class that has come back may find its name in use
                    name += f" ({info.id})"
                taken.add(name_key(name))
            reviewed.append(replace(info, name=name, fate=None if to == info.id else to))
        return tuple(reviewed)

    def standing(self, info: ClassInfo) -> str:
        """Where a class's name came from, in words."""
        if info.id in self.names or info.origin == "taught":
            return "named by a person"
        if info.origin == "base":
            return "from the base model"
        return "approved by a person" if info.id in self.looked_at else "not reviewed"
