import array
import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources.images import natural_key, read_image
from o2exp_ros.sources.ros_image import compressed_to_bgr, image_to_bgr

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def encoded(suffix, bgr):
    return cv2.imencode(suffix, bgr)[1].tobytes()


@quick
@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 999)), unique=True), st.randoms())
def test_natural_order_follows_the_numbers(numbers, random):
    names = {
        f"{random.choice(['dive', 'Dive'])}{a}_{b:0{random.randint(1, 4)}}.jpg": (a, b) for a, b in numbers
    }
    assert [names[name] for name in sorted(names, key=natural_key)] == sorted(numbers)


@quick
@given(st.text(max_size=5), st.text(max_size=5))
def test_any_two_names_have_an_order(a, b):
    assert (natural_key(a) < natural_key(b) or natural_key(b) < natural_key(a)) == (a != b)


def test_exif_rotation_is_honoured(tmp_path):
    bgr = np.zeros((16, 32, 3), np.uint8)
    bgr[:, :16] = 255
    clockwise = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x0112, 3, 1, 6, 0, 0)
    jpeg = encoded(".jpg", bgr)
    path = tmp_path / "Süd.jpg"
    path.write_bytes(jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(clockwise) + 2) + clockwise + jpeg[2:])
    image = read_image(path)
    assert image.shape == (32, 16, 3)
    assert image[:12].min() > 200


@pytest.mark.parametrize("pixels", [np.ones((4, 6), np.uint16), np.ones((4, 6, 4), np.uint8)])
def test_grey_deep_and_transparent_images_become_bgr(tmp_path, pixels):
    (tmp_path / "a.png").write_bytes(encoded(".png", pixels))
    image = read_image(tmp_path / "a.png")
    assert (image.shape, image.dtype) == ((4, 6, 3), np.uint8)


@pytest.mark.parametrize("content", [None, b"", b"text", b"\xff\xd8\xff"])
def test_an_unreadable_image_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.jpg: "):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize(("suffix", "keep"), [(".png", 40), (".jpg", 300), (".bmp", None)])
def test_a_huge_image_is_refused_from_its_header(tmp_path, suffix, keep):
    (tmp_path / "a").write_bytes(encoded(suffix, np.zeros((8, 8193), np.uint8))[:keep])
    with pytest.raises(InputError, match="8193x8 is over the limit"):
        read_image(tmp_path / "a")


@quick
@given(
    st.sampled_from(["bgr8", "rgb8", "mono8", "bgra8", "rgba8"]),
    st.tuples(st.integers(1, 9), st.integers(1, 9)),
    st.integers(0, 7),
    st.sampled_from([bytes, lambda data: array.array("B", data), lambda data: np.frombuffer(data, np.uint8)]),
)
def test_padded_rows_in_every_encoding(encoding, size_hw, padding, container):
    bgra = np.random.default_rng(0).integers(0, 256, (*size_hw, 4), np.uint8)
    channels = [0] if encoding == "mono8" else ["bgra".index(letter) for letter in encoding[:-1]]
    rows = np.pad(bgra[..., channels].reshape(size_hw[0], -1), ((0, 0), (0, padding)))
    message = SimpleNamespace(
        encoding=encoding,
        height=size_hw[0],
        width=size_hw[1],
        step=rows.shape[1],
        data=container(rows.tobytes()),
    )
    bgr = image_to_bgr(message)
    assert np.array_equal(bgr, bgra[..., [0, 0, 0] if encoding == "mono8" else [0, 1, 2]])
    assert bgr.flags.writeable
    assert bgr.flags.c_contiguous


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"encoding": "16UC1"}, "16UC1"),
        ({"step": 5}, "step 5"),
        ({"data": b"1"}, "1 bytes"),
        ({"width": 0}, "0x2"),
    ],
)
def test_a_bad_message_is_refused(change, cause):
    fields = {"encoding": "bgr8", "height": 2, "width": 2, "step": 6, "data": bytes(12)}
    with pytest.raises(InputError, match=cause):
        image_to_bgr(SimpleNamespace(**fields | change))


def test_compressed_messages():
    bgr = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    message = SimpleNamespace(format="png", data=array.array("B", encoded(".png", bgr)))
    assert np.array_equal(compressed_to_bgr(message), bgr)
    with pytest.raises(InputError, match="h264"):
        compressed_to_bgr(SimpleNamespace(format="h264", data=b""))
