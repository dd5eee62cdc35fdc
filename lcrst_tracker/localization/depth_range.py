"""Range from a depth image."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..camera.depth import DepthCluster, RoiDepthStatistics
from .errors import RangeError, RangeErrorCause, RejectedRangeError
from .range import NormalizedBoxSize, Range, RangeSource

MAX_RADIAL_SPEED = 2.5  # m/s at which a target's range is assumed to change at most
RANGE_HOLD_TIMEOUT = 1.0  # seconds for which the last range has priority over a nearer surface

# Fractions of the depth samples in a box.
_MIN_VALID_FRACTION = 0.1
_MIN_CENTER_VALID_FRACTION = 0.2
_MIN_CLUSTER_FRACTION = 0.1  # a smaller cluster is ignored
_MIN_INITIAL_CLUSTER_FRACTION = 0.25
_DOMINANT_CLUSTER_FRACTION = 0.6

# Limits on the target height that a depth implies.
_MAX_REAL_HEIGHT_RATIO = 1.5
_MAX_INITIAL_HEIGHT_RATIO = 2.0
# Limit on the logarithm of a change in depth that the change in box size does not explain.
_LOG_DEPTH_TOLERANCE = 0.15

# Two depths that differ by less than this offset plus this fraction belong to the same surface.
_SURFACE_TOLERANCE_METERS = 0.1
_SURFACE_TOLERANCE_FRACTION = 0.05
# The sensor's standard deviation. The error of triangulation grows with the square of the depth.
_SENSOR_STD_METERS = 0.01
_SENSOR_STD_PER_SQUARED_METER = 0.005


class _ReferenceObservation(NamedTuple):
    """The last depth that was consistent with the box size."""

    z: float
    box_size: NormalizedBoxSize


class DepthRangeEstimator:
    """Selects one target's surface from the depth clusters in its box, frame after frame.

    The first selection is the nearest large cluster, because the rest is background. After that it
    is the cluster that continues the last range, however much of the box an occluder covers. A
    nearer surface is accepted after `RANGE_HOLD_TIMEOUT`. A further one is accepted only if the
    box has shrunk accordingly.
    """

    def __init__(self, real_height: float = 0.0) -> None:
        """`real_height` is the target's height in meters; 0 if unknown."""
        self._real_height = real_height
        self._initial_height = math.inf  # meters, from the first vertically complete box
        self._last_z = 0.0
        self._last_surface_time = -math.inf  # when the box last contained any cluster
        self._last_confirmed_time = -math.inf  # when no nearer surface last challenged `_last_z`
        self._reference: _ReferenceObservation | None = None

    def reset_continuity(self) -> None:
        """Select the next surface as in the first frame. The checks of the box size still apply."""
        self._last_confirmed_time = -math.inf

    def measure_range(
        self,
        statistics: RoiDepthStatistics,
        box_size: NormalizedBoxSize,
        is_partially_occluded: bool,
        seconds: float,
    ) -> Range:
        """Return the range from the depth `statistics` of the box in the frame at `seconds`.

        Raises:
            RangeError: if no cluster can be identified as the target.
            RejectedRangeError: if the depth contradicts the previous range or the box size.
        """
        clusters = _select_significant_clusters(statistics)
        elapsed = seconds - self._last_surface_time
        self._last_surface_time = seconds

        if 0 <= seconds - self._last_confirmed_time <= RANGE_HOLD_TIMEOUT:
            if is_partially_occluded:  # the occluder explains any nearer surface
                self._last_confirmed_time = seconds
            cluster = self._select_continuing_cluster(clusters, elapsed)
            is_confirmed = not any(
                other.z < cluster.z and other.fraction > _DOMINANT_CLUSTER_FRACTION
                for other in clusters
            )
        else:
            cluster = _select_initial_cluster(clusters, statistics, is_partially_occluded)
            is_confirmed = True
        self._check_height(cluster.z, box_size)
        if self._check_box_scale(cluster.z, box_size):
            self._set_reference(cluster.z, box_size)
        if is_confirmed:
            self._last_confirmed_time = seconds
        self._last_z = cluster.z

        sensor_std = _SENSOR_STD_METERS + _SENSOR_STD_PER_SQUARED_METER * cluster.z**2
        return Range(cluster.z, math.hypot(sensor_std, cluster.half_iqr), RangeSource.DEPTH)

    def _select_continuing_cluster(
        self, clusters: list[DepthCluster], elapsed: float
    ) -> DepthCluster:
        last_z = self._last_z
        cluster = min(clusters, key=lambda cluster: abs(cluster.z - last_z))
        max_change = _compute_surface_tolerance(last_z) + MAX_RADIAL_SPEED * abs(elapsed)
        if abs(cluster.z - last_z) <= max_change:
            return cluster
        if cluster.z < last_z:
            cause, relation = RangeErrorCause.SURFACE_IN_FRONT, "in front of"
        else:
            cause, relation = RangeErrorCause.SURFACE_BEHIND, "behind"
        raise _make_rejection(
            cause, cluster.z, f"the surface is {relation} the target's last range of {last_z:.2f} m"
        )

    def _check_height(self, z: float, box_size: NormalizedBoxSize) -> None:
        height = z * box_size.height
        if self._real_height and height > _MAX_REAL_HEIGHT_RATIO * self._real_height:
            raise _make_rejection(
                RangeErrorCause.EXCEEDS_REAL_HEIGHT,
                z,
                f"it implies a height of {height:.2f} m, over {_MAX_REAL_HEIGHT_RATIO:g} times "
                f"real_height ({self._real_height:g} m)",
            )
        if height > _MAX_INITIAL_HEIGHT_RATIO * self._initial_height:
            raise _make_rejection(
                RangeErrorCause.EXCEEDS_INITIAL_HEIGHT,
                z,
                f"it implies a height of {height:.2f} m, over {_MAX_INITIAL_HEIGHT_RATIO:g} times "
                f"the initial height ({self._initial_height:.2f} m)",
            )

    def _check_box_scale(self, z: float, box_size: NormalizedBoxSize) -> bool:
        """Reject a depth that is further than the box size implies.

        Returns whether it may become the reference. A depth that is nearer than the box size
        implies is safe to report, but may belong to an occluder that will leave again.
        """
        reference = self._reference
        if reference is None or abs(z - reference.z) <= _compute_surface_tolerance(reference.z):
            return True
        log_scale = box_size.compute_log_scale(reference.box_size)
        log_depth_excess = math.log(z / reference.z) + log_scale
        tolerance = _LOG_DEPTH_TOLERANCE + abs(log_scale) / 2
        if log_depth_excess > tolerance and z > reference.z:
            implied_z = reference.z * math.exp(-log_scale)
            raise _make_rejection(
                RangeErrorCause.DEPTH_CONTRADICTS_BOX_SIZE,
                z,
                f"the box size implies {implied_z:.2f} m",
            )
        return log_depth_excess >= -tolerance

    def _set_reference(self, z: float, box_size: NormalizedBoxSize) -> None:
        self._reference = _ReferenceObservation(z, box_size)
        if self._initial_height == math.inf and not box_size.truncated_y:
            self._initial_height = z * box_size.height


