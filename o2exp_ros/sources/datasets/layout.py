"""Tells which format a file or folder holds, and reads it."""

from collections import Counter
from pathlib import Path

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources.datasets.coco import read_coco
from o2exp_ros.sources.datasets.voc import read_voc
from o2exp_ros.sources.datasets.yolo import NAME_FILES, read_yolo
from o2exp_ros.sources.images import list_files
from o2exp_ros.structures.dataset import Dataset

_YOLO_CONFIGS = {".yaml", ".yml", ".data"}
_SUBFOLDERS = ("annotations", "train", "vocdevkit")


def read_dataset(path: Path, images: Path | None = None) -> Dataset:
    """Reads a COCO file, a YOLO `data.yaml` or `obj.data`, or a folder of COCO, Pascal VOC or YOLO labels.

    `images` is the folder of the images, where they are not in a usual place near the labels.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if images is not None and not images.is_dir():
        raise InputError(f"{images}: no such folder of images")
    path, images = path.resolve(), images.resolve() if images else None
    labels = _find_labels(path) if path.is_dir() else path
    if labels.is_dir():
        dataset = read_voc(labels, images)
    elif labels.suffix.lower() == ".json":
        dataset = read_coco(labels, images)
    elif labels.suffix.lower() in _YOLO_CONFIGS or labels.name in NAME_FILES:
        dataset = read_yolo(labels, images)
    else:
        raise InputError(f"{path}: expected a COCO .json, a YOLO data.yaml or obj.data, or a folder")

    if not any(image.names for image in dataset.images):
        raise InputError(f"{labels}: the data set has no boxes")
    image, count = Counter(image.path for image in dataset.images).most_common(1)[0]
    if count > 1:
        raise InputError(f"{labels}: {count} entries label the same image, {image}")
    return dataset


def _find_labels(folder: Path) -> Path:
    found = _candidates(folder)
    if not found:
        raise InputError(
            f"{folder}: no data set here: expected a COCO .json, Pascal VOC .xml files, "
            "or a YOLO data.yaml, obj.data or classes.txt"
        )
    if len(found) > 1:
        names = ", ".join(str(path.relative_to(folder)) for path in found[:5])
        more = ", ..." if len(found) > 5 else ""
        raise InputError(f"{folder}: holds several sets of labels ({names}{more}); name the one to read")
    return found[0]


def _candidates(folder: Path) -> list[Path]:
    """The label files, or folders of XML files, nearest to the top of an export."""
    configs = list_files(folder, _YOLO_CONFIGS | {".json"})
    if configs := [path for path in configs if path.name != "notes.json"]:  # Label Studio's notes
        return configs
    if list_files(folder, {".xml"}):
        return [folder]
    try:
        subfolders = [p for p in sorted(folder.iterdir()) if p.is_dir() and not p.is_symlink()]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    nested = [p for p in subfolders if p.name.lower() in _SUBFOLDERS or p.name.startswith("VOC")]
    names = [place / name for place in (folder, folder / "labels") for name in NAME_FILES]
    found = [path for subfolder in nested for path in _candidates(subfolder)]
    return found or [path for path in names if path.is_file()][:1]
