"""Classes, and the labels that are not classes."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from o2exp_ros.errors import InputError

# A label is a class's id, which is also its row in BSDet, or one of these.
UNKNOWN = -1  # an object of no class yet
BACKGROUND = -2  # not an object
IGNORED = -3  # in training, neither rewarded nor punished
FAMILIAR = -4  # among samples, an animal of a base class, kept for comparison

UNKNOWN_NAME = "unknown"
MOST_CLASSES = 200


@dataclass(frozen=True)
class ClassInfo:
    id: int
    name: str
    origin: str  # "base", "discovered" or "taught"


def label_names(classes: tuple[ClassInfo, ...]) -> dict[int, str]:
    return {info.id: info.name for info in classes} | {UNKNOWN: UNKNOWN_NAME}


def with_discovered(classes: tuple[ClassInfo, ...], count: int) -> tuple[ClassInfo, ...]:
    """The classes followed by `count` new ones, each with the next id and the first free `novel_N` name."""
    taken = {info.name for info in classes}
    free = [name for n in range(1, len(classes) + count + 1) if (name := f"novel_{n}") not in taken]
    return classes + tuple(ClassInfo(len(classes) + n, free[n], "discovered") for n in range(count))


def name_key(name: str) -> str:
    """Names that differ in case, spacing or the coding of accents are one name."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def with_taught(classes: tuple[ClassInfo, ...], names: Iterable[str]) -> tuple[ClassInfo, ...]:
    """The classes followed by one for each name that is not among them."""
    taken = {name_key(name) for name in label_names(classes).values()}
    for name in names:
        if name_key(name) not in taken:
            taken.add(name_key(name))
            classes += (ClassInfo(len(classes), name, "taught"),)
            if len(classes) > MOST_CLASSES:
                raise InputError(f"the labels name too many classes: a model can be taught {MOST_CLASSES}")
    return classes


def label_of(classes: tuple[ClassInfo, ...], name: str) -> int:
    """UNKNOWN if no class has the name."""
    return next((info.id for info in classes if name_key(info.name) == name_key(name)), UNKNOWN)
