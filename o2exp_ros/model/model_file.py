"""The model format: safetensors with a description and a checksum. Reading it needs no torch."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import ModelSettings
from o2exp_ros.structures.classes import ClassInfo, Origin

FORMAT_VERSION = 1
SHIPPED_MODEL = Path(__file__).parents[1] / "weights" / "base.safetensors"
EXEMPLARS = "exemplars/"  # what their arrays' names begin with
# The arrays of a calibrated model: the quantised trunk, and each detector's ranges.
TRUNK_GRAPH, TRUNK_WEIGHTS = "int8/trunk_graph", "int8/trunk_weights"
BSDET_RANGES, OPENSLD_RANGES = "int8/bsdet_ranges", "int8/opensld_ranges"
ROW_PER_CLASS = ("bsdet.vectors", "bsdet.negatives")
_LARGEST_BYTES = 2**31


@dataclass(frozen=True)
class ModelFile:
    """A whole model, or an update: the arrays that differ from the base model that it names."""

    arrays: dict[str, np.ndarray]
    settings: ModelSettings
    classes: tuple[ClassInfo, ...]
    base_checksum: str = ""  # empty in a whole model
    made_from: str = ""  # in a whole model that `updated` made, the base model's checksum

    @property
    def base_id(self) -> str:
        """The same for a base model and all its updates, which share the trunk."""
        return (self.base_checksum or self.made_from or self.checksum)[:12]

    def _description(self) -> str:
        classes = [{"id": info.id, "name": info.name, "origin": info.origin} for info in self.classes]
        return json.dumps({"settings": asdict(self.settings), "classes": classes, "base": self.base_checksum})

    @cached_property
    def checksum(self) -> str:
        return _checksum(self._description(), self.arrays)

    def to_bytes(self) -> bytes:
        metadata = {
            "o2exp_format": str(FORMAT_VERSION),
            "description": self._description(),
            "sha256": self.checksum,
        }
        return safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in self.arrays.items()}, metadata)

    def updated(self, update: "ModelFile") -> "ModelFile":
        """The whole model that an update of this one stands for. A model counts as an update of itself."""
        if update.checksum == self.checksum:
            return update
        if update.base_checksum != self.checksum:
            raise InputError("the model update was made from another base model")
        return replace(
            self, arrays=self.arrays | update.arrays, classes=update.classes, made_from=self.checksum
        )

    def with_classes(self, classes: tuple[ClassInfo, ...]) -> "ModelFile":
        """An update with the same weights, and the classes as reviewed."""
        if self.base_checksum or classes == self.classes:
            return replace(self, classes=classes)
        return ModelFile({}, self.settings, classes, self.checksum)

    def check_update(self, update: "ModelFile") -> None:
        """Refuse an update of this model that no detector could run."""
        for name, array in self.updated(update).arrays.items():
            shape = self.arrays.get(name, array).shape
            if name in ROW_PER_CLASS:
                shape = (len(update.classes), *shape[1:])
            if name.startswith(("bsdet.", "int8/")) and array.shape != shape:
                raise InputError(f"the update's {name} has the shape {array.shape}, not {shape}")
        if not all(np.isfinite(array).all() for array in update.arrays.values()):
            raise InputError("the update's weights are not finite")

    def without_exemplars(self) -> "ModelFile":
        """An update with only what detection needs. A whole model stays whole: updates name its checksum."""
        kept = {name: array for name, array in self.arrays.items() if not name.startswith(EXEMPLARS)}
        return replace(self, arrays=kept) if self.base_checksum else self

    def _exemplars(self, classes: int) -> dict[str, np.ndarray]:
        """Of the first so many classes."""
        groups = tuple(f"{EXEMPLARS}{label}/" for label in range(classes))
        return {name: array for name, array in self.arrays.items() if name.startswith(groups)}

    def thinned(self, later: "ModelFile") -> "ModelFile":
        """Without the exemplars that a later update has too."""
        shared = {
            n
            for n, array in later._exemplars(len(self.classes)).items()
            if np.array_equal(array, self.arrays.get(n, ()))
        }
        return replace(
            self, arrays={name: array for name, array in self.arrays.items() if name not in shared}
        )

    def filled(self, later: "ModelFile") -> "ModelFile":
        """What it was before it was `thinned`."""
        return replace(self, arrays=later._exemplars(len(self.classes)) | self.arrays)

    @staticmethod
    def from_bytes(data: bytes, name: str) -> "ModelFile":
        try:
            arrays = safetensors.numpy.load(data)
        except (safetensors.SafetensorError, KeyError, TypeError) as error:
            raise InputError(f"{name}: not an o2exp model, or cut short") from error
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")]).get("__metadata__", {})
        if "o2exp_format" not in header:
            raise InputError(f"{name}: not an o2exp model")
        if header["o2exp_format"] != str(FORMAT_VERSION):
            raise InputError(f"{name}: model format {header['o2exp_format']} needs a newer o2exp")
        if header.get("sha256") != _checksum(header.get("description", ""), arrays):
            raise InputError(f"{name}: the model is damaged (its checksum does not match)")
        description = json.loads(header["description"])
        classes = tuple(ClassInfo(c["id"], c["name"], Origin(c["origin"])) for c in description["classes"])
        return ModelFile(arrays, ModelSettings(**description["settings"]), classes, description["base"])

    @staticmethod
    def read(path: Path) -> "ModelFile":
        try:
            if path.stat().st_size > _LARGEST_BYTES:
                raise InputError(f"{path}: not an o2exp model (over 2 GB)")
            return ModelFile.from_bytes(path.read_bytes(), str(path))
        except OSError as error:
            raise InputError(f"{path}: cannot read the model: {error.strerror}") from error


def _checksum(description: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def read_whole_model(path: Path | None) -> ModelFile:
    """The model at `path`, by default the shipped one."""
    model = ModelFile.read(path or SHIPPED_MODEL)
    if model.base_checksum:
        raise InputError(f"{path}: holds only a mission's update; give the mission's folder")
    return model
