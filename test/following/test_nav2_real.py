"""`drive:=nav2` with the tracker, a rendered camera and real Nav2 on its loopback simulator.

The tests share one Nav2 and one map. Run them with `-s` to print the measured distances.
"""

import math
import signal
import time

from nav2_scene import Nav2Scene

# isort: split
from nav2_harness import wait_for_end_status, wait_for_reason
from ros_harness import RosTestHarness, wait_until

# isort: split
import pytest
from action_msgs.msg import GoalStatus
from nav2_msgs.srv import ManageLifecycleNodes

from lcrst_tracker.action import FollowTarget

ROBOT_RADIUS = 0.2  # meters, as in the example configuration
# Each is (x, y, radius) in meters. The camera sees over the crate.
CRATE = (2.0, 0.0, 0.3)
PERSON = (5.2, 0.0, 0.2)  # the body of a target at (5, 0), which the scanner sees
PILLAR = (4.0, -2.5, 1.2)  # Nav2 finds no path to its center
OPEN_LANE_Y = 2.0  # no obstacle is near this line


@pytest.fixture(scope="module")
def shared_scene():
    with RosTestHarness() as harness:
        yield Nav2Scene(harness, [CRATE, PERSON, PILLAR])


@pytest.fixture
def scene(shared_scene):
    yield shared_scene
    assert not shared_scene.get_goal_statuses("spin")
    assert not shared_scene.get_goal_statuses("backup")
    assert all(command.twist.linear.x >= 0 for command in shared_scene.commands)


def reset_to_open_lane(scene, on_loss="stop"):
    scene.reset_scene((0.0, OPEN_LANE_Y), (4.0, OPEN_LANE_Y), on_loss)


def wait_for_travel(scene, distance=0.5):
    start_position = scene.base.x, scene.base.y
    wait_until(lambda: scene.get_distance(start_position) > distance, "the base to advance")


def wait_for_arrival(scene, max_distance=1.4):
    """Return the distance to the target at which the base rests."""
    wait_until(lambda: scene.get_distance(scene.target_position) < max_distance, "the arrival")
    scene.wait_until_at_rest()
    return scene.get_distance(scene.target_position)


def start_following(scene, on_loss="stop"):
    reset_to_open_lane(scene, on_loss)
    scene.select_target()
    wait_for_travel(scene)


def assert_goal_is_canceled_before_arrival(scene):
    scene.wait_until_idle()
    assert scene.get_goal_statuses()[-1] == GoalStatus.STATUS_CANCELED
    assert scene.get_distance(scene.target_position) > 2.0


def test_lifecycle_manager_activates_and_pauses_the_tracker(scene):
    assert scene.initial_lifecycle_state == "unconfigured"
    start_following(scene, on_loss="go_to_last_seen")
    scene.manage_tracker(ManageLifecycleNodes.Request.PAUSE)
    assert scene.tracker.get_lifecycle_state() == "inactive"
    assert_goal_is_canceled_before_arrival(scene)
    scene.manage_tracker(ManageLifecycleNodes.Request.RESUME)
    assert scene.tracker.get_lifecycle_state() == "active"


def test_target_is_followed_round_an_obstacle(scene):
    scene.reset_scene((0.0, 0.0), (5.0, 0.0), on_loss="go_to_last_seen")
    scene.select_target()
    distance = wait_for_arrival(scene, max_distance=1.8)
    crate_x, crate_y, crate_radius = CRATE
    center_distance = min(
        math.hypot(base.x - crate_x, base.y - crate_y) for _, base in scene.nav2.trajectory
    )
    clearance = center_distance - crate_radius - ROBOT_RADIUS
    print(f"clearance {clearance:.2f} m, final distance {distance:.2f} m")
    assert clearance > 0.15
    assert distance > 0.9
    wait_for_reason(scene.follower, "following")


def test_base_stops_on_a_loss_and_resumes(scene):
    start_following(scene)
    target_position, scene.target_position = scene.target_position, None
    loss_x = scene.base.x
    scene.wait_until_idle()
    stop_distance = scene.base.x - loss_x
    assert scene.get_distance(target_position) > 2.0

    scene.target_position = target_position
    distance = wait_for_arrival(scene)
    print(f"stop in {stop_distance:.2f} m, final distance {distance:.2f} m")
    assert distance > 0.9


def test_go_to_last_seen_drives_to_the_last_position(scene):
    start_following(scene, on_loss="go_to_last_seen")
    last_position, scene.target_position = scene.target_position, None
    wait_until(lambda: scene.get_distance(last_position) < 0.4, "the last position")
    scene.wait_until_idle()
    print(f"{scene.get_distance(last_position):.2f} m from the last position")
    assert scene.get_goal_statuses()[-1] == GoalStatus.STATUS_SUCCEEDED


