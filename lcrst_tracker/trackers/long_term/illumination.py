"""Compensates for steps in exposure and white balance, so that the models need not."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from ...features.patches import make_thumbnail
from .parameters import LongTermParameters

_THUMBNAIL_SIZE = (48, 32)  # width, height
_BLOCK_GRID_SIZE = (12, 8)
_BLACK_LEVEL, _SATURATION_LEVEL = 4, 225  # a block's gain is measurable only between these
_MIN_BLOCK_COUNT = 8
_INTENSITY_LEVELS = np.arange(256, dtype=np.float32)[:, None, None]


class IlluminationNormalizer(NamedTuple):
    """The per-channel gains that map the current illumination to the one that the models know."""

    parameters: LongTermParameters
    thumbnail: np.ndarray  # of the current frame
    log_gains: np.ndarray  # (3,) BGR
    lookup_table: np.ndarray | None = None  # (256, 1, 3) uint8; None if the gains are negligible
    gain_dropped: bool = False  # in this frame, by so much that compensation amplifies the noise

    @classmethod
    def from_image(
        cls, image: np.ndarray, parameters: LongTermParameters
    ) -> IlluminationNormalizer:
        """Take the illumination of `image` as the reference."""
        return cls(parameters, make_thumbnail(image, *_THUMBNAIL_SIZE), np.zeros(3))

    def update(self, image: np.ndarray, adaptation_time: float) -> IlluminationNormalizer:
        """Return the normalizer for the next frame.

        Args:
            adaptation_time: seconds since the previous frame in which the models were being
                updated. The gains decay with it, so that a new illumination becomes the reference.
        """
        parameters = self.parameters
        thumbnail = make_thumbnail(image, *_THUMBNAIL_SIZE)
        log_step = _estimate_log_gain_step(self.thumbnail, thumbnail, parameters)
        if log_step is None and self.lookup_table is None:
            return IlluminationNormalizer(parameters, thumbnail, self.log_gains)

        decay = math.exp(-adaptation_time / parameters.illumination_time_constant)
        log_gains = self.log_gains * decay
        gain_dropped = False
        if log_step is not None:
            log_gains -= log_step
            gain_dropped = bool(log_step.mean() < -parameters.low_light_log_gain)
        if np.abs(log_gains).max() < parameters.min_log_gain:
            return IlluminationNormalizer(parameters, thumbnail, np.zeros(3), None, gain_dropped)
        lookup_table = np.minimum(_INTENSITY_LEVELS * np.exp(log_gains) + 0.5, 255).astype(np.uint8)
        return IlluminationNormalizer(parameters, thumbnail, log_gains, lookup_table, gain_dropped)


def _estimate_log_gain_step(
    previous: np.ndarray, current: np.ndarray, parameters: LongTermParameters
) -> np.ndarray | None:
    """Return the log gain of each channel between two thumbnails.

    Returns None unless they show the same scene, and most of their blocks agree on a change.
    """
    channel_means = zip(cv2.mean(previous), cv2.mean(current), strict=True)
    if all(abs(new - old) < parameters.min_log_gain * (old + 1) for old, new in channel_means):
        return None
    previous_blocks = cv2.resize(previous, _BLOCK_GRID_SIZE, interpolation=cv2.INTER_AREA)
    current_blocks = cv2.resize(current, _BLOCK_GRID_SIZE, interpolation=cv2.INTER_AREA)
    if not _is_correlated(previous_blocks, current_blocks, parameters.min_scene_correlation):
        return None

    # Blocks are paired by rank and not by position, so that motion has no effect.
    blocks = np.array([previous_blocks, current_blocks], np.float32).reshape(2, -1, 3)
    blocks = np.sort(blocks, axis=1)
    is_measurable = ((blocks > _BLACK_LEVEL) & (blocks < _SATURATION_LEVEL)).all(axis=(0, 2))
    if np.count_nonzero(is_measurable) < _MIN_BLOCK_COUNT:
        return None
    log_ratios = np.log(blocks[1, is_measurable] / blocks[0, is_measurable])
    lower_quartile, median, upper_quartile = np.percentile(log_ratios, (25, 50, 75), axis=0)
    min_step = max(parameters.min_log_gain, (upper_quartile - lower_quartile).max())
    return median if np.abs(median).max() > min_step else None


def _is_correlated(
    first_image: np.ndarray, second_image: np.ndarray, min_correlation: float
) -> bool:
    first = (first_image - first_image.mean(axis=(0, 1))).ravel()
    second = (second_image - second_image.mean(axis=(0, 1))).ravel()
    return first @ second > min_correlation * math.sqrt((first @ first) * (second @ second))
