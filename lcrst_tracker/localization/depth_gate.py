"""Depth gating: whether a candidate box is on an occluder, or at an unreachable depth."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from ..camera.depth import DepthCluster, RoiDepthStatistics
from ..core.box import Box
from ..core.priors import DepthGateResult
from .depth_range import MAX_RADIAL_SPEED

# Fractions of the depth samples in a box.
MIN_CLUSTER_FRACTION = 0.15  # a smaller cluster is ignored
MIN_TARGET_FRACTION = 0.35  # at the target's depth, for the target to count as present
MIN_CENTER_VALID_FRACTION = 0.4  # less occurs on dark fabric or beyond the sensor's range

MAX_ACCELERATION = 2.0  # m/s^2 at which the target may deviate from its predicted depth
OCCLUDER_MEMORY_DURATION = 1.5  # seconds for which an occluder's depth is kept after it has left
OCCLUDER_GATE_TIMEOUT = 10.0  # seconds without a range after which the target may be at that depth
OCCLUDER_THICKNESS = 0.5  # meters in front of an occluder's depth that belong to the occluder
STATIC_POSITION_TIMEOUT = 1.5  # seconds without a range after which a target may have moved
MIN_STATIC_POSITION_IOU = 0.4

# A depth matches the prediction within this offset plus this fraction of the predicted depth.
_TOLERANCE_METERS = 0.08
_TOLERANCE_FRACTION = 0.04


class TargetPrediction(NamedTuple):
    """Where a target is expected in one frame."""

    box: Box
    z: float  # meters
    time_since_measured: float  # seconds since its last range
    is_static: bool = False  # it is at rest in the fixed frame

    @property
    def z_tolerance(self) -> float:
        return _TOLERANCE_METERS + _TOLERANCE_FRACTION * self.z


class OccluderMemory:
    """Keeps the depth of the surface that last occluded one target."""

    def __init__(self) -> None:
        self._z: float | None = None
        self._last_occluded_time = -math.inf

    def update_depth(
        self, clusters: list[DepthCluster], prediction: TargetPrediction, seconds: float
    ) -> float | None:
        """Return the occluder's depth, if any, given the `clusters` in the predicted box."""
        max_z = prediction.z - prediction.z_tolerance
        nearer_clusters = [
            cluster
            for cluster in clusters
            if cluster.z < max_z and cluster.fraction >= MIN_CLUSTER_FRACTION
        ]
        if nearer_clusters:
            self._z = max(nearer_clusters, key=lambda cluster: cluster.fraction).z
            self._last_occluded_time = seconds
        elif not 0 <= seconds - self._last_occluded_time < OCCLUDER_MEMORY_DURATION:
            self._z = None
        return self._z


class DepthGate:
    """Classifies the candidate boxes of one target in one frame.

    Args:
        sample_roi: returns the depth statistics of a box in this frame.
        predicted_clusters: the clusters in `prediction.box`.
        occluder_z: meters, from `OccluderMemory`.
    """

    def __init__(
        self,
        sample_roi: Callable[[Box], RoiDepthStatistics],
        prediction: TargetPrediction,
        predicted_clusters: list[DepthCluster],
        occluder_z: float | None,
    ) -> None:
        self._sample_roi = sample_roi
        self._prediction = prediction
        self._occluder_z = occluder_z
        self._has_surface_at_prediction = any(
            abs(cluster.z - prediction.z) <= prediction.z_tolerance
            and cluster.fraction >= MIN_TARGET_FRACTION
            for cluster in predicted_clusters
        )
        elapsed = prediction.time_since_measured
        max_travel = min(MAX_ACCELERATION * elapsed**2 / 2, MAX_RADIAL_SPEED * elapsed)
        self._max_deviation = prediction.z_tolerance + max_travel

    def classify_box(self, box: Box, is_continuous: bool) -> DepthGateResult:
        """Compare the depth in `box` with the prediction.

        Args:
            is_continuous: whether the candidate continues the track without a break.
        """
        statistics = self._sample_roi(box)
        clusters = [
            cluster for cluster in statistics.clusters if cluster.fraction >= MIN_CLUSTER_FRACTION
        ]
        if statistics.center_valid_fraction < MIN_CENTER_VALID_FRACTION or not clusters:
            return DepthGateResult.NO_CONFLICT

        occluded_fraction = target_fraction = 0.0
        for cluster in clusters:
            if self._is_in_front(cluster.z):
                occluded_fraction += cluster.fraction
            elif cluster.z <= self._prediction.z + self._max_deviation:
                target_fraction += cluster.fraction
        if occluded_fraction > 0:
            if target_fraction < MIN_TARGET_FRACTION and target_fraction < occluded_fraction:
                return DepthGateResult.OCCLUDED
            return DepthGateResult.PARTIALLY_OCCLUDED
        # If a continuous track's surface has vanished everywhere, a sensor fault is more likely.
        if target_fraction == 0 and (self._has_surface_at_prediction or not is_continuous):
            return DepthGateResult.UNREACHABLE
        if self._is_at_static_position(box):
            return DepthGateResult.AT_STATIC_POSITION
        return DepthGateResult.NO_CONFLICT

    def _is_in_front(self, z: float) -> bool:
        prediction, occluder_z = self._prediction, self._occluder_z
        if z < prediction.z - self._max_deviation:
            return True
        if occluder_z is None or prediction.time_since_measured > OCCLUDER_GATE_TIMEOUT:
            return False
        return occluder_z - OCCLUDER_THICKNESS < z < (occluder_z + prediction.z) / 2

    def _is_at_static_position(self, box: Box) -> bool:
        prediction = self._prediction
        return (
            prediction.is_static
            and prediction.time_since_measured < STATIC_POSITION_TIMEOUT
            and self._has_surface_at_prediction
            and box.iou(prediction.box) > MIN_STATIC_POSITION_IOU
        )
