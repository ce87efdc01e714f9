import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from o2exp_ros.evaluation.metrics import cluster_scores, h_score, matched_aps, open_set_scores, shown_scores
from o2exp_ros.structures.classes import IGNORED, UNKNOWN
from o2exp_ros.structures.detections import Detections
from o2exp_ros.training.scoring import Truth

seeds = st.integers(0, 10**6)


def places(*numbers):
    return np.array([[20.0 * n, 0, 20 * n + 10, 10] for n in numbers]).reshape(-1, 4)


def detections(*rows):
    """Each row is a place and a label; the first is the best."""
    at, labels = zip(*rows, strict=True)
    return Detections.untracked(places(*at), 1 / np.arange(1, len(rows) + 1), np.array(labels))


def as_coco(frames):
    coco, boxes = COCO(), []
    for image, frame in enumerate(frames):
        for n, (x0, y0, x1, y1) in enumerate(frame.xyxy):
            boxes.append(
                {"id": len(boxes) + 1, "image_id": image, "category_id": frame.labels[n], "iscrowd": 0}
                | {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
                | ({"score": frame.scores[n]} if isinstance(frame, Detections) else {})
            )
    images, categories = ([{"id": n} for n in range(count)] for count in (len(frames), 3))
    coco.dataset = {"images": images, "categories": categories, "annotations": boxes}
    coco.createIndex()
    return coco


@given(seeds)
def test_ap_agrees_with_pycocotools(seed):
    rng, truths, found = np.random.default_rng(seed), [], []
    for _ in range(6):
        corner = rng.uniform(0, 80, (12, 2))
        xyxy, labels = np.hstack([corner, corner + rng.uniform(25, 50, (12, 2))]), rng.integers(3, size=12)
        truths.append(Truth(xyxy, labels)[: rng.integers(10)])
        near = rng.integers(12, size=rng.integers(30))
        shifted = xyxy[near] + rng.uniform(-9, 9, (len(near), 4))
        found.append(Detections.untracked(shifted, rng.random(len(near)), labels[near]))
    theirs = COCOeval(as_coco(truths), as_coco(found), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    expected = {n: ap for n, ap in enumerate(theirs.eval["precision"][0, :, :, 0, -1].mean(0)) if ap >= 0}
    assert open_set_scores(found, truths, [0, 1, 2]).ap == pytest.approx(expected)


def test_open_set_scores_by_hand():
    truth = Truth(places(0, 1, 2, 3, 4), np.array([0, 0, 5, 6, IGNORED]))
    found = detections((2, 0), (0, 0), (9, 0), (1, 0), (3, 0), (4, UNKNOWN), (8, UNKNOWN), (3, 7))
    scores = open_set_scores([found], [truth], [0, 1])
    assert scores.ap == {0: pytest.approx(0.5)}
    assert (scores.wilderness_impact, scores.open_set_errors) == (0.25, 2)
    assert (scores.unknown_recall, scores.unknown_ap) == (0.5, pytest.approx(0.5 * 51 / 101))
    assert h_score(0.6, 0.3) == pytest.approx(0.4)


def test_only_a_frames_ten_best_unknown_boxes_count():
    truth = Truth(places(*range(20)), np.full(20, 4))
    assert (
        open_set_scores([detections(*[(n, UNKNOWN) for n in range(20)])], [truth], [0]).unknown_recall == 0.5
    )


def test_each_added_class_is_matched_to_one_species():
    truth = Truth(places(0, 1, 2, 3), np.array([7, 8, 9, 5]))
    found = detections((0, 3), (1, 3), (1, 4), (2, 5), (3, 5))
    assert matched_aps([found], [truth], [7, 8, 9, 5], [3, 4, 5]) == {
        7: (3, 1),
        8: (4, 1),
        9: (None, 0),
        5: (5, 0.5),
    }


def test_cluster_scores_by_hand():
    scores = cluster_scores(np.array([0, 0, 0, 1]), np.array([4, 4, 2, 2]))
    assert scores == pytest.approx({"purity": 0.75, "rand_index": 0.5, "f_score": 0.4})


@given(st.lists(st.integers(0, 4), min_size=6, max_size=40), st.permutations(range(5)))
def test_the_true_partition_scores_one_under_any_numbering(kinds, numbers):
    assert set(cluster_scores(np.array(kinds), np.array(numbers)[kinds]).values()) == {1}


def test_precision_recall_and_f1_of_what_is_shown():
    xyxy = np.float32([[20 * n, 0, 20 * n + 10, 10] for n in range(5)])
    shown, truths = [Detections.labelled(xyxy[[0, 0, 1, 4]], 7)], [Truth(xyxy, np.array([5, 5, 5, 1, 1]))]
    assert shown_scores(shown, truths, 5, 7) == pytest.approx(
        {"precision": 1 / 2, "recall": 2 / 3, "f1": 4 / 7}
    )
    assert shown_scores(shown, truths, 5, None)["f1"] == 0
