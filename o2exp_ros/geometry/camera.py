"""The camera's optics: a ROS calibration, or failing that its field of view."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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

    def fault(self) -> str:
        """Why it cannot be used, if so."""
        if _COEFFICIENTS.get(self.model) != len(self.distortion):
            known = ", ".join(f"{name} with {count}" for name, count in _COEFFICIENTS.items())
            return f"{self.model} with {len(self.distortion)} coefficients is not one of {known}"
        if (
            not np.isfinite([*self.matrix.flat, *self.distortion]).all()
            or min(*self.size_wh, *self.matrix.diagonal()) <= 0
        ):
            return "the camera is not calibrated: its size or focal length is not positive"
        return ""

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
        calibration = Calibration(size_wh, matrix, model, distortion)
        if fault := calibration.fault():
            raise InputError(fault)
    return calibration


def configured_calibration(settings: CameraSettings) -> Calibration | None:
    return read_calibration(Path(settings.calibration)) if settings.calibration else None


def calibration_of(camera_info: Any) -> Calibration | None:
    """From a sensor_msgs/CameraInfo, unless that is of an uncalibrated camera."""
    if not camera_info.k[0]:
        return None
    distortion = np.array(camera_info.d, float)
    model, distortion = (
        (camera_info.distortion_model, distortion) if distortion.size else ("plumb_bob", np.zeros(5))
    )
    size_wh, matrix = (camera_info.width, camera_info.height), np.array(camera_info.k, float).reshape(3, 3)
    calibration = Calibration(size_wh, matrix, model, distortion)
    return None if calibration.fault() else calibration


@dataclass(frozen=True)
class Camera:
    settings: CameraSettings
    calibration: Calibration | None = None

    def rays(self, xy: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
        """Directions (N, 3) in the optical frame, right-down-forward, of points (N, 2) of a picture."""
        if len(xy) and (lens := self.calibration) and lens.suits(size_wh):
            undistort = cv2.fisheye.undistortPoints if lens.model == "equidistant" else cv2.undistortPoints
            flat = undistort(xy[:, None].astype(float), lens.scaled_matrix(size_wh), lens.distortion)[:, 0]
        else:
            focal = size_wh[0] / 2 / math.tan(math.radians(self.settings.field_of_view) / 2)
            flat = (xy - np.divide(size_wh, 2)) / focal
        return np.column_stack([flat, np.ones(len(xy))])
