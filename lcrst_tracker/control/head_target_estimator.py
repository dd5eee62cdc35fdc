"""The target's direction from a pan-tilt head whose images may have wrong stamps.

An image that arrives long after its stamp may be late, or its stamp may be early. The capture
offset is the time from the stamp to the exposure: zero in the first case. With a wrong offset, a
bearing is added to the wrong joint positions, so the head's own motion appears as motion of the
target, and the loop oscillates. Each candidate offset is therefore scored by how well a constant
rate predicts the resulting directions, and the best one is used.

Times are seconds on the ROS clock. The last axis of an array of angles is (pan, tilt), in radians
and in the joints' sign convention.
"""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np

from .joint_history import JointHistory
from .settings import PanTiltSettings

_OFFSET_STEP = 0.005  # seconds between candidate offsets
_SCORING_WINDOW = 0.16  # seconds of bearings from which the next one is predicted
_COST_TIME_CONSTANT = 0.7  # seconds; of the moving average of that prediction's squared error
_COST_FLOOR = 0.005**2  # rad^2; a smaller error is no evidence
# A wrong offset can cancel a part of the target's own acceleration, so a slightly lower cost is no
# evidence either. An offset that is wrong enough to destabilize the loop has many times the cost.
_MIN_COST_RATIO = 4.0
_COST_TOLERANCE = 1.05  # the ratio within which two costs count as equal
_MIN_RATE_WINDOW = 0.12  # seconds of bearings to which the target's rate is fitted
_RATE_WINDOW_PER_LATENCY = 0.6  # a longer extrapolation needs a less noisy rate
_BEARING_HISTORY_DURATION = 1.5  # seconds
_MAX_JOINT_EXTRAPOLATION = 0.01  # seconds for which the latest joint state counts as current


class BearingSample(NamedTuple):
    stamp: float
    receive_time: float  # at least `stamp`
    direction: np.ndarray  # (3,) unit vector; x forward, y left and z up from the camera
    is_repeated: bool = False  # its image equals the previous one, so the camera may be frozen


