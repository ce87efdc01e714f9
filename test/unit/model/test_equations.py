"""Each of the paper's equations, on a case worked out by hand."""

import math

import pytest
import torch
from pytest import approx  # noqa: PT013
from torch import tensor

from o2exp_ros.config.settings import TrainSettings
from o2exp_ros.learning.distillation import anchor_loss, ekd_loss, relation_loss, vector_loss
from o2exp_ros.model.bsdet import hard_negative_losses, negative_cosines, rescale_gradient
from o2exp_ros.model.dem import binary_loss, energy_loss, free_energies
from o2exp_ros.model.eus import EUS, eus_losses, simplex_etf, subspace_scores
from o2exp_ros.model.frpn import Anchors, centerness_target, frpn_losses, objectness, propose
from o2exp_ros.model.pls import dynamic_count, select_dynamic_pseudo_labels, select_pseudo_labels
from o2exp_ros.model.similarity import cosines, focal_loss, similarity, triplet_loss
from o2exp_ros.model.targets import Matches, Targets
from o2exp_ros.structures.classes import BACKGROUND, IGNORED, UNKNOWN


def test_objectness_is_the_geometric_mean():
    assert objectness(tensor(0.25), tensor(0.64)) == approx(0.4)


def test_centerness_is_one_in_the_middle_and_zero_outside():
    ltrb = tensor([[5.0, 3, 5, 3], [1, 1, 4, 9], [-1, 2, 7, 2]])
    assert centerness_target(ltrb).tolist() == approx([1, 1 / 6, 0])


def two_anchors(centerness, ltrb):
    return Anchors(
        tensor([[4.0, 4], [12, 4]]),
        tensor([0, 0]),
        torch.zeros(1, 2),
        tensor([centerness]),
        tensor([ltrb]),
        [(1, 2)],
    )


def test_frpn_losses_with_one_anchor_on_the_object_and_one_beside_it():
    anchors = two_anchors([0.75, 0.9], [[4.0, 4, 6, 4], [9, 9, 9, 9]])
    losses = frpn_losses(anchors, Targets.padded([tensor([[0, 0, 8, 8]])], [tensor([0])]))
    assert losses["frpn_cls"] == approx(math.log(2) * (1 + 1 / 2 + 1 / 4))
    assert losses["frpn_cent"] == approx(2 * 0.25)  # the background anchor's centerness is not judged
    assert losses["frpn_loc"] == approx(2 / 8)


def test_the_most_central_anchor_is_proposed_first():
    boxes, scores = propose(two_anchors([0.02, 0.5], [[1.0, 1, 1, 1], [2, 3, 4, 5]]), 5)
    assert boxes.tolist() == [[[10, 1, 16, 9], [3, 3, 5, 5]]]
    assert scores[0].tolist() == approx([0.5, 0.1])


def test_similarity_of_vectors_sixty_degrees_apart():
    cosine = cosines(tensor([[2.0, 0]]), tensor([[1, math.sqrt(3)]]))
    assert cosine.item() == approx(0.5)
    assert similarity(cosine).item() == approx(math.exp(-0.75))


def test_focal_loss_of_a_hit_and_a_false_alarm():
    loss = focal_loss(tensor([0.8, 0.8]), tensor([True, False]))
    assert loss.tolist() == approx([-0.25 * 0.04 * math.log(0.8), -0.75 * 0.64 * math.log(0.2)], rel=1e-5)


def test_triplet_loss_counts_only_regions_with_a_class():
    cosine = tensor([[0.6, 0.5, 0.1], [0.9, 0.1, 0.2], [0.9, 0.9, 0.9]])
    is_class = tensor([[True, False, False], [True, False, False], [False, False, False]])
    assert triplet_loss(cosine, is_class) == approx(0.05 / 2, abs=1e-6)


def test_energies_and_their_loss():
    logits = tensor([[math.log(1), math.log(3), 2.0, 99.0]] * 2)
    known, unknown = free_energies(logits)
    assert (known[0], unknown[0]) == approx((-math.log(4), -2))
    loss = energy_loss(logits, tensor([True, False]))
    assert loss.tolist() == approx([(3 - math.log(4)) + 2, math.log(4) + 1])


def test_binary_loss():
    loss = binary_loss(tensor([math.log(3)] * 2), tensor([True, False]))
    assert loss.tolist() == approx([-math.log(0.75), -math.log(0.25)])


def test_pls_applies_each_of_its_filters():
    on_label, good, duplicate, faint, misplaced = ([x, 0.0, x + 10, 10] for x in (1, 20, 21, 40, 60))
    chosen = select_pseudo_labels(
        tensor([[on_label, good, duplicate, faint, misplaced]]),
        tensor([[0.9, 0.9, 0.8, 0.5, 0.9]]),
        tensor([[0.9, 0.9, 0.9, 1.0, 0.3]]),
        Targets.padded([tensor([[0, 0, 10, 10]])], [tensor([UNKNOWN])]),
        TrainSettings(pls_iou=0.1, pls_objectness=0.6, pls_fused=0.7),
    )
    assert chosen.tolist() == [[False, True, False, False, False]]


