"""Conversion of 16-bit and floating-point images to 8 bits."""

from __future__ import annotations

import cv2
import numpy as np

from .encodings import ENCODINGS, Encoding, ImageConverter

_ValueRange = tuple[float, float]  # the sample values that are mapped to 0 and 255

_SAMPLES_PER_SIDE = 128  # approximate size of the grid from which the range is estimated
_THERMAL_PERCENTILES = (0.05, 99.95)  # these exclude dead pixels
_THERMAL_MARGIN = 0.1  # fraction of the measured span that is added at each end
_UNIFORM_IMAGE_MARGIN = 1e-3  # fraction of the value, used if the measured span is 0
_MAX_DRIFT_PER_FRAME = 0.005  # fraction of the span by which each end may move
_MAX_CLIPPED_FRACTION = 0.5  # of the samples; above it the range is reset


class DynamicRangeNormalizer:
    """Maps the samples of one stream to 8 bits, so that an object keeps its gray level.

    Normalizing each frame independently would change the whole image when a hot object enters.
    """

    def __init__(self) -> None:
        self._value_ranges: dict[Encoding, _ValueRange] = {}

    def make_converter(self, encoding_name: str) -> ImageConverter:
        """Return a function that converts the samples of one frame to uint8 gray or BGR.

        It keeps the range of its first call, so a frame that is decoded again has the same pixels.
        """
        encoding = ENCODINGS[encoding_name]
        if encoding.dtype == "u1":
            return encoding.convert_color
        value_range = None

        def convert_samples(samples: np.ndarray) -> np.ndarray:
            nonlocal value_range
            samples = np.require(samples, encoding.dtype, requirements="A")
            if value_range is None:
                value_range = self._update_value_range(encoding, samples)
            minimum, maximum = value_range
            gain = 255 / (maximum - minimum)
            scaled = cv2.addWeighted(samples, gain, samples, 0, -gain * minimum, dtype=cv2.CV_8U)
            return encoding.convert_color(scaled)

        return convert_samples

    def _update_value_range(self, encoding: Encoding, samples: np.ndarray) -> _ValueRange:
        # An odd stride samples every color of a Bayer pattern.
        stride = (max(samples.shape[:2]) // _SAMPLES_PER_SIDE) | 1
        grid_samples = samples[::stride, ::stride]
        previous_range = self._value_ranges.get(encoding)
        if encoding.is_thermal:
            finite_samples = grid_samples[np.isfinite(grid_samples)]
            if finite_samples.size == 0:
                return previous_range or (0.0, 1.0)
            value_range = _estimate_thermal_range(finite_samples, previous_range)
        else:
            value_range = _estimate_color_range(grid_samples, previous_range)
        self._value_ranges[encoding] = value_range
        return value_range


def _estimate_color_range(samples: np.ndarray, previous_range: _ValueRange | None) -> _ValueRange:
    """Color sensors store 10, 12 or 14 bits in 16, and the message does not say how many."""
    color_samples = np.atleast_3d(samples)[..., :3]  # without alpha
    bit_depth = max(int(color_samples.max()).bit_length(), 8)
    _, previous_maximum = previous_range or (0.0, 0.0)
    return 0.0, max(2.0**bit_depth - 1, previous_maximum)


def _estimate_thermal_range(samples: np.ndarray, previous_range: _ValueRange | None) -> _ValueRange:
    low, high = map(float, np.percentile(samples, _THERMAL_PERCENTILES))
    margin = _THERMAL_MARGIN * (high - low) or _UNIFORM_IMAGE_MARGIN * max(abs(high), 1.0)
    measured_range = low - margin, high + margin
    if previous_range is None:
        return measured_range
    minimum, maximum = previous_range
    clipped_fraction = np.mean((samples < minimum) | (samples > maximum))
    if clipped_fraction > _MAX_CLIPPED_FRACTION:  # as in the first frame after a closed shutter
        return measured_range

    span = maximum - minimum
    is_well_exposed = minimum <= low and high <= maximum and high - low > span / 3
    if high == low or is_well_exposed:
        return previous_range
    max_drift = _MAX_DRIFT_PER_FRAME * span
    drift = np.clip(np.subtract(measured_range, previous_range), -max_drift, max_drift)
    minimum_drift, maximum_drift = drift.tolist()
    return minimum + minimum_drift, maximum + maximum_drift
