"""The `follow_controller` node, with scripted inputs instead of a tracker."""

import signal

from follower_harness import FollowerClient, ScriptedTarget
from ros_harness import wait_until

# isort: split
from geometry_msgs.msg import PointStamped, Twist, TwistStamped
from std_msgs.msg import Bool


def test_controller_moves_only_for_a_fresh_pose_of_a_distant_visible_target(harness):
    commands = harness.record_topic(Twist, "cmd_vel")
    controller = FollowerClient(harness, "follow_controller", max_speed=0.3, timeout=4)
    assert commands.wait_for_message() == Twist()
    target = ScriptedTarget(harness)

    def wait_for_motion():
        target.set_state()
        command = commands.wait_for_next_message(lambda command: command.linear.x == 0.3)
        assert command.angular.z > 0

    for stop_state in [
        {"is_visible": False},
        {"stamp_age": 6.0},
        {"stamp_age": -6.0},
        {"position_xz": (0.0, 0.7)},
    ]:
        wait_for_motion()
        target.set_state(**stop_state)
        commands.wait_for_next_message(lambda command: command == Twist())
    wait_for_motion()
    assert "old on arrival" in controller.process.read_log()
    assert all(0 <= command.linear.x <= 0.3 for command in commands)

    controller.stop_with_signal(signal.SIGINT)
    wait_until(lambda: commands[-1] == Twist(), "a final stop command")


def test_controller_turns_without_advancing_on_a_bearing_alone(harness):
    FollowerClient(harness, "follow_controller", timeout=5)
    commands = harness.record_topic(TwistStamped, "cmd_vel")  # `stamped: auto` must select this
    bearing_publisher = harness.create_publisher(PointStamped, "lcrst_tracker/target_bearing")
    heartbeat_publisher = harness.create_publisher(Bool, "lcrst_tracker/target_visible")
    bearing = PointStamped()
    bearing.point.x, bearing.point.z = 0.6, 0.8

    def is_turning_right():
        bearing.header.stamp = harness.node.get_clock().now().to_msg()
        heartbeat_publisher.publish(Bool(data=True))
        bearing_publisher.publish(bearing)
        return commands.wait_for_next_message().twist.angular.z < -1

    wait_until(is_turning_right)
    assert not any(command.twist.linear.x for command in commands)


def test_controller_applies_new_limits_while_it_runs(harness):
    controller = FollowerClient(harness, "follow_controller", timeout=5)
    commands = harness.record_topic(TwistStamped, "cmd_vel")
    ScriptedTarget(harness)
    commands.wait_for_next_message(lambda command: command.twist.linear.x == 0.5)

    assert controller.set_parameter("max_speed", 0.2)
    assert not controller.set_parameter("max_speed", -1)
    commands.wait_for_next_message(lambda command: command.twist.linear.x == 0.2)
    assert controller.set_parameter("distance", 4)
    commands.wait_for_next_message(lambda command: command.twist.linear.x == 0)


def test_controller_reports_that_nothing_subscribes_to_its_commands(harness):
    controller = FollowerClient(harness, "follow_controller", timeout=5)
    ScriptedTarget(harness)
    controller.wait_for_status(lambda status: "/cmd_vel has no subscriber" in status.message)
    harness.record_topic(Twist, "cmd_vel")
    controller.wait_for_status(lambda status: status.message == "following")
