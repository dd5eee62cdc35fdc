"""The errors of a tracker's box, and those of a camera, over one synthetic clip."""

import cv2
import numpy as np

from lcrst_tracker.inference.refiner_model import CROP_SIZE

from .crop_geometry import get_box_center, get_box_size
from .textures import Rng

_MAX_BOX_ERROR = 0.6
_MAX_HAZE, _HAZE_LEVEL = 0.5, 130  # the fraction of a pixel that haze replaces, and its gray level
# Each crop's pixel noise is a random range of rows of this table, which is faster than new noise.
_NOISE_MEAN, _NOISE_STD = 128, 32
_NOISE_TABLE = (
    np.random.default_rng(0)
    .normal(_NOISE_MEAN, _NOISE_STD, (4096, CROP_SIZE, 1))
    .clip(0, 255)
    .astype(np.uint8)
    .repeat(3, axis=2)
)


class BoxErrorModel:
    """A random walk of the error of a tracker's box. Boxes are as in `crop_geometry`."""

    def __init__(self, rng: Rng) -> None:
        self._rng = rng
        self._center_error = np.zeros(2)  # in widths and heights
        self._log_size_error = np.zeros(2)
        self._previous_size: np.ndarray | None = None

    def sample_predicted_box(self, true_box: np.ndarray, is_after_gap: bool) -> np.ndarray:
        """Return the box around which the tracker takes its next crop. The first one is exact.

        Args:
            is_after_gap: so much time has passed that the error is independent of the last one.
        """
        rng = self._rng
        if self._previous_size is None:
            return self._apply_error(true_box)
        center_noise, size_noise, scale_noise = np.split(rng.normal(size=5), [2, 4])
        if is_after_gap:
            std = rng.choice([0.04, 0.1, 0.2])
            center_error = 0.8 * (std * center_noise)
            log_size_error = std * size_noise + std * scale_noise
        else:
            std = rng.choice([0.015, 0.04, 0.12], p=[0.45, 0.4, 0.15])
            center_error = self._center_error + std * center_noise
            previous_error = np.log(self._previous_size / get_box_size(true_box))
            log_size_error = previous_error + 0.4 * (std * size_noise) + 0.4 * (std * scale_noise)
        self._center_error = np.clip(center_error, -_MAX_BOX_ERROR, _MAX_BOX_ERROR)
        self._log_size_error = np.clip(log_size_error, -_MAX_BOX_ERROR, _MAX_BOX_ERROR)
        return self._apply_error(true_box)

    def add_center_error(self, offset: np.ndarray) -> None:
        """`offset` is (x, y), in widths and heights."""
        self._center_error = self._center_error + offset

    def sample_refined_box(self, true_box: np.ndarray) -> np.ndarray:
        """Remove up to half of the error, as the refiner would, and return the resulting box."""
        remaining_fraction = self._rng.uniform(0.5, 1.0)
        self._center_error *= remaining_fraction
        self._log_size_error *= remaining_fraction
        return self._apply_error(true_box)

    def _apply_error(self, true_box: np.ndarray) -> np.ndarray:
        true_size = get_box_size(true_box)
        size = true_size * np.exp(self._log_size_error)
        center = get_box_center(true_box) + self._center_error * np.minimum(true_size, size)
        self._previous_size = size
        return np.concatenate([center - size / 2, center + size / 2])


class SensorModel:
    """The illumination, saturation, haze, blur and pixel noise of one clip."""

    def __init__(self, rng: Rng) -> None:
        self._rng = rng
        self._is_gray = rng.random() < 0.1
        saturation = 0.0 if self._is_gray else rng.uniform(0.6, 1.2)
        self._saturation_matrix = saturation * np.eye(3) + (1 - saturation) / 3
        self._gains = np.ones(3)
        self._haze = min(rng.exponential(0.1), _MAX_HAZE)
        self._blur_sigma = rng.choice([0.2, 0.3, 0.5, 1.1]) + 0.1
        self._noise_std = rng.exponential(2.0)

    def update_illumination(self, is_after_gap: bool) -> None:
        """Change the exposure and, unless the clip is gray, the white balance."""
        rng = self._rng
        std = rng.choice([0.05, 0.15, 0.4]) if is_after_gap else rng.choice([0.01] * 9 + [0.25])
        log_gain = rng.normal(0, std)
        log_white_balance = rng.normal(0, std / 5, 3)
        if self._is_gray:
            log_white_balance = np.zeros(3)
        self._gains = np.clip(self._gains * np.exp(log_gain + log_white_balance), 0.35, 2.0)

    def degrade_crop(self, crop: np.ndarray, log_aspect: float) -> np.ndarray:
        """Apply the model to a uint8 BGR `crop` of a box with this log(width / height)."""
        rng = self._rng
        stretch = np.exp(log_aspect / 2)  # isotropic blur in the scene is anisotropic in the crop
        sigmas = self._blur_sigma * np.array([1 / stretch, stretch])
        if rng.random() < 0.1:  # motion blur
            sigmas += rng.exponential(1.0, 2)
        sigma_x, sigma_y = sigmas
        crop = cv2.GaussianBlur(crop, (7, 7), sigma_x, sigmaY=sigma_y)

        haze_offset = np.full(3, _HAZE_LEVEL * self._haze)
        color_matrix = np.column_stack([self._saturation_matrix * (1 - self._haze), haze_offset])
        crop = cv2.transform(crop, color_matrix * self._gains[:, None])

        first_row = rng.integers(len(_NOISE_TABLE) - CROP_SIZE)
        noise = _NOISE_TABLE[first_row : first_row + CROP_SIZE]
        noise_gain = self._noise_std / _NOISE_STD
        return cv2.addWeighted(crop, 1, noise, noise_gain, -_NOISE_MEAN * noise_gain)
