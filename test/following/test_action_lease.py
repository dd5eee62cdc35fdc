"""In a closed loop, nothing moves on a goal that has ended, or whose server has exited."""

from action_harness import LEFT_TARGET, RIGHT_TARGET, ActionScene
from follower_harness import FollowerClient
from ros_harness import RosTestHarness, wait_until

# isort: split
import pytest
from geometry_msgs.msg import Twist
from scenario_selection import RUN_ALL_SCENARIOS, requires_all_scenarios
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from lcrst_tracker.action import FollowTarget

Result, Feedback = FollowTarget.Result, FollowTarget.Feedback

# The others drop a silent participant after 2 s, instead of Fast DDS's default of 20 s.
SHORT_DDS_LEASE_PROFILE = """<?xml version="1.0" encoding="UTF-8"?>
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="short_lease" is_default_profile="true">
    <rtps><builtin><discovery_config>
      <leaseDuration><sec>2</sec></leaseDuration>
      <leaseAnnouncement><sec>0</sec><nanosec>200000000</nanosec></leaseAnnouncement>
    </discovery_config></builtin></rtps>
  </participant>
</profiles>
"""


@pytest.fixture(scope="module")
def harness():
    with RosTestHarness() as harness:
        if not RUN_ALL_SCENARIOS:
            profile_path = harness.directory / "short_lease.xml"
            profile_path.write_text(SHORT_DDS_LEASE_PROFILE)
            harness.env["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(profile_path)
        yield harness


@pytest.fixture(scope="module")
def shared_scene(harness):
    return ActionScene(harness, is_mobile=True)


@pytest.fixture
def scene(shared_scene):
    yield shared_scene
    shared_scene.resume_tracker()
    shared_scene.reset_scene()


def wait_for_tracks(scene, expected_ids):
    """Wait until the tracker has exactly these targets, and follows none."""
    scene.tracker.tracks.wait_for_next_message(
        lambda message: (
            [(track.id, track.followed) for track in message.tracks]
            == [(target_id, False) for target_id in expected_ids]
        )
    )


def wait_for_participant_drop(harness, scene):
    """Return when DDS has dropped the suspended tracker's participant."""
    wait_until(lambda: not harness.node.count_publishers(scene.tracker.tracks.topic), "the drop")
    scene.assert_robot_stays_stopped()  # meanwhile, the follower drops it too


def cancel_and_resume_tracker(scene, goal, expected_ids):
    goal.request_cancel()
    assert goal.wait_for_result().reason in (Result.CANCELED, Result.REFUSED)  # or after 10 s
    start_index = len(scene.commands)
    scene.resume_tracker()
    wait_for_tracks(scene, expected_ids)
    scene.assert_robot_stays_stopped(start_index)


def test_goal_canceled_while_the_tracker_is_unreachable_never_moves_the_base(harness, scene):
    goal = scene.send_goal(LEFT_TARGET)
    scene.wait_for_advance()
    scene.suspend_tracker()
    wait_for_participant_drop(harness, scene)
    cancel_and_resume_tracker(scene, goal, expected_ids=[])

    scene.start_target(LEFT_TARGET, "left", follow=True)
    scene.wait_for_advance()


def test_start_that_was_never_answered_is_withdrawn(harness, scene):
    scene.start_target(RIGHT_TARGET, "right", follow=True)
    scene.wait_for_advance()
    scene.suspend_tracker()
    goal = scene.send_goal(LEFT_TARGET)
    goal.wait_for_feedback(Feedback.STARTING)
    wait_for_participant_drop(harness, scene)
    cancel_and_resume_tracker(scene, goal, expected_ids=["right"])

    scene.send_goal(id="right")
    scene.wait_for_advance()


@pytest.mark.parametrize("by_id", [False, pytest.param(True, marks=requires_all_scenarios)])
def test_restarted_controller_does_not_move_on_a_goal_from_before_sigkill(harness, scene, by_id):
    if by_id:
        scene.start_target(LEFT_TARGET, "left")
        scene.send_goal(id="left", distance=2.5)
    else:
        scene.send_goal(LEFT_TARGET, distance=2.5)
    scene.wait_for_advance()
    scene.follower.process.kill()
    scene.follower.process.wait()
    scene.abandon_goals()
    start_index = len(scene.commands) + 1  # one command may be in transit

    scene.follower = FollowerClient(harness, "follow_controller")
    wait_for_tracks(scene, ["left"] if by_id else [])
    scene.follower.wait_for_tracker()
    scene.assert_robot_stays_stopped(start_index)

    scene.send_goal(LEFT_TARGET)
    scene.wait_for_advance()


def test_second_server_makes_goals_end_with_the_base_stopped(harness, scene):
    goal = scene.send_goal(LEFT_TARGET, distance=2.0)
    scene.wait_for_advance()
    second_server = harness.start_node("-r", "__node:=second", executable="follow_controller")
    try:
        result = goal.wait_for_result()
        assert result.reason == Result.ENDED
        assert "also by /second" in result.message
        scene.assert_robot_stays_stopped()

        start_index = len(scene.commands)
        assert scene.send_goal(LEFT_TARGET).wait_for_result().reason == Result.REFUSED
        scene.assert_robot_stays_stopped(start_index)
    finally:
        second_server.stop()

    wait_until(
        lambda: scene.send_goal(id="nobody").wait_for_result().message.startswith("no target")
    )
    scene.send_goal(LEFT_TARGET)
    scene.wait_for_advance()


def test_without_its_server_a_goal_moves_neither_a_head_nor_another_base():
    with RosTestHarness() as harness:
        head_commands = harness.record_topic(JointTrajectory, "joint_trajectory")
        other_commands = harness.record_topic(Twist, "other_cmd_vel")
        head = FollowerClient(harness, "pan_tilt")
        remappings = ["-r", "follow_target:=other_action", "-r", "cmd_vel:=other_cmd_vel"]
        harness.start_node(
            "-r",
            "__node:=other",
            *remappings,
            executable="follow_controller",
            require_obstacle_sensor=False,
        )
        scene = ActionScene(harness, is_mobile=True)
        joint_publisher = harness.create_publisher(JointState, "joint_states")

        def publish_joint_state():
            message = JointState(name=["pan", "tilt"], position=[0.0, 0.0])
            message.header.stamp = harness.node.get_clock().now().to_msg()
            joint_publisher.publish(message)

        harness.node.create_timer(0.05, publish_joint_state)
        other_commands.wait_for_message()
        scene.send_goal(LEFT_TARGET)
        scene.wait_for_advance()
        head_commands.wait_for_message()

        scene.follower.process.kill()
        head.wait_for_status(lambda status: "has not renewed its lease" in status.message)
        head_command_count = len(head_commands)
        wait_for_tracks(scene, [])
        assert len(head_commands) <= head_command_count + 1  # one may have been in transit
        assert all(command == Twist() for command in other_commands)
