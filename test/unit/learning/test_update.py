import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from o2exp_ros.learning.learn import UpdateInput, held_out_keyframes
from o2exp_ros.learning.update import without_labels
from o2exp_ros.structures.classes import UNKNOWN
from support.scenes import made_up_samples


@given(st.lists(st.sets(st.integers(0, 70), min_size=1), min_size=1, max_size=4), st.booleans())
def test_every_class_keeps_most_of_its_frames_to_learn_from(showing, by_person):
    labels, keyframes = np.array([(n, keyframe) for n, own in enumerate(showing) for keyframe in own]).T
    samples = made_up_samples(np.zeros((len(labels), 1)), labels)
    samples.keyframes[:] = keyframes
    jpegs = dict.fromkeys(keyframes.tolist(), b"")
    held_out = held_out_keyframes(UpdateInput((), range(len(showing)), samples, jpegs, by_person))
    least = 30 if by_person else 5
    for own in showing:
        assert len(own & held_out) <= (len(own) // 5 if len(own) >= least else 0)
    assert len(showing) > 1 or bool(held_out) == (len(showing[0]) >= least)


@given(st.lists(st.integers(UNKNOWN, 9), min_size=1), st.sets(st.integers(4, 9), min_size=1))
def test_dropping_classes_leaves_the_others_in_order_with_no_gaps(labels, dropped):
    left = [label for label in range(10) if label not in dropped]
    expected = [left.index(label) if label in left else UNKNOWN for label in labels]
    assert without_labels(np.array(labels), sorted(dropped)).tolist() == expected