class HeadTargetEstimator:
    """Estimates the capture offset, and extrapolates the target's angles at a constant rate."""

    def __init__(self, joints: JointHistory) -> None:
        self.capture_offset = 0.0  # seconds
        self._joints = joints
        self._bearings: deque[BearingSample] = deque()
        self._scored_stamp = -np.inf  # of the latest bearing that `_costs` includes
        self._offsets = np.zeros(1)  # (K,) candidates
        self._costs = np.zeros(1)  # (K,)

    def clear_bearings(self) -> None:
        """Discard the target's motion. The capture offset belongs to the camera, and is kept."""
        self._bearings.clear()
        self._scored_stamp = -np.inf

    def add_bearing(self, settings: PanTiltSettings, sample: BearingSample) -> None:
        """A step back in the stamps, or a gap over `timeout`, clears the earlier bearings."""
        bearings = self._bearings
        if bearings and not 0 < sample.stamp - bearings[-1].stamp <= settings.timeout:
            self.clear_bearings()
        bearings.append(sample)
        while len(bearings) > 3 and sample.stamp - bearings[0].stamp > _BEARING_HISTORY_DURATION:
            bearings.popleft()

    def update_capture_offset(self, settings: PanTiltSettings) -> None:
        """Score each new bearing once the joint states cover all of its possible capture times."""
        self._update_candidates(settings)
        bearings = list(self._bearings)
        for index, sample in enumerate(bearings):
            if sample.stamp > self._scored_stamp and self._has_joint_state(sample.receive_time):
                self._scored_stamp = sample.stamp
                if index >= 2 and not sample.is_repeated:
                    previous = _select_recent(bearings[:index], _SCORING_WINDOW)
                    self._score_candidates(settings, previous, sample)
        # No image is captured after it arrives. A lagging simulated clock makes some ages too low.
        max_offset = max(sample.receive_time - sample.stamp for sample in bearings)
        is_possible = self._offsets <= max_offset + _OFFSET_STEP / 2
        offsets, costs = self._offsets[is_possible], self._costs[is_possible] + _COST_FLOOR
        self.capture_offset = min(self.capture_offset, float(offsets[-1]))
        if np.interp(self.capture_offset, offsets, costs) > _MIN_COST_RATIO * costs.min():
            best_offsets = offsets[costs <= _COST_TOLERANCE * costs.min()]
            nearest_index = np.argmin(np.abs(best_offsets - self.capture_offset))
            self.capture_offset = float(best_offsets[nearest_index])

    def predict_angles(self, settings: PanTiltSettings, time: float) -> np.ndarray:
        """Return the (2,) angles that center the target at `time`. This needs a bearing."""
        offset = self.capture_offset
        bearings = [item for item in self._bearings if self._has_joint_state(item.stamp + offset)]
        bearings = bearings or [self._bearings[-1]]
        latest = bearings[-1]
        # Two bearings fit any offset, so their rate may be the head's own.
        if len(bearings) < 3 or self._scored_stamp < bearings[2].stamp:
            return self.compute_angles(settings, latest)
        latency = latest.receive_time - latest.stamp - offset
        bearings = _select_recent(
            bearings, max(_MIN_RATE_WINDOW, _RATE_WINDOW_PER_LATENCY * latency)
        )
        angles = self._compute_candidate_angles(settings, bearings, np.array([offset]))
        return _extrapolate_angles(bearings, angles, time - offset)[0]

    def compute_angles(self, settings: PanTiltSettings, sample: BearingSample) -> np.ndarray:
        """Return the (2,) angles that would have centered the target in the image of `sample`."""
        offsets = np.array([self.capture_offset])
        return self._compute_candidate_angles(settings, [sample], offsets)[0, 0]

    def _has_joint_state(self, time: float) -> bool:
        return time <= self._joints.latest_time + _MAX_JOINT_EXTRAPOLATION

    def _update_candidates(self, settings: PanTiltSettings) -> None:
        """The candidates span the ages that a fresh bearing can have."""
        first_index = -round(settings.timeout / _OFFSET_STEP)
        last_index = round((settings.timeout + settings.max_stamp_offset) / _OFFSET_STEP)
        offsets = _OFFSET_STEP * np.arange(first_index, last_index + 1)
        if not np.array_equal(offsets, self._offsets):
            self._costs = np.interp(offsets, self._offsets, self._costs)
            self._offsets = offsets

    def _score_candidates(
        self, settings: PanTiltSettings, previous: list[BearingSample], sample: BearingSample
    ) -> None:
        angles = self._compute_candidate_angles(settings, [*previous, sample], self._offsets)
        residuals = angles[-1] - _extrapolate_angles(previous, angles[:-1], sample.stamp)
        elapsed = sample.stamp - previous[-1].stamp
        gain = elapsed / (elapsed + _COST_TIME_CONSTANT)
        self._costs += gain * (np.sum(residuals**2, axis=-1) - self._costs)

    def _compute_candidate_angles(
        self, settings: PanTiltSettings, bearings: list[BearingSample], offsets: np.ndarray
    ) -> np.ndarray:
        """Return the (N, K, 2) angles of the target, for N `bearings` and K capture `offsets`."""
        stamps = np.array([[sample.stamp] for sample in bearings])
        positions = self._joints.interpolate_positions(stamps + offsets)
        signs = np.where([settings.pan_reversed, settings.tilt_reversed], -1.0, 1.0)
        pans, tilts = np.moveaxis(signs * positions, -1, 0)
        x, y, z = np.array([sample.direction for sample in bearings]).T[..., None]
        level_x = x * np.cos(tilts) + z * np.sin(tilts)
        level_z = z * np.cos(tilts) - x * np.sin(tilts)
        target_pans = pans + np.arctan2(y, level_x)
        target_tilts = np.arctan2(-level_z, np.hypot(level_x, y))
        return signs * np.stack([target_pans, target_tilts], -1)


def _select_recent(bearings: list[BearingSample], duration: float) -> list[BearingSample]:
    """Return the `bearings` of the last `duration` seconds, and at least the last two."""
    start_stamp = min(bearings[-1].stamp - duration, bearings[-2].stamp)
    return [sample for sample in bearings if sample.stamp >= start_stamp]


def _extrapolate_angles(
    bearings: list[BearingSample], angles: np.ndarray, stamp: float
) -> np.ndarray:
    """Fit lines to the (N, K, 2) `angles` of `bearings`. Return their (K, 2) values at `stamp`."""
    times = np.array([sample.stamp - stamp for sample in bearings])
    deviations = times - times.mean()
    weights = 1 / len(times) - times.mean() * deviations / (deviations @ deviations)
    return np.tensordot(weights, angles, axes=1)
