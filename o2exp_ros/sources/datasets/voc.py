"""Pascal VOC: a folder with one XML file for each image."""

from pathlib import Path
from xml.etree import ElementTree

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources.datasets.common import (
    Box,
    ImageFinder,
    labelled_image,
    read_lines,
    read_text,
    to_numbers,
    usual_folders,
)
from o2exp_ros.sources.images import list_files
from o2exp_ros.structures.dataset import Dataset, LabelledImage


def read_voc(folder: Path, images: Path | None) -> Dataset:
    finder = ImageFinder(images, usual_folders(folder))
    labelled = tuple(_read_annotation(path, finder) for path in _training_files(folder))
    return Dataset(labelled, tuple(sorted({name for image in labelled for name in image.names})))


def _training_files(folder: Path) -> list[Path]:
    if folder.name == "Annotations":
        for name in ("train.txt", "trainval.txt"):
            split = folder.parent / "ImageSets" / "Main" / name
            if split.is_file():
                return [folder / f"{stem}.xml" for _, stem in read_lines(split)]
    return list_files(folder, {".xml"})


def _read_annotation(path: Path, finder: ImageFinder) -> LabelledImage:
    try:
        root = ElementTree.fromstring(read_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML: {error}") from error
    if root.tag != "annotation":
        raise InputError(f"{path}: not Pascal VOC: the root element is <{root.tag}>, not <annotation>")
    # The XML file's own name comes first, because <filename> goes stale when both files are renamed.
    try:
        image = finder.by_stem(Path(path.stem), str(path))
    except InputError:
        if not (written := root.findtext("filename", "").strip()):
            raise
        image = finder.by_name(written, str(path))
    objects = enumerate(root.findall("object"), start=1)
    return labelled_image(image, [_read_object(item, f"{path}, object {number}") for number, item in objects])


def _read_object(item: ElementTree.Element, where: str) -> Box:
    texts = []
    for tag in ("name", "bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax"):
        if not (text := item.findtext(tag, "").strip()):
            raise InputError(f"{where}: {tag} is missing")
        texts.append(text)
    xyxy = to_numbers(texts[1:], where)
    if xyxy[2] < xyxy[0] or xyxy[3] < xyxy[1]:
        raise InputError(f"{where}: xmax or ymax is less than xmin or ymin")
    return texts[0], xyxy
