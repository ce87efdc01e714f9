"""The names among which the second look chooses."""

from pathlib import Path

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import yaml_document
from o2exp_ros.structures.classes import clean_name, name_key

BACKGROUND_HEADING = "background"
_SHIPPED = Path(__file__).with_suffix(".yaml")
_MAX_NAMES = 2000  # in a file; each takes 25 ms to embed


def _read(path: Path) -> dict[str, str]:
    with yaml_document(path) as document:
        if not (isinstance(document, dict) and document):
            raise InputError("holds no names; expected lines such as `molluscs: [queen conch, pen shell]`")
        headings: dict[str, str] = {}
        for heading, names in document.items():
            if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
                raise InputError(f"{heading} needs a list of names; put one that YAML misreads in quotes")
            headings |= {clean_name(name): name_key(str(heading)) for name in names}
        if len(headings) > _MAX_NAMES:
            raise InputError(f"holds {len(headings)} names; the most is {_MAX_NAMES}")
        return headings


def read_headings(added: str = "") -> dict[str, str]:
    """Each name's heading: the shipped vocabulary, and the file `added`, which may move a name too."""
    entries = [*_read(_SHIPPED).items(), *(_read(Path(added)).items() if added else ())]
    return dict({name_key(name): (name, heading) for name, heading in entries}.values())
