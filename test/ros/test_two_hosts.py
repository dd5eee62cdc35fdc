"""The camera and the node in two network namespaces, joined by a link with 5% packet loss."""

from ros_harness import (
    RosTestHarness,
    TrackerNodeClient,
    get_executable_path,
    get_header_stamp,
    wait_until,
)

# isort: split
import os
import shutil
import subprocess
import sys
import time
from statistics import median
from types import SimpleNamespace

import pytest
import rclpy
from rclpy.qos import qos_profile_sensor_data
from ros_scene import get_true_box, is_on_target, stream_scene
from vision_msgs.msg import Detection2DArray

from lcrst_tracker import Roi
from lcrst_tracker.msg import TrackArray
from lcrst_tracker.ros.runtime import spin_in_thread

PACKET_LOSS_RULES = """
table ip loss {
  chain incoming {
    type filter hook prerouting priority -450
    iifname "link0" numgen random mod 100 < 5 counter drop
  }
}
"""
# The link is each namespace's only external interface. Shared memory would bypass it.
LINK_ENVIRONMENT = {
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
    "ROS_LOCALHOST_ONLY": "0",
    "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4",
}
MEASURED_FRAME_COUNT = 150


def run_command(command, **options):
    return subprocess.check_output(command.split(), text=True, **options)


def is_link_up(namespace):
    return "state UP" in run_command(f"ip -n {namespace} link show link0")


@pytest.fixture
def network_namespaces():
    """The names of the camera's and the robot's network namespaces."""
    if not (shutil.which("ip") and shutil.which("nft")):
        pytest.skip("needs iproute2 and nftables")
    camera, robot = namespaces = [f"lcrst-{os.getpid()}-{role}" for role in ("camera", "robot")]
    if subprocess.run(["ip", "netns", "add", camera]).returncode:
        pytest.skip("needs permission to create network namespaces")
    try:
        run_command(f"ip netns add {robot}")
        run_command(f"ip link add link0 netns {camera} type veth peer name link0 netns {robot}")
        for host_number, namespace in enumerate(namespaces, start=1):
            run_command(f"ip -n {namespace} address add 10.77.0.{host_number}/24 dev link0")
            run_command(f"ip -n {namespace} link set lo up")
            run_command(f"ip -n {namespace} link set link0 up")
            run_command(f"ip netns exec {namespace} nft --file -", input=PACKET_LOSS_RULES)
            # Otherwise fragments of incomplete images fill the 4 MB reassembly buffer for 30 s.
            run_command(f"ip netns exec {namespace} sysctl net.ipv4.ipfrag_time=1")
        # The kernel takes up to a second to mark a link as running, and DDS ignores it until then.
        wait_until(lambda: all(map(is_link_up, namespaces)))
        yield namespaces
    finally:
        for namespace in namespaces:
            subprocess.run(["ip", "netns", "delete", namespace])


def test_compressed_images_are_tracked_over_a_lossy_link(network_namespaces, harness):
    camera_namespace, robot_namespace = network_namespaces
    node_command = (
        get_executable_path("tracker_node"),
        "--ros-args",
        "-p",
        "image_transport:=compressed",
    )
    node = harness.start_process(
        "ip", "netns", "exec", robot_namespace, *node_command, **LINK_ENVIRONMENT
    )
    camera_environment = LINK_ENVIRONMENT | {"PYTHONPATH": ":".join(sys.path)}
    camera = harness.start_process(
        "ip", "netns", "exec", camera_namespace, sys.executable, __file__, **camera_environment
    )
    assert camera.wait(180) == 0
    assert "Traceback" not in node.read_log()
    assert "packets 0 " not in run_command(f"ip netns exec {robot_namespace} nft list ruleset")


def create_remote_client(node):
    harness = RosTestHarness()  # not entered, which would restrict it to loopback
    harness.node = node
    remote_process = SimpleNamespace(poll=lambda: None)
    tracker = TrackerNodeClient(harness, remote_process, compressed=True)
    # Reliable subscriptions to the outputs would stall on this link too.
    qos = qos_profile_sensor_data
    tracker.detections = harness.record_topic(Detection2DArray, tracker.detections.topic, qos)
    tracker.tracks = harness.record_topic(TrackArray, tracker.tracks.topic, qos)
    return tracker


def run_camera():
    """The main function of the process in the camera's namespace."""
    rclpy.init()
    node = rclpy.create_node("camera")
    with spin_in_thread(node):
        tracker = create_remote_client(node)
        with stream_scene(tracker) as index_by_stamp:

            def try_start_tracking():
                stamp = get_header_stamp(tracker.detections[-1])
                roi = Roi(get_true_box(index_by_stamp[stamp]), "a")
                response = tracker.start_tracking(roi, stamp=stamp, timeout=4)
                return response and response.success

            wait_until(try_start_tracking, "start_tracking to succeed")
            tracker.tracks.wait_for_message(lambda message: message.tracks)
            start_index, initial_frame_count = len(tracker.tracks), len(index_by_stamp)
            wait_until(lambda: len(index_by_stamp) > initial_frame_count + MEASURED_FRAME_COUNT)
            messages = tracker.tracks[start_index:]
            receive_times = tracker.tracks.receive_times[start_index:]

    wall_clock_offset = time.time() - time.monotonic()
    stamps = [get_header_stamp(message) for message in messages]
    latencies = [
        receive_time + wall_clock_offset - stamp * 1e-9
        for receive_time, stamp in zip(receive_times, stamps, strict=False)
    ]
    on_target_stamps = {
        stamp
        for message, stamp in zip(messages, stamps, strict=True)
        if is_on_target(message.tracks[0], index_by_stamp[stamp])
    }
    print(
        f"{len(on_target_stamps)} of {MEASURED_FRAME_COUNT} frames on target; "
        f"latency: median {median(latencies):.3f} s, maximum {max(latencies):.3f} s"
    )
    # An image is about 25 packets, so about one in four arrives complete.
    assert len(on_target_stamps) >= 15
    assert len(on_target_stamps) >= 0.8 * len(set(stamps))


if __name__ == "__main__":
    run_camera()
