"""Combines the tracker's outputs into the validated input of each control step."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from .freshness import FreshnessChecker
from .lease import RENEWAL_TIMEOUT, LeaseState
from .observation import TargetBearing, TargetObservation, TargetPose, TargetStatusReport
from .settings import FollowerSettings
from .stop_reason import StopCause, StopReason

_MIN_HEARTBEAT_TIMEOUT = 0.3  # seconds: three periods of the tracker's `target_visible`

_TARGET_NOT_VISIBLE = StopReason(StopCause.TARGET_NOT_VISIBLE, "the target is not visible")
_LEASE_NOT_RENEWED = StopReason(
    StopCause.GOAL_NOT_OWNED,
    "the target belongs to a follow_target goal whose server has not renewed its lease "
    f"in {RENEWAL_TIMEOUT:g} s",
)

MeasurementT = TypeVar("MeasurementT", TargetPose, TargetBearing)


class _MeasurementSlot(Generic[MeasurementT]):
    """The latest accepted pose or bearing."""

    def __init__(self) -> None:
        self.value: MeasurementT | None = None
        self.capture_time = 0.0  # of its image, on the control clock


class StatusChange(NamedTuple):
    """What a follower must do in response to a new status."""

    is_new_target: bool
    needs_immediate_step: bool  # the robot may have to stop before the next periodic step


class TargetMonitor:
    """Holds the latest pose, bearing, status and visibility, and rejects unusable ones.

    Attributes:
        lease_state: the tracker's latest; None if it has sent none.
        is_lease_required: the source publishes `target_lease`, so a target's owner is unknown
            without it. Other sources of poses have no goals, and need not publish it.
    """

    def __init__(self, get_steady_time: Callable[[], float]) -> None:
        """`get_steady_time` times the heartbeat, which continues while simulated time is paused."""
        self.lease_state: LeaseState | None = None
        self.is_lease_required = False
        self._get_steady_time = get_steady_time
        self._freshness = FreshnessChecker()
        self._pose: _MeasurementSlot[TargetPose] = _MeasurementSlot()
        self._bearing: _MeasurementSlot[TargetBearing] = _MeasurementSlot()
        self._rejection: StopReason | None = None  # of the latest pose or bearing
        self._status = TargetStatusReport()
        self._status_time = -math.inf
        self._status_count_since_loss = 0
        self._is_visible = False
        self._heartbeat_time = -math.inf  # on the steady clock
        self._lease_time = -math.inf  # on the steady clock

    @property
    def stamp_offset(self) -> float:
        """The constant part of the measurements' age on arrival, in seconds."""
        return self._freshness.stamp_offset

    def add_pose(
        self, settings: FollowerSettings, pose: TargetPose, now: float, age: float
    ) -> None:
        """Process a `pose` that arrives `now`, `age` seconds after its stamp."""
        if self._accept_measurement(settings, pose.stamp, pose.position, now, age):
            self._pose.value = pose
            self._pose.capture_time = now - age

    def add_bearing(
        self, settings: FollowerSettings, bearing: TargetBearing, now: float, age: float
    ) -> None:
        """Process a `bearing` that arrives `now`, `age` seconds after its stamp."""
        if self._accept_measurement(settings, bearing.stamp, bearing.direction, now, age):
            self._bearing.value = bearing
            self._bearing.capture_time = now - age

    def add_status(self, status: TargetStatusReport, now: float) -> StatusChange:
        """Process a `status` that arrives `now`."""
        previous = self._status
        if not status.range_error:
            # The previous range still describes the pose that is held.
            status = status._replace(range=previous.range, range_error=previous.range_error)
        self._status = status
        self._status_time = now
        self._status_count_since_loss += 1

        is_new_target = status.target_id != previous.target_id
        if is_new_target and previous.target_id:
            self._clear_measurements()
        if status.contradicted:
            self._pose.value = None
        became_contradicted = status.contradicted and not previous.contradicted
        became_static = status.unchanged and not previous.unchanged
        return StatusChange(is_new_target, became_contradicted or became_static)

    def add_visibility(self, is_visible: bool) -> bool:
        """Process a heartbeat. Return whether the target has just stopped being visible."""
        has_disappeared = self._is_visible and not is_visible
        self._is_visible = is_visible
        self._heartbeat_time = self._get_steady_time()
        if has_disappeared:
            self._status_count_since_loss = 0
            # When a target is visible again, it may be another one, or have no range.
            self._clear_measurements()
        return has_disappeared

    def add_lease_state(self, state: LeaseState) -> bool:
        """Process `target_lease`. Return whether a goal's lease has changed."""
        previous, self.lease_state = self.lease_state or LeaseState(), state
        self.is_lease_required = True
        self._lease_time = self._get_steady_time()
        return state._replace(follow_id="") != previous._replace(follow_id="")

    def get_observation(self, settings: FollowerSettings, now: float) -> TargetObservation:
        """Return the input of the control step at `now`."""
        heartbeat_timeout = max(settings.timeout, _MIN_HEARTBEAT_TIMEOUT)
        if self._get_steady_time() - self._heartbeat_time > heartbeat_timeout:
            text = f"the tracker is silent: no target_visible message in {heartbeat_timeout:g} s"
            return TargetObservation(now, StopReason(StopCause.TRACKER_SILENT, text))
        if self._is_visible:
            observation = self._observe_visible_target(settings, now)
        else:
            observation = self._observe_invisible_target(settings, now)
        if self.is_lease_required and (observation.is_visible or observation.is_lost):
            return self._apply_lease(observation, heartbeat_timeout)
        return observation

    def _apply_lease(self, observation: TargetObservation, timeout: float) -> TargetObservation:
        """Withhold a target unless it is known to have either no owner or a live one."""
        lease = self.lease_state
        if lease is None or self._get_steady_time() - self._lease_time > timeout:
            text = f"the tracker is silent: no target_lease message in {timeout:g} s"
            stop_reason = StopReason(StopCause.TRACKER_SILENT, text)
        elif not lease.follow_id or lease.follow_id != observation.target_id:
            stop_reason = _TARGET_NOT_VISIBLE  # one of the two topics is still in transit
        elif lease.token and not lease.is_renewed:
            stop_reason = _LEASE_NOT_RENEWED
        else:
            return observation._replace(lease_token=lease.token)
        return TargetObservation(observation.now, stop_reason, observation.target_id)

    def _observe_invisible_target(
        self, settings: FollowerSettings, now: float
    ) -> TargetObservation:
        status = self._status
        # One status may have been in transit when following ended or the camera failed, so only a
        # second one shows that the tracker is still searching.
        is_tracker_searching = (
            self._status_count_since_loss > 1 and now - self._status_time <= settings.timeout
        )
        is_lost = is_tracker_searching and bool(status.target_id) and not status.contradicted
        return TargetObservation(
            now,
            stop_reason=self._get_range_problem() if status.contradicted else _TARGET_NOT_VISIBLE,
            target_id=status.target_id,
            is_lost=is_lost,
            is_image_static=is_lost and status.unchanged,
        )

    def _observe_visible_target(self, settings: FollowerSettings, now: float) -> TargetObservation:
        status = self._status
        pose = self._get_if_fresh(settings, self._pose, now)
        bearing = self._get_if_fresh(settings, self._bearing, now)
        capture_time = 0.0
        if pose:
            capture_time = self._pose.capture_time
        elif bearing:
            capture_time = self._bearing.capture_time

        optical_frame = status.frame_id
        measurement = pose or bearing
        if measurement and not status.target_id:
            # A source that publishes no status is assumed to use the optical frame.
            optical_frame = measurement.frame_id

        return TargetObservation(
            now,
            stop_reason=None if pose else self._explain_missing_pose(settings),
            target_id=status.target_id,
            is_visible=True,
            is_image_static=status.unchanged,
            pose=pose,
            bearing=bearing,
            optical_frame=optical_frame,
            capture_time=capture_time,
            latency_allowance=self._freshness.compute_allowance(settings),
            range=status.range,
            range_error=status.range_error,
        )

    def _get_if_fresh(
        self, settings: FollowerSettings, slot: _MeasurementSlot[MeasurementT], now: float
    ) -> MeasurementT | None:
        return slot.value if self._freshness.is_fresh(settings, now - slot.capture_time) else None

    def _explain_missing_pose(self, settings: FollowerSettings) -> StopReason:
        if self._rejection:
            return self._rejection
        if self._status.problem:
            return self._get_range_problem()
        text = f"no target_pose is newer than timeout ({settings.timeout:g} s)"
        return StopReason(StopCause.POSE_MISSING, text)

    def _get_range_problem(self) -> StopReason:
        status = self._status
        cause = StopCause.RANGE_INCONSISTENT if status.contradicted else StopCause.RANGE_UNAVAILABLE
        return StopReason(cause, status.problem)

    def _accept_measurement(
        self,
        settings: FollowerSettings,
        stamp: int,
        vector: tuple[float, float, float],
        now: float,
        age: float,
    ) -> bool:
        """A rejected measurement does not discard the previous one, which may still be fresh."""
        self._freshness.add_age(now, age)
        if not math.isfinite(sum(vector)):
            text = f"target_pose or target_bearing is not finite: {vector}"
            self._rejection = StopReason(StopCause.POSE_NOT_FINITE, text)
            return False
        if not self._freshness.is_fresh(settings, age):
            self._rejection = StopReason(
                StopCause.POSE_STALE,
                f"poses are {age:.1f} s old on arrival, and timeout is {settings.timeout:g} s. "
                "Check the camera's stamps, the clocks and use_sim_time",
            )
            return False
        if self._status.contradicted and stamp < self._status.stamp:
            return False  # it was measured before the contradiction, and delivered after it
        self._rejection = None
        return True

    def _clear_measurements(self) -> None:
        self._pose.value = None
        self._bearing.value = None
