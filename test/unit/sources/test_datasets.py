import json
import os
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources.datasets import read_dataset

CLASSES = ("fish", "no", "sea star")
WIDTH, HEIGHT = 40, 20
JPEG = cv2.imencode(".jpg", np.zeros((HEIGHT, WIDTH, 3), np.uint8))[1].tobytes()
SCENES = {"a": [("fish", 2, 4, 12, 10), ("sea star", 0, 0, 40, 20)], "b.1": []}
NAMES = "\n".join(CLASSES) + "\n"
YAML_NAMES = f"names: [{', '.join(CLASSES)}]\n"


def coco(scenes, prefix=""):
    annotations = [
        {"image_id": index, "category_id": CLASSES.index(name) + 5, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for index, boxes in enumerate(scenes.values())
        for name, x1, y1, x2, y2 in boxes
    ]
    images = [{"id": index, "file_name": f"{prefix}{stem}.JPG"} for index, stem in enumerate(scenes)]
    categories = [{"id": index + 5, "name": name} for index, name in enumerate(CLASSES)]
    return json.dumps({"images": images, "categories": categories, "annotations": annotations}, indent=1)


def voc(scenes, folder):
    item = (
        "<object><name>{}</name>\n"
        "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    document = "<annotation><filename>stale.jpg</filename>{}</annotation>"
    return {
        f"{folder}/{stem}.xml": document.format("".join(item.format(*box) for box in boxes))
        for stem, boxes in scenes.items()
    }


def yolo(scenes, folder):
    def row(name, x1, y1, x2, y2):
        box = (x1 + x2) / 2 / WIDTH, (y1 + y2) / 2 / HEIGHT, (x2 - x1) / WIDTH, (y2 - y1) / HEIGHT
        return " ".join(map(str, (CLASSES.index(name), *box))) + "\n"

    return {f"{folder}/{stem}.txt": "".join(row(*box) for box in boxes) for stem, boxes in scenes.items()}


def listing(scenes, pattern):
    return "".join(pattern.format(stem) + "\n" for stem in scenes)


LAYOUTS = {  # the folder of the images, and the text files
    "coco beside": (".", lambda s: {"labels.json": coco(s, "C:\\dive\\")}),
    "coco 2017": ("train2017", lambda s: {"annotations/instances_train2017.json": coco(s)}),
    "coco cvat": ("images/default", lambda s: {"annotations/instances_default.json": coco(s)}),
    "coco roboflow": ("train", lambda s: {"train/_annotations.coco.json": coco(s), "valid/a.json": "{}"}),
    "voc flat": (".", lambda s: voc(s, ".")),
    "voc devkit": (
        "VOCdevkit/VOC2012/JPEGImages",
        lambda s: (
            voc(s | {"held out": []}, "VOCdevkit/VOC2012/Annotations")
            | {"VOCdevkit/VOC2012/ImageSets/Main/train.txt": listing(s, "{}")}
        ),
    ),
    "darknet": (
        "obj_train_data",
        lambda s: (
            yolo(s, "obj_train_data")
            | {"obj.data": "train = data/train.txt\nnames = data/obj.names\n", "obj.names": NAMES}
            | {"train.txt": listing(s, "data\\obj_train_data\\{}.JPG")}
        ),
    ),
    "ultralytics": (
        "images/train",
        lambda s: (
            yolo(s, "labels/train")
            | {"data.yaml": "path: ../gone\ntrain: images/train\nnames: {0: fish, 1: no, 2: sea star}"}
        ),
    ),
    "ultralytics list": (
        "images/train",
        lambda s: (
            yolo(s, "labels/train")
            | {
                "data.yaml": "train: train.txt\n" + YAML_NAMES,
                "train.txt": listing(s, "./images/train/{}.JPG"),
            }
        ),
    ),
    "roboflow": (
        "train/images",
        lambda s: yolo(s, "train/labels") | {"data.yaml": "train: ../train/images\n" + YAML_NAMES},
    ),
    "labelimg": (".", lambda s: yolo(s, ".") | {"classes.txt": NAMES}),
    "label studio": ("images", lambda s: yolo(s, "labels") | {"classes.txt": NAMES, "notes.json": "{}"}),
}


def write(root, layout, scenes=SCENES, *, windows=False, images=None):
    folder, texts = LAYOUTS[layout]
    files = {(images or root / folder) / f"{stem}.JPG": JPEG for stem in scenes}
    for name, text in texts(scenes).items():
        files[root / name] = text.replace("\n", "\r\n").encode("utf-8-sig") if windows else text.encode()
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7\xff")


def boxes_of(dataset):
    return {
        image.path.stem: [(n, *np.rint(box).tolist()) for n, box in zip(image.names, image.xyxy, strict=True)]
        for image in dataset.images
    }


def span(size):
    return st.lists(st.integers(0, size), min_size=2, max_size=2, unique=True).map(sorted)


box = st.builds(
    lambda n, x, y: (n, x[0], y[0], x[1], y[1]), st.sampled_from(CLASSES), span(WIDTH), span(HEIGHT)
)
scenes = st.dictionaries(
    st.from_regex(r"[a-zü][a-z0-9 .#]{0,3}[0-9]", fullmatch=True), st.lists(box), max_size=3
)


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=6, derandomize=True, deadline=None, database=None)
@given(scenes=scenes, windows=st.booleans())
def test_round_trip(layout, scenes, windows):
    with tempfile.TemporaryDirectory() as root:
        write(Path(root), layout, scenes | SCENES, windows=windows)
        dataset = read_dataset(Path(root))
    assert boxes_of(dataset) == scenes | SCENES
    assert all(image.xyxy.shape[1:] == (4,) and image.xyxy.dtype == np.float32 for image in dataset.images)
    assert "voc" in layout or dataset.classes == CLASSES


@pytest.mark.parametrize("layout", LAYOUTS)
def test_images_kept_elsewhere(tmp_path, layout):
    write(tmp_path / "export", layout, images=tmp_path / "photos")
    assert boxes_of(read_dataset(tmp_path / "export", tmp_path / "photos")) == SCENES
    with pytest.raises(InputError, match=r"image .* not found .*--images"):
        read_dataset(tmp_path / "export")


def test_yolo_outlines_and_background_images(tmp_path):
    write(tmp_path, "roboflow")
    (tmp_path / "train/labels/a.txt").write_text("0 0.1 0.2 0.5 0.1 0.3 0.9\n")
    (tmp_path / "train/labels/b.1.txt").unlink()
    assert boxes_of(read_dataset(tmp_path / "data.yaml")) == {"a": [("fish", 4, 2, 20, 18)], "b.1": []}


def test_yolo_split_outside_the_config_folder_wins_over_a_namesake(tmp_path):
    write(tmp_path / "data", "ultralytics")
    write(tmp_path / "project", "ultralytics", {"other": SCENES["a"]})
    for train in ("../data/images/train", tmp_path / "data/images/train"):
        (tmp_path / "project/data.yaml").write_text(f"train: {train}\n{YAML_NAMES}")
        assert boxes_of(read_dataset(tmp_path / "project")) == SCENES


def test_crowds_and_boxes_of_no_area_are_left_out(tmp_path):
    write(tmp_path, "coco beside")
    document = json.loads(coco(SCENES))
    first = document["annotations"][0]
    document["annotations"] += [first | {"iscrowd": 1}, first | {"bbox": [1, 1, 0, 5]}]
    (tmp_path / "labels.json").write_text(json.dumps(document))
    assert boxes_of(read_dataset(tmp_path)) == SCENES


@pytest.mark.parametrize(
    ("layout", "name", "text", "message"),
    [
        ("coco beside", "more.json", "{}", r"several sets of labels \(labels.json, more.json\)"),
        ("coco beside", "labels.json", "{\n,", "labels.json, line 2: not valid JSON"),
        ("coco beside", "labels.json", "[]", "no 'categories' list"),
        ("coco beside", "labels.json", coco({"a": []}), "has no boxes"),
        ("coco beside", "labels.json", coco(SCENES).replace('"id": 5', '"id": 9'), r"\[0\]: no category"),
        ("coco beside", "labels.json", coco(SCENES).replace('"id": 5', '"id": 6'), "used twice"),
        ("coco beside", "labels.json", coco(SCENES).replace("b.1", "cam2/a"), "label the same image"),
        ("coco beside", "labels.json", coco({"a": [("no", 5, 5, 1, 9)]}), "negative"),
        ("voc flat", "a.xml", "<annotation>\n<", "a.xml: not valid XML.*line 2"),
        ("voc flat", "a.xml", "<annotations/>", "not Pascal VOC"),
        ("voc flat", "a.xml", "<annotation><object/></annotation>", "object 1: name is missing"),
        ("labelimg", "a.txt", "\n0 0.5 0.5 0.1", "a.txt, line 2: expected"),
        ("labelimg", "a.txt", "0 0,5 0,5 0,1 0,1", "line 1: '0,5' is not a number"),
        ("labelimg", "a.txt", "0 nan 0.5 0.1 0.1", "'nan' is not a number"),
        ("labelimg", "a.txt", "3 0.5 0.5 0.1 0.1", "class 3 is not among"),
        ("labelimg", "a.txt", "0 20 10 4 4", "fractions"),
        ("labelimg", "a.png", "", "could label"),
        ("labelimg", "classes.txt", "fish\n\nno\nsea star", "line 2: a blank line"),
        ("roboflow", "data.yaml", "names: [", "line 1: not valid YAML"),
        ("roboflow", "data.yaml", "train: train/images", "'names' must"),
        ("roboflow", "data.yaml", "train: gone\n" + YAML_NAMES, "'gone' is missing"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_labels_get_one_line(tmp_path, layout, name, text, message):
    write(tmp_path, layout)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message) as caught:
        read_dataset(tmp_path)
    assert "\n" not in str(caught.value)


def test_nothing_to_read(tmp_path):
    with pytest.raises(InputError, match="no data set here"):
        read_dataset(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        read_dataset(tmp_path / "gone")


@pytest.mark.skipif("O2EXP_DATA" not in os.environ, reason="O2EXP_DATA does not name the real data")
def test_real_exports_agree():
    data = Path(os.environ["O2EXP_DATA"])
    exports = [
        {stem: sorted(boxes) for stem, boxes in boxes_of(read_dataset(data / "formats" / name)).items()}
        for name in ("coco_format_v1", "coco_format_v2", "pascalvoc_format", "yolo_format")
    ]
    assert sum(map(len, exports[0].values())) == 273
    assert all(export == exports[0] for export in exports)
    assert len(read_dataset(data / "base").images) == 1013
