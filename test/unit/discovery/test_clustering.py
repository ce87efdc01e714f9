import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from o2exp_ros.config.settings import ClusterSettings
from o2exp_ros.discovery.appearance import dive_space
from o2exp_ros.discovery.detclust import cosine_density, initial_centres, suppressed
from o2exp_ros.discovery.new_classes import label_samples
from o2exp_ros.discovery.opinions import Opinions
from o2exp_ros.discovery.screening import gathered
from o2exp_ros.geometry.feature_space import cosine_kmeans, unit
from o2exp_ros.inference.prototype import Prototype
from o2exp_ros.structures.classes import BACKGROUND, UNKNOWN
from o2exp_ros.structures.samples import Role
from support.scenes import made_up_samples

WIDTH = 152
seeds = st.integers(0, 10**6)


def group(rng, axis, count):
    """Features like the trunk's: a large common part, a part of the kind's own, and noise."""
    own = np.random.default_rng(axis).normal(size=WIDTH)
    return 5 + own + rng.normal(0, 0.3, (count, WIDTH))


def with_seabed(rng, groups, labels=None, tracks=None, roles=None):
    count = sum(map(len, groups))
    labels = [UNKNOWN] * count if labels is None else labels
    tracks = list(range(count)) if tracks is None else tracks
    return made_up_samples(
        np.vstack([*groups, group(rng, 9, 60)]),
        labels + [UNKNOWN] * 60,
        tracks + [-1] * 60,
        roles=(roles or [Role.OBJECT] * count) + [Role.SEABED] * 60,
    )


def labelled(samples, first_new_label, stoniness=0.5):
    return label_samples(samples, np.full(len(samples), stoniness), first_new_label, ClusterSettings())


def test_density_and_suppression_by_hand():
    similarity = np.array([[1, 0.8, 0.2], [0.8, 1, -0.4], [0.2, -0.4, 1]])
    assert cosine_density(similarity, 1) == pytest.approx([0.8, 0.8, 0.2])
    assert cosine_density(similarity, 20) == pytest.approx([0.5, 0.2, -0.1])
    assert suppressed(np.array([0.5, 0.5, 0.5]), similarity[1]) == pytest.approx([0.18, 0, 0.5])


@given(seeds, st.integers(1, 5))
def test_the_printed_constants_find_tight_clusters(seed, count):
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(count), 25)
    features = unit(np.eye(32)[truth] + rng.normal(0, 0.05, (len(truth), 32)))
    centres = initial_centres(features @ features.T, neighbours=20, least_density=0.7, stop_ratio=0)
    assigned, _ = cosine_kmeans(features, features[centres])
    assert len(centres) == len(set(zip(truth, assigned, strict=True))) == len(set(assigned)) == count


@given(seeds, st.lists(st.integers(12, 60), min_size=1, max_size=4))
def test_each_kind_becomes_one_class(seed, sizes):
    rng = np.random.default_rng(seed)
    samples = with_seabed(rng, [group(rng, axis, size) for axis, size in enumerate(sizes)])
    *kinds, seabed = np.split(labelled(samples, 3), np.cumsum(sizes))
    assert sorted(tuple(set(kind) - {UNKNOWN}) for kind in kinds) == [(3 + n,) for n in range(len(sizes))]
    assert (seabed == UNKNOWN).all()


@given(seeds, st.integers(0, 200), st.booleans())
def test_noise_and_seabed_make_no_class(seed, count, like_seabed):
    rng = np.random.default_rng(seed)
    waiting = group(rng, 9, count) if like_seabed else group(rng, 9, count) + rng.normal(0, 2, (count, WIDTH))
    assert labelled(with_seabed(rng, [waiting]), 3).max() < 0


def test_missed_animals_of_a_base_class_make_no_class():
    rng = np.random.default_rng(0)
    samples = with_seabed(
        rng,
        [group(rng, 0, 60), group(rng, 1, 20)],
        labels=[0] * 40 + [UNKNOWN] * 40,
        roles=[Role.REFERENCE] * 40 + [Role.OBJECT] * 40,
    )
    assert labelled(samples, 3)[:80].tolist() == [0] * 40 + [UNKNOWN] * 20 + [3] * 20


