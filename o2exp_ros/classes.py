"""Classes, and the labels that are not classes."""

from dataclasses import dataclass

# A label is a class's id, which is also its row in BSDet, or one of these.
UNKNOWN = -1  # an object of no class yet
BACKGROUND = -2  # not an object
IGNORED = -3  # in training, neither rewarded nor punished
FAMILIAR = -4  # among samples, an animal of a base class, kept for comparison

UNKNOWN_NAME = "unknown"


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
