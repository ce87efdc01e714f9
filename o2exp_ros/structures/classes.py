"""Classes, and the labels that are not classes."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.structures.detections import Detections

UNKNOWN = -1  # in an array of class ids, an object that has no class
# Targets of training and scoring. No detection or sample has them.
BACKGROUND = -2  # not an object
IGNORED = -3  # neither rewarded nor punished

UNKNOWN_NAME = "unknown"
MAX_CLASSES = 200
_LONGEST_NAME = 80


class Origin(StrEnum):
    BASE = auto()
    DISCOVERED = auto()
    TAUGHT = auto()


class Status(StrEnum):
    ACTIVE = auto()
    MERGED = auto()
    REJECTED = auto()
    ROLLED_BACK = auto()


@dataclass(frozen=True)
class ClassInfo:
    id: int
    name: str
    origin: Origin
    status: Status = Status.ACTIVE
    merged_into: int | None = None
    suggestions: tuple[str, ...] = field(default=(), compare=False)  # of names, until a person gives one

    @property
    def caption(self) -> str:
        """Its name, and the first suggestion as a question."""
        return f"{self.name} ({self.suggestions[0]}?)" if self.suggestions else self.name

    @property
    def counts_as(self) -> int:
        """Its own id, that of the class which it was merged into, or UNKNOWN."""
        if self.status == Status.ACTIVE:
            return self.id
        return UNKNOWN if self.merged_into is None else self.merged_into


def listed(classes: Iterable[ClassInfo]) -> tuple[ClassInfo, ...]:
    """Those that review has left standing."""
    return tuple(info for info in classes if info.status == Status.ACTIVE)


def as_trained(classes: Iterable[ClassInfo]) -> tuple[ClassInfo, ...]:
    """BSDet keeps merged and rejected classes apart, so that they are told from others and can come back."""
    return tuple(c if c.status == Status.ROLLED_BACK else ClassInfo(c.id, c.name, c.origin) for c in classes)


def reviewed(found: Detections, classes: Sequence[ClassInfo]) -> Detections:
    """With merged classes under their new label, and without what was rejected or rolled back."""
    labels = np.array([*(info.counts_as for info in classes), UNKNOWN])[found.labels]  # UNKNOWN is the last
    return replace(found, labels=labels)[(labels != UNKNOWN) | (found.labels == UNKNOWN)]


def label_names(classes: tuple[ClassInfo, ...]) -> dict[int, str]:
    return {info.id: info.name for info in listed(classes)} | {UNKNOWN: UNKNOWN_NAME}


def with_discovered(classes: tuple[ClassInfo, ...], count: int) -> tuple[ClassInfo, ...]:
    """The classes followed by `count` new ones, each with the next id and the next free `novel_N` name."""
    taken, first = (
        {info.name for info in classes},
        1 + sum(info.origin == Origin.DISCOVERED for info in classes),
    )
    free = [name for n in range(first, first + len(classes) + count) if (name := f"novel_{n}") not in taken]
    return classes + tuple(ClassInfo(len(classes) + n, free[n], Origin.DISCOVERED) for n in range(count))


def name_key(name: str) -> str:
    """Names that differ in case, spacing or the coding of accents are one name."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def with_taught(classes: tuple[ClassInfo, ...], names: Iterable[str]) -> tuple[ClassInfo, ...]:
    """The classes followed by one for each name that is not among them."""
    taken = {name_key(info.name) for info in classes if info.counts_as >= 0} | {UNKNOWN_NAME}
    for name in names:
        if name_key(name) not in taken:
            taken.add(name_key(name))
            classes += (ClassInfo(len(classes), name, Origin.TAUGHT),)
            if len(classes) > MAX_CLASSES:
                raise InputError(f"the labels name too many classes: a model can be taught {MAX_CLASSES}")
    return classes


def label_of(classes: tuple[ClassInfo, ...], name: str) -> int:
    """UNKNOWN if no class has the name."""
    named = (info for info in (*listed(classes), *classes) if name_key(info.name) == name_key(name))
    return next((info.counts_as for info in named if info.counts_as >= 0), UNKNOWN)


def clean_name(text: str) -> str:
    """A name that a person has typed, in any script."""
    name = unicodedata.normalize("NFC", " ".join(text.split()))
    if not 0 < len(name) <= _LONGEST_NAME or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise InputError(f"a name needs 1 to {_LONGEST_NAME} characters, and no control codes")
    return name
