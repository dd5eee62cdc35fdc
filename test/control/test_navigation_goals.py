"""The goals that are sent to Nav2."""

import math

import pytest
from control_inputs import (
    START_TIME,
    TransformTable,
    make_observation,
    make_robot_transforms,
    make_step_times,
)

from lcrst_tracker.camera.rigid_transform import quaternion_from_yaw
from lcrst_tracker.control.navigation_goals import (
    compute_follow_goal,
    compute_search_goal,
    validate_goal_distance,
)
from lcrst_tracker.control.settings import Nav2Settings
from lcrst_tracker.control.target_history import TargetMotionHistory
from lcrst_tracker.core.errors import InputError

SETTINGS = Nav2Settings(tree_distance=1.0)


@pytest.fixture
def transforms():
    return make_robot_transforms(x=10, y=20, heading=math.pi / 2)


@pytest.mark.parametrize(
    ("goal_distance", "expected_y"),
    [(0.0, 23.0), (2.5, 21.5), (50.0, 20.0)],
    ids=["default", "beyond tree_distance", "never behind the camera"],
)
def test_follow_goal_is_in_the_fixed_frame_and_faces_away(transforms, goal_distance, expected_y):
    observation = make_observation(START_TIME)
    goal = compute_follow_goal(
        SETTINGS, observation, transforms, TargetMotionHistory(), goal_distance
    )
    assert (goal.frame_id, goal.stamp) == ("odom", observation.pose.stamp)
    assert goal.position == pytest.approx((10, expected_y, 0))
    assert goal.orientation == pytest.approx(quaternion_from_yaw(math.pi / 2))


def test_follow_goal_stays_in_the_frame_of_the_pose_without_tf():
    goal = compute_follow_goal(
        SETTINGS, make_observation(START_TIME), TransformTable(), TargetMotionHistory(), 2.5
    )
    assert goal.frame_id == "camera"
    assert goal.position == pytest.approx((0, 0, 1.5))
    assert "no TF from camera to odom" in str(goal.transform_error)


@pytest.mark.parametrize(
    ("on_loss", "expected_position", "expected_heading"),
    [("turn", (10, 20, 0), math.pi / 2), ("go_to_last_seen", (11, 23, 0), 0.0)],
)
def test_search_goal_after_the_target_walked_to_the_right(
    transforms, on_loss, expected_position, expected_heading
):
    settings, history = Nav2Settings(on_loss=on_loss), TargetMotionHistory()
    for now in make_step_times(21):
        observation = make_observation(now, right=now - START_TIME)
        compute_follow_goal(settings, observation, transforms, history)
    goal = compute_search_goal(settings, transforms, history)
    assert (goal.frame_id, goal.stamp) == ("odom", 0)
    assert goal.position == pytest.approx(expected_position, abs=0.02)
    assert goal.orientation == pytest.approx(quaternion_from_yaw(expected_heading), abs=0.01)


@pytest.mark.parametrize("distance", [0.5, 51.0, math.nan])
def test_distance_that_nav2_cannot_keep_is_rejected(distance):
    with pytest.raises(InputError, match=r"from tree_distance \(1 m\)"):
        validate_goal_distance(SETTINGS, distance)
