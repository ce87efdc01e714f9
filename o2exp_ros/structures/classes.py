"""Classes, and the labels that are not classes."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace

from o2exp_ros.config.errors import InputError

# A label is a class's id, which is also its row in BSDet, or one of these.
UNKNOWN = -1  # an object of no class yet
BACKGROUND = -2  # not an object
IGNORED = -3  # in training, neither rewarded nor punished
FAMILIAR = -4  # among samples, an animal of a base class, kept for comparison

UNKNOWN_NAME = "unknown"
MAX_CLASSES = 200
_LONGEST_NAME = 80


@dataclass(frozen=True)
class ClassInfo:
    id: int
    name: str
    origin: str  # "base", "discovered" or "taught"
    # After review: the class that it was merged into, BACKGROUND if rejected, or UNKNOWN if rolled back.
    fate: int | None = None

    @property
    def counts_as(self) -> int:
        return self.id if self.fate is None else self.fate


def listed(classes: Iterable[ClassInfo]) -> tuple[ClassInfo, ...]:
    """Those that review has left standing."""
    return tuple(info for info in classes if info.fate is None)


def as_trained(classes: Iterable[ClassInfo]) -> tuple[ClassInfo, ...]:
    """BSDet keeps merged and rejected classes apart, so that they are told from others and can come back."""
    return tuple(info if info.fate == UNKNOWN else replace(info, fate=None) for info in classes)


def label_names(classes: tuple[ClassInfo, ...]) -> dict[int, str]:
    return {info.id: info.name for info in listed(classes)} | {UNKNOWN: UNKNOWN_NAME}


def with_discovered(classes: tuple[ClassInfo, ...], count: int) -> tuple[ClassInfo, ...]:
    """The classes followed by `count` new ones, each with the next id and the next free `novel_N` name."""
    taken, first = {info.name for info in classes}, 1 + sum(info.origin == "discovered" for info in classes)
    free = [name for n in range(first, first + len(classes) + count) if (name := f"novel_{n}") not in taken]
    return classes + tuple(ClassInfo(len(classes) + n, free[n], "discovered") for n in range(count))


def name_key(name: str) -> str:
    """Names that differ in case, spacing or the coding of accents are one name."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def with_taught(classes: tuple[ClassInfo, ...], names: Iterable[str]) -> tuple[ClassInfo, ...]:
    """The classes followed by one for each name that is not among them."""
    taken = {name_key(info.name) for info in classes if info.counts_as >= 0} | {UNKNOWN_NAME}
    for name in names:
        if name_key(name) not in taken:
            taken.add(name_key(name))
            classes += (ClassInfo(len(classes), name, "taught"),)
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