def test_many_views_of_two_animals_make_no_class():
    rng = np.random.default_rng(0)
    assert labelled(with_seabed(rng, [group(rng, 0, 40)], tracks=[1, 2] * 20), 3).max() < 0


@given(seeds)
def test_a_kind_learned_before_keeps_its_class(seed):
    rng = np.random.default_rng(seed)
    samples = with_seabed(rng, [group(rng, 0, 50), group(rng, 1, 20)], labels=[3] * 30 + [UNKNOWN] * 40)
    labels = labelled(samples, 5)
    assert (set(labels[:50]) - {UNKNOWN}, set(labels[50:70]) - {UNKNOWN}) == ({3}, {5})


@given(seeds, st.integers(1, 200))
def test_a_prototype_agrees_with_its_own_kind_only_until_it_is_widened(seed, count):
    rng = np.random.default_rng(seed)
    space = dive_space(with_seabed(rng, [group(rng, 0, 30), group(rng, 1, 30)]))
    prototype, own, other = Prototype.of(group(rng, 0, count), space), group(rng, 0, 9), group(rng, 1, 9)
    assert prototype.agreement(own).min() > 0.9 > 0.7 > prototype.agreement(other).max()
    assert prototype.widened(group(rng, 1, count)).agreement(np.vstack([own, other])).min() > 0.9


def test_stones_and_faint_things_make_no_class():
    rng = np.random.default_rng(0)
    samples = with_seabed(rng, [group(rng, axis, 20) for axis in range(3)])
    samples.scores[20:40] = 0.5
    labels = labelled(samples, 3, np.where(np.arange(len(samples)) < 20, 1.1, 0.8))
    assert labels[:60].tolist() == [UNKNOWN] * 40 + [3] * 20


NAMES = {"rock": BACKGROUND, "eel": 2, "can": UNKNOWN, "jelly": UNKNOWN, "whelk": UNKNOWN}


def opinions_of(rng, samples, said):
    """For each of the first samples, a name or None."""
    logits = np.full((len(samples), len(NAMES)), np.nan)
    for row, name in enumerate(said):
        if name:
            logits[row] = 6 * (np.array(list(NAMES)) == name) + rng.normal(0, 0.5, len(NAMES))
    return Opinions(logits, np.array(list(NAMES.values())))


@given(seeds, st.permutations(["rock", "eel", "can", None]))
def test_the_second_look_sorts_kinds_into_background_known_and_new(seed, said):
    rng = np.random.default_rng(seed)
    samples = with_seabed(rng, [group(rng, axis, 15) for axis in range(4)])
    opinions = opinions_of(rng, samples, np.repeat(said, 15))
    labels = label_samples(samples, np.full(len(samples), 0.8), 4, ClusterSettings(), opinions)
    given = {name: set(own) - {UNKNOWN} for name, own in zip(said, labels[:60].reshape(4, 15), strict=True)}
    assert given == {"rock": set(), "eel": {2}, "can": {4}, None: set()}
    assert opinions.suggestions(labels == 4, list(NAMES)) == ["can"]


@given(seeds)
def test_with_no_look_taken_yet_the_trunk_decides(seed):
    rng = np.random.default_rng(seed)
    samples = with_seabed(rng, [group(rng, 0, 15)])
    labels = label_samples(
        samples, np.full(len(samples), 0.5), 4, ClusterSettings(), opinions_of(rng, samples, [])
    )
    assert labels.tolist() == labelled(samples, 4).tolist() and labels.max() == 4


@pytest.mark.parametrize(
    ("akin", "merit", "kinds"),
    [(0.1, 2, [[0, 1]]), (0.1, 0.8, [[0]]), (-0.05, 2, [[0]]), (-0.3, 1, [[0], [1]])],
)
def test_a_cluster_joins_a_kind_or_waits_or_begins_one(akin, merit, kinds):
    assert gathered(np.full((2, 2), akin), [3, merit], [9, 9]) == kinds
