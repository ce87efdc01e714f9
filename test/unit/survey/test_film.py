import numpy as np

from o2exp_ros.sources.recording import open_recording
from o2exp_ros.survey.film import Film


def test_a_film_keeps_its_pictures_times_and_the_first_ones_size(tmp_path):
    shown = [(5_000, (65, 97), 50), (5_040, (32, 48), 100), (5_500, (64, 96), 150), (99_000, (64, 96), 200)]
    with Film(tmp_path / "a.mp4") as film:
        for time_ms, shape, shade in shown:
            film.add(time_ms * 10**6, np.full((*shape, 3), shade, np.uint8), "reef")
    frames = list(open_recording(tmp_path / "a.mp4"))
    assert [frame.stamp_ns // 10**6 for frame in frames] == [0, 40, 500, 10_500]
    assert {frame.bgr.shape for frame in frames} == {(64, 96, 3)}
    assert [round(frame.bgr[8, 48].mean() / 10) * 10 for frame in frames] == [50, 100, 150, 200]