def test_the_enhancement_gate_hides_unused_channels_and_passes_no_gradient_to_the_class_vector():
    vectors = tensor([[1.0, 0]], requires_grad=True)
    cosine = negative_cosines(tensor([[3.0, 4]]), vectors, tensor([[[0, 1.0], [1, 1]]]))
    assert cosine.item() == approx(math.sqrt(0.5))
    assert not cosine.requires_grad


def test_hard_negative_margins():
    labels, iou = tensor([[0, BACKGROUND, BACKGROUND]]), tensor([[0.8, 0.35, 0.1]])
    matches = Matches(labels, iou, torch.zeros(1, 3).long(), torch.zeros(1, 3, 4))
    losses = hard_negative_losses(tensor([[[0.5], [0.6], [1.0]]]), tensor([[[0.45], [0.3], [0.0]]]), matches)
    assert losses["negative_margin"] == approx(0.05 + 0.4)


@pytest.mark.parametrize("factor", [0, 0.01, 1])
def test_rescaling_keeps_the_value_and_scales_the_gradient(factor):
    feature = tensor([2.0, -3], requires_grad=True)
    rescaled = rescale_gradient(feature, factor)
    (rescaled.sum() + 0 * feature.sum()).backward()
    assert rescaled.tolist() == [2, -3]
    assert feature.grad.tolist() == approx([factor, factor])


def test_distillation_looks_at_the_earlier_vectors_only():
    teacher, student = tensor([[1.0, 0], [0, 1]]), tensor([[5.0, 0], [3, 4], [-7, 7]])
    assert vector_loss(student, teacher) == approx(0.2)
    assert relation_loss(student, teacher) == approx(2 * 0.6**2)


def test_objectness_can_be_either_cue_alone():
    assert [objectness(tensor(0.25), tensor(0.64), share) for share in (0, 1)] == approx([0.64, 0.25])


def test_the_etf_is_equiangular_and_its_scores_are_centred():
    etf = simplex_etf(4)
    torch.testing.assert_close(etf @ etf.T, torch.eye(4) * 4 / 3 - 1 / 3)
    assert subspace_scores(torch.zeros(4), etf).tolist() == approx([0, 0], abs=1e-6)
    assert subspace_scores(3 * etf[0], etf).tolist() == approx([math.log((math.e**3 + 1 / math.e) / 2), -1])


def test_eus_wants_a_margin_for_objects_and_neither_side_for_background():
    scores = tensor([[1.0, 0], [0, 0.2], [9, -9], [-9, 9]])
    assert eus_losses(scores, tensor([0, UNKNOWN, BACKGROUND, IGNORED]))["eus_margin"] == approx(0.3**2 / 2)
    focal = eus_losses(torch.zeros(1, 2), tensor([BACKGROUND]))["eus_focal"]
    assert focal == approx(2 * 0.75 * 0.25 * math.log(2))


def test_eus_calibrates_by_training_statistics_and_not_by_the_frame():
    torch.manual_seed(0)
    eus, hidden = EUS(width=4).eval(), torch.randn(1, 5, 4)
    eus.statistics.running_mean[:], eus.statistics.running_var[:] = tensor([0.1, 7]), tensor([4.0, 9])
    scores, calibrated = eus(hidden, torch.ones(1, 5))
    torch.testing.assert_close(calibrated, 1 + (scores[..., 1] - scores[..., 0] - 0.1) / 2 * 3)
    torch.testing.assert_close(eus(hidden[:, :2], torch.ones(1, 2))[1], calibrated[:, :2])


def test_the_dynamic_count_falls_as_classes_are_learned():
    assert [dynamic_count(tensor(3), classes) for classes in (4, 20, 40, 80)] == [30, 6, 3, 3]
    proposals = tensor([[[10.0 * n, 0, 10 * n + 9, 9] for n in range(5)]])
    targets = Targets(proposals[:, :1], tensor([[0]]))
    scores, logits = tensor([[0.9, 0.8, 0.2, 0.4, 0.3]]), tensor([[1.0, -1, 1, 1, 1]])
    chosen = select_dynamic_pseudo_labels(proposals, scores, logits, targets, 20, 0.1)
    assert chosen.tolist() == [[False, False, False, True, True]]


def test_ekd_compares_the_two_groups_of_classes():
    logits, is_current = tensor([[0.0, 0, 2]] * 3), tensor([False, False, True])
    is_class = tensor([[True, False, False], [False, False, True], [False] * 3])
    lead = 2 - math.log(2)
    expected = (math.log1p(math.exp(lead)) + math.log1p(math.exp(-lead))) / 2
    assert ekd_loss(logits, is_class, is_current) == approx(expected)
    assert ekd_loss(logits, is_class, tensor([True] * 3)) == 0


def test_anchors_are_held_inside_the_held_boxes_only():
    def anchors(centerness):
        return Anchors(
            tensor([[4.0, 4], [40, 4]]),
            tensor([0, 0]),
            torch.zeros(1, 2),
            tensor([centerness]),
            torch.ones(1, 2, 4),
            [(1, 2)],
        )

    targets = Targets(tensor([[[0.0, 0, 8, 8], [36, 0, 44, 8]]]), tensor([[0, 1]]))
    assert anchor_loss(anchors([0.5, 0.1]), anchors([0.8, 0.9]), targets, targets.labels == 0) == approx(0.09)
