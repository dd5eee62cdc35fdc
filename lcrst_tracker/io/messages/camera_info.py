"""Conversion of `sensor_msgs/CameraInfo` to a `CameraModel`."""

import math
import re
from typing import Any

from ...camera.camera_model import CameraModel
from ...camera.distortion import DistortionModel
from ...camera.registration import is_same_frame
from ...core.errors import InputError

# A calibration has integer coordinates on pixel centers, and `CameraModel` on pixel edges.
_PIXEL_CENTER_OFFSET = 0.5


def is_rectified_topic(topic: str) -> bool:
    """Return whether the name is that of a rectified stream, such as image_rect_color."""
    return re.search(r"(^|[/_])rect(ified)?($|[/_])", topic) is not None


def camera_model_from_msg(camera_info: Any, rectified: bool) -> CameraModel:
    """Return the model of the published images, after the message's ROI and binning.

    Args:
        rectified: use P, for rectified images, instead of K and D, for raw images.

    Raises:
        InputError: if the calibration is missing or invalid.
    """
    if camera_info.k[0] == 0:
        raise InputError("the camera is not calibrated (k[0] is 0)")
    camera = _read_rectified_model(camera_info) if rectified else _read_raw_model(camera_info)
    roi = camera_info.roi
    if roi.width and roi.height:
        camera = camera.crop_to_roi(roi.x_offset, roi.y_offset, roi.width, roi.height)
    return camera.apply_binning(camera_info.binning_x or 1, camera_info.binning_y or 1)


class CameraModelProvider:
    """Supplies a stream's camera model, from `horizontal_fov` or else the latest `camera_info`.

    `horizontal_fov` takes precedence because some drivers publish another camera's calibration.

    Attributes:
        topic: the name of the `CameraInfo` topic, for error messages.
        rectified: whether the images are rectified.
        horizontal_fov: degrees; 0 if unknown.
        camera_info: the latest `CameraInfo`, which the owner assigns; None until there is one.
        source_description: where the last model came from, for diagnostics.
    """

    def __init__(self, topic: str, rectified: bool = False, horizontal_fov: float = 0.0) -> None:
        self.topic = topic
        self.rectified = rectified
        self.horizontal_fov = horizontal_fov
        self.camera_info: Any = None
        self.source_description = "none"

    def get_camera_model(self, width: int, height: int, frame_id: str) -> CameraModel:
        """Return the model for an image of this size and frame.

        Raises:
            InputError: naming what is missing, or how `camera_info` differs from the image.
        """
        if self.horizontal_fov:
            self.source_description = "horizontal_fov"
            return CameraModel.from_fov(width, height, math.radians(self.horizontal_fov))
        try:
            camera = self._convert_camera_info(width, height, frame_id)
        except InputError as error:
            self.source_description = "none"
            raise InputError(f"{error}, and horizontal_fov is not set") from None
        geometry = "rectified" if self.rectified else "raw"
        self.source_description = f"{self.topic}, for {geometry} images"
        return camera

    def _convert_camera_info(self, width: int, height: int, frame_id: str) -> CameraModel:
        camera_info = self.camera_info  # read once, because another thread may replace it
        if camera_info is None:
            raise InputError(f"no message has been received on {self.topic}")
        try:
            camera = camera_model_from_msg(camera_info, self.rectified)
        except InputError as error:
            raise InputError(f"{self.topic}: {error}") from None
        if (camera.width, camera.height) != (width, height):
            raise InputError(
                f"{self.topic} is for {camera.width} x {camera.height} images, "
                f"not {width} x {height}"
            )
        if not is_same_frame(camera_info.header.frame_id, frame_id):
            raise InputError(
                f"{self.topic} is for the frame {camera_info.header.frame_id!r}, not {frame_id!r}"
            )
        return camera


def _read_raw_model(camera_info: Any) -> CameraModel:
    camera_matrix = [float(value) for value in camera_info.k]
    coefficients = [float(value) for value in camera_info.d]
    fx, _, cx, _, fy, cy, *_ = camera_matrix
    _validate_calibration("K or D", fx, fy, camera_matrix + coefficients)
    return CameraModel(
        camera_info.width,
        camera_info.height,
        fx,
        fy,
        cx + _PIXEL_CENTER_OFFSET,
        cy + _PIXEL_CENTER_OFFSET,
        distortion=DistortionModel.from_coefficients(camera_info.distortion_model, coefficients),
    )


def _read_rectified_model(camera_info: Any) -> CameraModel:
    projection_matrix = [float(value) for value in camera_info.p]
    fx, _, cx, tx, _, fy, cy, ty, *_ = projection_matrix
    _validate_calibration("P", fx, fy, projection_matrix)
    return CameraModel(
        camera_info.width,
        camera_info.height,
        fx,
        fy,
        cx + _PIXEL_CENTER_OFFSET,
        cy + _PIXEL_CENTER_OFFSET,
        stereo_offset=(-tx / fx, -ty / fy),
    )


def _validate_calibration(field_names: str, fx: float, fy: float, values: list[float]) -> None:
    if not (fx > 0 and fy > 0 and math.isfinite(sum(values))):
        raise InputError(
            f"{field_names} is not a valid calibration: every value must be finite, and the focal "
            f"lengths ({fx:g}, {fy:g}) positive"
        )
