"""The geometry of the goals that are sent to Nav2."""

from __future__ import annotations

import contextlib
import math
from typing import NamedTuple

import numpy as np

from ..camera.rigid_transform import RigidTransform, quaternion_from_yaw
from ..core.errors import InputError, TransformError
from .observation import TargetObservation
from .settings import MAX_DISTANCE, LossBehavior, Nav2Settings
from .target_history import TargetMotionHistory
from .transforms import TransformSource

# Seconds after the loss for which the heading is predicted, because Nav2 responds slowly.
_SEARCH_PREDICTION_TIME = 1.5
_MIN_TRAVEL_SPEED = 0.3  # m/s; a slower target has no reliable direction of travel
_LATEST_TRANSFORM_STAMP = 0  # Nav2 uses the latest transform for a goal with this stamp


class NavigationGoal(NamedTuple):
    stamp: int
    frame_id: str
    position: tuple[float, float, float]  # meters
    orientation: tuple[float, float, float, float]  # x, y, z, w
    transform_error: TransformError | None = None  # why `frame_id` is not the fixed frame


def validate_goal_distance(settings: Nav2Settings, distance: float) -> None:
    """Raise `InputError` unless Nav2 can keep `distance` meters from the target."""
    if not settings.tree_distance <= distance <= MAX_DISTANCE:
        raise InputError(
            f"distance must be from tree_distance ({settings.tree_distance:g} m), at which Nav2's "
            f"behavior_tree stops, to {MAX_DISTANCE:g} m, not {distance:g}"
        )


def update_base_pose(
    settings: Nav2Settings,
    observation: TargetObservation,
    transforms: TransformSource,
    history: TargetMotionHistory,
) -> bool:
    """Give `history` the base's pose. Return whether the fixed frame has jumped."""
    pose, jump_count = observation.pose, history.frame_jump_count
    time, stamp = (observation.capture_time, pose.stamp) if pose else (observation.now, None)
    with contextlib.suppress(TransformError):  # the goal's own lookups report it
        fixed_from_base = transforms.lookup_transform(
            settings.fixed_frame, settings.base_frame, stamp
        )
        history.add_base_pose(time, fixed_from_base)
    return history.frame_jump_count != jump_count


def compute_follow_goal(
    settings: Nav2Settings,
    observation: TargetObservation,
    transforms: TransformSource,
    history: TargetMotionHistory,
    goal_distance: float = 0.0,
) -> NavigationGoal | None:
    """Return the goal for the observed pose, or None if there is no pose.

    The goal is on the floor of the fixed frame, and faces away from the camera. Without TF to that
    frame, it stays in the pose's frame.

    Args:
        settings: the current parameter values.
        observation: the validated input.
        transforms: the source of the pose of the camera in the fixed frame.
        history: the target's motion, which this call updates if TF is available.
        goal_distance: meters to keep from the target. The goal is moved towards the camera by the
            part of it that exceeds `settings.tree_distance`.
    """
    pose = observation.pose
    if pose is None:
        return None
    position = np.array(pose.position)
    view_direction = RigidTransform.from_quaternion((0, 0, 0), pose.orientation).rotation[:, 0]
    standoff = min(max(goal_distance - settings.tree_distance, 0.0), observation.range)
    try:
        fixed_from_pose = transforms.lookup_transform(
            settings.fixed_frame, pose.frame_id, pose.stamp
        )
    except TransformError as error:
        x, y, z = (position - standoff * view_direction).tolist()
        return NavigationGoal(pose.stamp, pose.frame_id, (x, y, z), pose.orientation, error)

    position = fixed_from_pose.transform_point(position)
    view_direction = fixed_from_pose.rotation @ view_direction
    heading = math.atan2(view_direction[1], view_direction[0])
    history.add_position(pose.stamp, position, observation.range_std)
    history.add_heading(observation.capture_time, heading, is_in_fixed_frame=True)
    return _make_planar_goal(
        pose.stamp, settings.fixed_frame, position - standoff * view_direction, heading
    )


def compute_search_goal(
    settings: Nav2Settings, transforms: TransformSource, history: TargetMotionHistory
) -> NavigationGoal:
    """Return the goal that `on_loss` specifies. `history` must hold a position.

    Raises:
        TransformError: for `turn`, if the base's position in the fixed frame is not available.
    """
    position_filter = history.position_filter
    assert position_filter is not None
    heading = history.predict_heading(history.last_seen_time + _SEARCH_PREDICTION_TIME)
    if settings.loss_behavior is LossBehavior.TURN:
        fixed_from_base = transforms.lookup_transform(settings.fixed_frame, settings.base_frame)
        position = fixed_from_base.translation
    else:
        position = position_filter.position
        velocity_x, velocity_y, _ = position_filter.velocity
        if math.hypot(velocity_x, velocity_y) > _MIN_TRAVEL_SPEED:
            heading = math.atan2(velocity_y, velocity_x)
    return _make_planar_goal(_LATEST_TRANSFORM_STAMP, settings.fixed_frame, position, heading)


def _make_planar_goal(
    stamp: int, frame_id: str, position: np.ndarray, heading: float
) -> NavigationGoal:
    x, y, _ = position.tolist()
    return NavigationGoal(stamp, frame_id, (x, y, 0.0), quaternion_from_yaw(heading))