def _select_significant_clusters(statistics: RoiDepthStatistics) -> list[DepthCluster]:
    if statistics.invalid_reason:
        raise RejectedRangeError(RangeErrorCause.INVALID_DEPTH_VALUES, statistics.invalid_reason)
    clusters = [
        cluster for cluster in statistics.clusters if cluster.fraction >= _MIN_CLUSTER_FRACTION
    ]
    if statistics.valid_fraction < _MIN_VALID_FRACTION or not clusters:
        raise RangeError(
            RangeErrorCause.NO_SURFACE,
            f"the depth image has no surface in the box ({statistics.valid_fraction:.0%} of the "
            "samples are valid): the target may be too near, too far or too dark",
        )
    return clusters


def _select_initial_cluster(
    clusters: list[DepthCluster], statistics: RoiDepthStatistics, is_partially_occluded: bool
) -> DepthCluster:
    large_clusters = [
        cluster for cluster in clusters if cluster.fraction >= _MIN_INITIAL_CLUSTER_FRACTION
    ]
    # If the target itself returns no depth, all valid samples are on the background around it.
    if statistics.center_valid_fraction < _MIN_CENTER_VALID_FRACTION or not large_clusters:
        raise RangeError(
            RangeErrorCause.NO_CENTRAL_SURFACE,
            "the depth image has no large surface in the center of the box "
            f"({statistics.center_valid_fraction:.0%} of the samples there are valid)",
        )
    nearest_cluster = large_clusters[0]
    if is_partially_occluded and len(clusters) > 1:
        raise RangeError(
            RangeErrorCause.PARTIALLY_OCCLUDED,
            f"the target is partially occluded, so the depth {nearest_cluster.z:.2f} m may be the "
            "occluder's",
        )
    return nearest_cluster


def _compute_surface_tolerance(z: float) -> float:
    return _SURFACE_TOLERANCE_METERS + _SURFACE_TOLERANCE_FRACTION * z


def _make_rejection(cause: RangeErrorCause, z: float, explanation: str) -> RejectedRangeError:
    return RejectedRangeError(cause, f"depth {z:.2f} m rejected: {explanation}")
