"""The `follow_target` action, served by `nav2_follower`."""

from action_harness import LEFT_RANGE, LEFT_TARGET, ActionScene
from nav2_harness import BEHAVIOR_TREE, FakeNav2Server

# isort: split
import numpy as np
import pytest


def test_distance_beyond_tree_distance_moves_the_nav2_goal_nearer(harness):
    nav2 = FakeNav2Server(harness)
    scene = ActionScene(harness, "nav2_follower", behavior_tree=BEHAVIOR_TREE)
    assert "tree_distance" in scene.send_goal(LEFT_TARGET, distance=0.5).wait_for_result().message

    goal = scene.send_goal(LEFT_TARGET, distance=2.5)
    position = nav2.goal_updates.wait_for_message().pose.position
    assert np.hypot(position.x, position.z) == pytest.approx(LEFT_RANGE - 1.5, abs=0.1)
    goal.request_cancel()
    nav2.wait_until_idle()
