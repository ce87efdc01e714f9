import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou, roi_align

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import ModelSettings, TrainSettings
from o2exp_ros.model.network import Network
from o2exp_ros.model.regions import box_mean, encode, refine, sample_grid
from o2exp_ros.model.targets import Targets, match, pairwise_iou
from o2exp_ros.model.trunk import Trunk, to_input
from o2exp_ros.structures.classes import BACKGROUND, IGNORED, UNKNOWN

boxes = st.lists(
    st.tuples(st.integers(0, 200), st.integers(0, 200), st.integers(8, 100), st.integers(8, 100)),
    min_size=1,
    max_size=6,
).map(lambda rows: torch.tensor([[x, y, x + w, y + h] for x, y, w, h in rows]).float())


@given(boxes, boxes)
def test_iou_agrees_with_torchvision(a, b):
    torch.testing.assert_close(pairwise_iou(a[None], b[None])[0], box_iou(a, b))


@given(boxes, boxes)
def test_refining_by_the_encoded_deltas_gives_the_box(regions, truth):
    regions, truth = regions[: len(truth)], truth[: len(regions)]
    torch.testing.assert_close(refine(regions, encode(regions, truth)), truth, atol=1e-3, rtol=0)


def test_regions_take_the_label_of_what_they_cover():
    xyxy = torch.tensor([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]])
    targets = Targets.padded([xyxy, xyxy[:0]], [torch.tensor([2, UNKNOWN, IGNORED]), torch.zeros(0)])
    regions = torch.tensor([[1.0, 0, 11, 10], [20, 0, 30, 12], [41, 0, 50, 10], [6, 0, 16, 10]]).expand(
        2, -1, -1
    )
    assert match(regions, targets).labels.tolist() == [[2, UNKNOWN, IGNORED, BACKGROUND], [BACKGROUND] * 4]


@given(boxes)
def test_sampling_agrees_with_torchvision_inside_the_map(xyxy):
    feature, xyxy = torch.randn(2, 3, 40, 42, generator=torch.Generator().manual_seed(0)), xyxy + 8
    expected = roi_align(feature, [xyxy, xyxy + 1], 5, 1 / 8, sampling_ratio=1, aligned=True).flatten(2).mT
    torch.testing.assert_close(
        sample_grid(feature, torch.stack([xyxy, xyxy + 1]), 8), expected, atol=1e-4, rtol=0
    )


def test_box_mean_weighs_cells_by_their_cover():
    feature = torch.tensor([[[[1.0, 5], [100, 100]]]])
    assert box_mean(feature, torch.tensor([[[2.0, 0, 10, 8]]]), 8).item() == pytest.approx(2)


def test_the_input_does_not_depend_on_the_colour_cast():
    bgr = np.random.default_rng(0).integers(0, 150, (40, 70, 3), np.uint8)
    plain, green = (to_input(picture, torch.device("cpu")) for picture in (bgr, bgr + np.uint8([10, 90, 0])))
    assert plain.shape == (1, 3, 64, 96)
    torch.testing.assert_close(plain, green)


@pytest.mark.parametrize("count", [0, 2])
def test_every_loss_is_finite_and_every_weight_gets_a_gradient(count):
    torch.manual_seed(0)
    network = Network(
        settings=ModelSettings(backbone="test_resnet", neck_width=8, head_width=16), classes=2
    ).train()
    xyxy, labels = (
        torch.tensor([[5, 5, 40, 30], [30, 35, 60, 60]])[:count],
        torch.tensor([1, UNKNOWN])[:count],
    )
    targets, maps = Targets.padded([xyxy] * 2, [labels] * 2), network.trunk(torch.randn(2, 3, 64, 64))
    closed = network.bsdet.losses(*network.bsdet(maps, targets), targets)
    opened = network.opensld.losses(maps, targets, TrainSettings(pls_start=0), 0)
    torch.stack([*closed.values(), *opened.values()]).sum().backward()
    assert all(p.grad.isfinite().all() for p in network.parameters())
    parts = [*network.bsdet.named_parameters(), *network.opensld.named_parameters()]
    assert count == 0 or [name for name, p in parts if not p.grad.any()] == []


@pytest.mark.parametrize(
    "backbone", ["resnet18", "test_efficientnet", "test_convnext", "test_vit", "swin_tiny_patch4_window7_224"]
)
def test_any_kind_of_timm_backbone_gives_the_three_maps(backbone):
    trunk = Trunk(backbone=backbone)
    with torch.no_grad():
        shapes = [tuple(level.shape[1:]) for level in trunk(torch.zeros(1, 3, 96, 160))]
    assert shapes == [(c, 96 // s, 160 // s) for c, s in zip(trunk.channels, (8, 16, 32), strict=True)]


def test_a_misspelt_backbone_is_named():
    with pytest.raises(InputError, match="resnet19"):
        Trunk(backbone="resnet19")
