"""The goals of `nav2_follower` when TF has the fixed frame."""

import time

from follower_harness import ScriptedTarget
from nav2_harness import BEHAVIOR_TREE, FakeNav2Server, start_nav2_follower
from rgbd_harness import get_xyz
from ros_harness import wait_until
from tf_harness import RobotTfPublisher

# isort: split
import numpy as np
import pytest

from testbed.robot import MobileBase

BASE_POSITION, TARGET_POSITION = (10.0, 20.0, 0.0), (9.0, 23.0, 0.0)  # in odom


@pytest.mark.parametrize(
    ("on_loss", "expected_position"),
    [("go_to_last_seen", TARGET_POSITION), ("turn", BASE_POSITION)],
    ids=["go_to_last_seen", "turn"],
)
def test_goals_are_in_odom_and_a_loss_sends_one_search_goal(harness, on_loss, expected_position):
    tf, nav2 = RobotTfPublisher(harness), FakeNav2Server(harness)
    base = MobileBase(*BASE_POSITION[:2], heading=np.pi / 2)
    harness.node.create_timer(0.02, lambda: tf.publish_odometry(base, time.time_ns()))
    start_nav2_follower(harness, on_loss=on_loss, timeout=3, loss_time=6)
    target = ScriptedTarget(harness, target_id="1")
    update = nav2.goal_updates.wait_for_message(lambda pose: pose.header.frame_id == "odom")
    assert get_xyz(update.pose.position) == pytest.approx(TARGET_POSITION)

    target.is_visible = False
    (search_goal,) = wait_until(
        lambda: [goal for goal in nav2.goals if goal.request.behavior_tree != BEHAVIOR_TREE],
        "a search goal",
    )
    assert search_goal.request.behavior_tree.endswith("/navigate_w_replanning_time.xml")
    assert get_xyz(search_goal.request.pose.pose.position) == pytest.approx(expected_position)
    nav2.wait_until_idle()  # after loss_time
    assert nav2.goals[-1] is search_goal
