"""A `follow_target` goal whose server exits."""

import sys

from action_harness import LEFT_TARGET, ActionScene
from ros_harness import DEFAULT_TIMEOUT

# isort: split
from std_msgs.msg import Empty

from lcrst_tracker.action import FollowTarget

# Runs a follower that, on a message, receives SIGTERM at the start of a slow callback.
SLOW_FOLLOWER_SCRIPT = """
import os, pkgutil, signal, sys, time
from std_msgs.msg import Empty
from lcrst_tracker.ros.runtime import run_node

def terminate_slowly(message):
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(1.0)

def create_node():
    node = pkgutil.resolve_name(sys.argv[1])()
    node.create_subscription(Empty, "terminate", terminate_slowly, 1)
    return node

sys.exit(run_node(create_node, suspendable=False))
"""


def start_slow_follower(harness, class_name, *ros_arguments):
    """Return a function that terminates the follower, and checks how it exits."""
    command = [sys.executable, "-c", SLOW_FOLLOWER_SCRIPT, f"lcrst_tracker.ros.{class_name}"]
    process = harness.start_process(*command, "--ros-args", "-p", "timeout:=5.0", *ros_arguments)

    def terminate_follower():
        publisher = harness.create_publisher(Empty, "terminate")
        publisher.publish(Empty())
        assert process.wait(DEFAULT_TIMEOUT) == 0
        assert "Error" not in process.read_log()

    return terminate_follower


def assert_goal_ends_with_shutdown(scene, goal):
    result = goal.wait_for_result()
    assert result.reason == FollowTarget.Result.ENDED
    assert "shut down" in result.message
    scene.tracker.tracks.wait_for_next_message(lambda message: not message.tracks)


def test_controller_shutdown_during_a_slow_callback_ends_the_goal_and_its_target(harness):
    terminate_follower = start_slow_follower(harness, "follow_controller.node:FollowControllerNode")
    scene = ActionScene(harness, executable=None, is_mobile=True)
    goal = scene.send_goal(LEFT_TARGET)
    scene.wait_for_advance()
    terminate_follower()
    assert_goal_ends_with_shutdown(scene, goal)
    assert scene.commands[-1].linear.x == 0


def test_nav2_follower_shutdown_during_a_slow_callback_cancels_the_nav2_goal(harness):
    from nav2_harness import BEHAVIOR_TREE, FakeNav2Server  # skips without nav2_msgs

    nav2 = FakeNav2Server(harness)
    terminate_follower = start_slow_follower(
        harness, "nav2_follower.node:Nav2FollowerNode", "-p", f"behavior_tree:={BEHAVIOR_TREE}"
    )
    scene = ActionScene(harness, executable=None)
    goal = scene.send_goal(LEFT_TARGET)
    nav2.wait_for_goal()
    goal.request_cancel()
    goal.wait_for_result()
    assert not nav2.get_active_goals()  # the client is told only after Nav2 has stopped

    goal = scene.send_goal(LEFT_TARGET)
    nav2.wait_for_goal()
    terminate_follower()
    assert_goal_ends_with_shutdown(scene, goal)
    assert not nav2.get_active_goals()
