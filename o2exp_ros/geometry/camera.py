"""The camera's optics: a ROS calibration, or failing that its field of view."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import yaml_document
from o2exp_ros.config.settings import CameraSettings

_COEFFICIENTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}


@dataclass(frozen=True)
class Calibration:
    size_wh: tuple[int, int]
    matrix: np.ndarray  # (3, 3)
    model: str
    distortion: np.ndarray

    def suits(self, size_wh: tuple[int, int]) -> bool:
        """A picture of another shape is a crop, of which the calibration says nothing."""
        return math.isclose(size_wh[0] / size_wh[1], self.size_wh[0] / self.size_wh[1], rel_tol=0.02)

    def scaled_matrix(self, size_wh: tuple[int, int]) -> np.ndarray:
        return self.matrix * np.append(np.divide(size_wh, self.size_wh), 1)[:, None]


def read_calibration(path: Path) -> Calibration:
    with yaml_document(path) as entries:
        try:
            size_wh = int(entries["image_width"]), int(entries["image_height"])
            matrix = np.array(entries["camera_matrix"]["data"], float).reshape(3, 3)
            distortion = np.array(entries["distortion_coefficients"]["data"], float).ravel()
            model = str(entries.get("distortion_model", "plumb_bob"))
        except KeyError as error:
            raise InputError(f"not a ROS camera calibration: it has no {error.args[0]}") from error
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError("not a ROS camera calibration") from error
        if _COEFFICIENTS.get(model) != len(distortion):
            known = ", ".join(f"{name} with {count}" for name, count in _COEFFICIENTS.items())
            raise InputError(f"{model} with {len(distortion)} coefficients is not one of {known}")
        if not np.isfinite([*matrix.flat, *distortion]).all() or min(*size_wh, *matrix.diagonal()) <= 0:
            raise InputError("the camera is not calibrated: its size or focal length is not positive")
    return Calibration(size_wh, matrix, model, distortion)


class Camera:
    def __init__(self, settings: CameraSettings) -> None:
        self.settings = settings
        self.calibration = read_calibration(Path(settings.calibration)) if settings.calibration else None

    def rays(self, xy: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
        """Directions (N, 3) in the optical frame, right-down-forward, of points (N, 2) of a picture."""
        if len(xy) and (lens := self.calibration) and lens.suits(size_wh):
            undistort = cv2.fisheye.undistortPoints if lens.model == "equidistant" else cv2.undistortPoints
            flat = undistort(xy[:, None].astype(float), lens.scaled_matrix(size_wh), lens.distortion)[:, 0]
        else:
            focal = size_wh[0] / 2 / math.tan(math.radians(self.settings.field_of_view) / 2)
            flat = (xy - np.divide(size_wh, 2)) / focal
        return np.column_stack([flat, np.ones(len(xy))])
