"""The launch files, under the real `ros2 launch`."""

from ros_harness import TrackerNodeClient, wait_until

# isort: split
import re
import signal

import pytest
from rcl_interfaces.srv import GetParameters
from ros_scene import get_true_box, is_on_target, make_frame, write_images

from lcrst_tracker.msg import TrackArray

pytest.importorskip("launch_ros", reason="launch_ros is available only in a ROS 2 distribution")


def start_launch(harness, file_name, *arguments):
    return harness.start_process("ros2", "launch", "lcrst_tracker", file_name, *arguments)


def test_tracker_launch_applies_namespace_remappings_and_parameters(harness):
    arguments = "namespace:=front", "image:=/cam/image_raw", "drop_after:=5", "follow_id:=007"
    process = start_launch(harness, "tracker.launch.py", *arguments)
    tracker = TrackerNodeClient(harness, process, namespace="/front")
    assert tracker.get_parameter("drop_after") == 5.0
    assert tracker.get_parameter("follow_id") == "007"
    tracker.image_publisher = harness.create_image_publisher("/cam/image_raw")
    wait_until(lambda: harness.node.count_subscribers("/cam/camera_info"))
    tracker.publish_and_wait(make_frame(0))
    assert tracker.start_tracking(get_true_box(0)).success
    assert is_on_target(tracker.publish_and_wait(make_frame(1)).tracks[0], 1)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0
    assert "finished cleanly" in process.read_log()


def test_missing_parameter_file_is_an_error(harness):
    process = start_launch(harness, "tracker.launch.py", "params_file:=missing.yaml")
    assert process.wait(60) != 0
    assert "there is no file missing.yaml" in process.read_log()


def test_replay_launch_tracks_every_frame_of_a_looped_recording(harness, tmp_path):
    frame_count = 20
    write_images(tmp_path, frame_count)
    messages = harness.record_topic(TrackArray, "/lcrst_tracker/tracks")
    rois = ",".join(map(str, get_true_box(0)))
    start_launch(
        harness, "replay.launch.py", f"source:={tmp_path}", f"initial_rois:={rois}", "loop:=true"
    )
    # DDS may match the recorder during any pass, so the pass after that one is checked.
    first_message = messages.wait_for_message(lambda message: message.tracks)
    target_id = str(int(first_message.tracks[0].id) + 1)
    messages.wait_for_message(lambda message: message.ended and message.ended[0].id == target_id)
    tracks = [track for message in messages for track in message.tracks if track.id == target_id]
    assert [is_on_target(track, index) for index, track in enumerate(tracks)] == [
        True
    ] * frame_count


def test_replay_launch_exits_if_the_node_cannot_start(harness, tmp_path):
    write_images(tmp_path, frame_count=2)
    process = start_launch(
        harness, "replay.launch.py", f"source:={tmp_path}", "initial_rois:=1,2,3"
    )
    process.wait(60)
    assert "four numbers" in process.read_log()


def test_demo_launch_tracks_the_target_and_writes_a_video(harness):
    process = start_launch(harness, "demo.launch.py")
    assert process.wait(120) == 0
    log = process.read_log()
    assert "process has died" not in log
    assert float(re.search(r"mean IoU ([\d.]+)", log)[1]) > 0.7
    assert (harness.directory / "demo.mp4").stat().st_size > 100_000


@pytest.mark.parametrize(
    ("arguments", "expected_cause"),
    [
        (["drive:=nav2", "distance:=2.5", "max_speed:=0.2"], "cannot apply distance or max_speed"),
        (["max_speed:=0.2"], "drive:=none cannot apply max_speed"),
        (["drive:=cmd_vel", "maxspeed:=0.2"], "did you mean 'max_speed'"),
    ],
)
def test_follow_launch_rejects_a_limit_that_would_be_ignored(harness, arguments, expected_cause):
    process = start_launch(harness, "follow.launch.py", "select:=false", *arguments)
    assert process.wait(60) != 0
    log = process.read_log()
    assert expected_cause in log
    assert "process started" not in log


def test_follow_launch_applies_limits_from_the_parameter_file_and_remaps_tf(harness, tmp_path):
    path = tmp_path / "robot.yaml"
    path.write_text("/**/follow_controller: {ros__parameters: {max_speed: 0.2, distance: 3}}")
    arguments = "select:=false", "drive:=cmd_vel", "distance:=2", "namespace:=a", "tf:=tf"
    start_launch(harness, "follow.launch.py", f"params_file:={path}", *arguments)
    call_get = harness.create_service_caller(GetParameters, "/a/follow_controller/get_parameters")
    response = wait_until(lambda: call_get(timeout=1.0, names=["max_speed", "distance"]))
    assert [value.double_value for value in response.values] == [0.2, 2.0]
    wait_until(lambda: harness.node.count_publishers("/a/tf"))
