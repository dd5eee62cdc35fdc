"""Depth images, and the clusters of depth values inside a box."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.box import Box
from ..core.errors import InputError
from ..core.limits import check_image_size

METERS_PER_MILLIMETER = 0.001
# Meters. A depth outside this interval indicates that the driver uses the wrong unit.
MIN_DEPTH = 0.02
MAX_DEPTH = 300.0
SATURATED_VALUE = 0xFFFF

_GRID_SIZE = 16  # samples per side, for a box of any size
_SAMPLED_FRACTION = 0.7  # of the box's width and height; its border is mostly background
# The positions of the samples along each side, as fractions of that side.
_GRID_POSITIONS = (np.arange(_GRID_SIZE) + 0.5) * (_SAMPLED_FRACTION / _GRID_SIZE) + (
    1 - _SAMPLED_FRACTION
) / 2
_GRID_CENTER = slice(_GRID_SIZE // 4, -_GRID_SIZE // 4)
_CENTER_SAMPLE_COUNT = (_GRID_SIZE // 2) ** 2

# Two clusters are separate if the further depth exceeds the nearer by this ratio plus this offset.
_CLUSTER_GAP_RATIO = 1.03
_CLUSTER_GAP_METERS = 0.04
_MAX_OUTLIER_COUNT = 3  # samples in such a gap that neither join two clusters nor form their own

# Takes stored depth values and returns meters. A missing depth becomes NaN, infinite or <= 0.
DepthConverter = Callable[[np.ndarray], np.ndarray]


class DepthCluster(NamedTuple):
    """Samples of similar depth, which usually belong to one surface."""

    z: float  # median depth, meters
    half_iqr: float  # half of the interquartile range, meters
    fraction: float  # of the valid samples


class RoiDepthStatistics(NamedTuple):
    clusters: list[DepthCluster]  # nearest first
    valid_fraction: float  # of all samples
    center_valid_fraction: float  # of the samples in the central quarter of the grid
    invalid_reason: str  # set if most measured values are saturated or in the wrong unit


EMPTY_ROI_STATISTICS = RoiDepthStatistics([], 0.0, 0.0, "")


@dataclass(eq=False)
class DepthImage:
    """Z along the optical axis. It is decoded on first use, and only samples become meters."""

    decode: Callable[[], np.ndarray]  # returns the stored (H, W) values; may raise InputError
    to_meters: DepthConverter
    width: int
    height: int
    stamp: int = 0  # nanoseconds
    frame_id: str = ""

    @classmethod
    def from_array(cls, values: np.ndarray, stamp: int = 0, frame_id: str = "") -> DepthImage:
        """Wrap decoded depth without copying it.

        Args:
            values: (H, W), uint16 millimeters or floating-point meters. A missing depth is 0, NaN
                or infinite.
            stamp: nanoseconds.

        Raises:
            InputError: for any other type or shape.
        """
        if not isinstance(values, np.ndarray):
            raise InputError(f"depth is a NumPy array, not {type(values).__name__}")
        is_millimeters = values.dtype.kind == "u" and values.itemsize == 2
        if values.ndim != 2 or not (is_millimeters or values.dtype.kind == "f"):
            raise InputError(
                "depth is (H, W), uint16 millimeters or floating-point meters, "
                f"not {values.dtype} {values.shape}"
            )
        height, width = values.shape
        check_image_size(width, height)
        if values.dtype == np.float16:  # it cannot represent `SATURATED_VALUE`
            values = values.astype(np.float32)
        to_meters = make_linear_converter(METERS_PER_MILLIMETER if is_millimeters else 1.0)
        return cls(lambda: values, to_meters, width, height, stamp, frame_id)

    @cached_property
    def values(self) -> np.ndarray:
        """The stored (H, W) values. Raises `InputError` if they cannot be decoded."""
        return self.decode()

    def sample_roi(self, box: Box, image_width: int, image_height: int) -> RoiDepthStatistics:
        """Sample the depth on a grid in `box`, and cluster the samples.

        Args:
            box: in pixels of the color image, and entirely inside it.
            image_width, image_height: the size of that image, to which this depth is registered.
        """
        scale_x, scale_y = self.width / image_width, self.height / image_height
        columns = (_GRID_POSITIONS * (box.width * scale_x) + box.x * scale_x).astype(np.intp)
        rows = (_GRID_POSITIONS * (box.height * scale_y) + box.y * scale_y).astype(np.intp)
        stored_values = self.values[rows[:, None], columns]
        depths = self.to_meters(stored_values)

        is_measured = (depths > 0) & (depths < np.inf)
        is_saturated = is_measured & (stored_values == SATURATED_VALUE)
        is_valid = (depths > MIN_DEPTH) & (depths < MAX_DEPTH) & ~is_saturated
        valid_depths = depths[is_valid]
        valid_depths.sort()
        center_valid_count = np.count_nonzero(is_valid[_GRID_CENTER, _GRID_CENTER])

        invalid_reason = ""
        if np.count_nonzero(is_measured) > max(2 * len(valid_depths), _GRID_SIZE):
            invalid_reason = _describe_invalid_depths(
                depths[is_measured & ~is_valid], saturated_count=int(is_saturated.sum())
            )
        return RoiDepthStatistics(
            clusters=_cluster_depths(valid_depths),
            valid_fraction=len(valid_depths) / _GRID_SIZE**2,
            center_valid_fraction=center_valid_count / _CENTER_SAMPLE_COUNT,
            invalid_reason=invalid_reason,
        )


def make_linear_converter(meters_per_unit: float) -> DepthConverter:
    """Return the converter for stored values that are proportional to depth."""
    return lambda values: values * meters_per_unit


def _describe_invalid_depths(invalid_depths: np.ndarray, saturated_count: int) -> str:
    if saturated_count > len(invalid_depths) / 2:
        return f"the depth in the box is saturated ({SATURATED_VALUE})"
    median_depth = np.median(invalid_depths)
    if median_depth > MIN_DEPTH:
        return (
            f"the depth in the box is {median_depth:.0f} m, over {MAX_DEPTH:g} m: "
            "is 32FC1 in millimeters instead of meters?"
        )
    return (
        f"the depth in the box is {median_depth:.3f} m, under {MIN_DEPTH:g} m: "
        "is 16UC1 in meters instead of millimeters?"
    )


def _cluster_depths(sorted_depths: np.ndarray) -> list[DepthCluster]:
    """Split the depths at every gap that contains at most `_MAX_OUTLIER_COUNT` of them."""
    offset = _MAX_OUTLIER_COUNT + 1
    gap_thresholds = sorted_depths[:-offset] * _CLUSTER_GAP_RATIO + _CLUSTER_GAP_METERS
    (gap_indices,) = (sorted_depths[offset:] > gap_thresholds).nonzero()
    end_indices = [index + offset for index in gap_indices.tolist()] + [len(sorted_depths)]

    clusters, start_index = [], 0
    for end_index in end_indices:
        sample_count = end_index - start_index
        if sample_count > _MAX_OUTLIER_COUNT:
            first_quartile, median, third_quartile = (
                sorted_depths.item(start_index + sample_count * quartile // 4)
                for quartile in (1, 2, 3)
            )
            half_iqr = (third_quartile - first_quartile) / 2
            clusters.append(DepthCluster(median, half_iqr, sample_count / len(sorted_depths)))
        start_index = end_index
    return clusters