def test_turn_finds_a_target_that_left_the_view(scene):
    radius, final_bearing, angular_speed = 1.1, 1.5, 0.9  # m, rad, rad/s
    scene.reset_scene((0.0, OPEN_LANE_Y), (radius, OPEN_LANE_Y), on_loss="turn")
    scene.select_target()
    wait_until(scene.has_active_goal, "a goal")
    scene.wait_until_at_rest()

    def set_bearing(bearing):
        scene.target_position = radius * math.cos(bearing), OPEN_LANE_Y + radius * math.sin(bearing)

    start_time = time.monotonic()

    def move_target():
        bearing = angular_speed * (time.monotonic() - start_time)
        set_bearing(bearing)
        return bearing > 0.45

    wait_until(move_target)
    scene.target_position = None
    wait_until(lambda: scene.base.heading > 1.0, "the base to turn")
    scene.wait_until_idle()
    displacement = scene.get_distance((0.0, OPEN_LANE_Y))
    print(f"turned by {scene.base.heading:.2f} rad, moved by {displacement:.2f} m")
    assert displacement < 0.2
    assert scene.get_goal_statuses()[-1] == GoalStatus.STATUS_SUCCEEDED
    set_bearing(final_bearing)
    wait_until(scene.has_active_goal, "a goal for the target")


def test_unreachable_search_goal_runs_no_recovery(scene):
    pillar_x, pillar_y, _ = PILLAR
    scene.reset_scene((0.0, pillar_y), (pillar_x, pillar_y), on_loss="go_to_last_seen")
    scene.select_target()
    wait_for_reason(scene.follower, "Nav2 aborted the goal")
    scene.target_position = None
    wait_for_reason(scene.follower, "on_loss is go_to_last_seen")
    scene.wait_until_idle()
    assert scene.get_goal_statuses()[-1] == GoalStatus.STATUS_ABORTED
    assert scene.get_distance((0.0, pillar_y)) < 0.01


def test_canceled_action_goal_stops_the_base(scene):
    reset_to_open_lane(scene, on_loss="go_to_last_seen")
    goal = scene.send_follow_goal()
    wait_for_travel(scene)
    cancel_x = scene.base.x
    goal.request_cancel()
    assert goal.wait_for_result().reason == FollowTarget.Result.CANCELED
    assert_goal_is_canceled_before_arrival(scene)
    print(f"stop in {scene.base.x - cancel_x:.2f} m")


def test_operator_takes_over_and_the_base_then_waits(scene):
    start_following(scene, on_loss="go_to_last_seen")
    destination = scene.base.x + 1.0, OPEN_LANE_Y + 1.0  # the path turns the camera off the target
    assert wait_for_end_status(scene.operator.send_goal(*destination)) == GoalStatus.STATUS_ABORTED
    scene.wait_until_idle()
    result_future = scene.operator.send_goal(*destination)
    assert wait_for_end_status(result_future) == GoalStatus.STATUS_SUCCEEDED

    wait_for_reason(scene.follower, "select the target again")
    scene.wait_until_at_rest()
    assert not scene.has_active_goal()
    assert scene.get_distance(destination) < 0.3
    (track,) = scene.tracker.tracks[-1].tracks
    goal = scene.send_follow_goal(id=track.id)
    assert wait_for_arrival(scene) > 0.9
    goal.request_cancel()
    goal.wait_for_result()


def test_goal_is_canceled_after_dds_has_dropped_nav2(scene):
    start_following(scene)
    scene.nav2.navigator_process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: not scene.is_navigator_discovered(), "DDS to drop bt_navigator")
        scene.tracker.stop_tracking()
        wait_for_reason(scene.follower, "has not confirmed")
        scene.wait_until_at_rest()
    finally:
        scene.nav2.navigator_process.send_signal(signal.SIGCONT)
    wait_for_reason(scene.follower, "not visible")
    scene.wait_until_idle()
    assert scene.get_goal_statuses()[-1] == GoalStatus.STATUS_CANCELED
    start_following(scene)


def test_restarted_follower_cancels_the_goal_of_its_predecessor(scene):
    start_following(scene)
    scene.kill_follower()
    scene.tracker.stop_tracking()
    assert scene.has_active_goal()
    scene.start_follower()
    scene.wait_until_idle()
    assert scene.get_goal_statuses()[-1] == GoalStatus.STATUS_CANCELED


def test_cancel_by_an_operator_and_a_shutdown_stop_the_base(scene):
    start_following(scene)
    scene.operator.cancel_all_goals()
    wait_for_reason(scene.follower, "another client canceled")
    assert_goal_is_canceled_before_arrival(scene)

    scene.kill_follower()
    scene.start_follower()
    wait_for_travel(scene, distance=0.2)
    scene.follower.stop_with_signal(signal.SIGINT)
    assert_goal_is_canceled_before_arrival(scene)
    scene.start_follower()
