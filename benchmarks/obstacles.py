"""The CPU time that obstacle detection adds to a VGA depth stream, in both nodes together.

    tools/run python benchmarks/obstacles.py

The first table times the computation for each point cloud. The second is for each camera frame: it
runs `tracker_node` and `follow_controller` at 30 Hz, alternately with and without `depth_points`
between them, so it includes rclpy and DDS. The robot has no target there, so the sweep of its path
is only in the first table.
"""

import argparse
import math
import sys
import time

from common import REPOSITORY_ROOT, describe_hardware, print_table

sys.path.insert(0, str(REPOSITORY_ROOT / "test"))
sys.path.insert(0, str(REPOSITORY_ROOT / "test" / "following"))

# isort: split
import numpy as np
from follower_harness import FollowerClient
from geometry_msgs.msg import Twist
from rgbd_harness import CAMERA_FRAME, RgbdTrackerClient
from ros_harness import RosTestHarness

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.camera.depth import DepthImage
from lcrst_tracker.camera.depth_grid import DepthGridSampler
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.control.command_history import VelocityCommand
from lcrst_tracker.control.obstacles.guard import ObstacleGuard
from lcrst_tracker.control.obstacles.sensors import SensorHeader
from lcrst_tracker.control.settings import ControllerSettings
from lcrst_tracker.core.errors import TransformLookupError
from lcrst_tracker.io.messages import obstacles as messages
from lcrst_tracker.ros.types import get_message_class
from testbed.obstacles import (
    SimulatedDepthCamera,
    make_camera_mount,
    make_crate,
    make_doorway,
    make_figure,
)
from testbed.robot import MobileBase

CAMERA_MODEL = CameraModel.from_fov(640, 480, math.radians(69))
FRAME_PERIOD = 1 / 30  # seconds
IMAGE_COUNT = 12  # per scene; they differ in their noise
SCENES = {
    "a person on an empty floor": make_figure(2.5),
    "a person behind a doorway": make_figure(3.5) + make_doorway(1.5),
    "a crate in the path, before that doorway": make_crate(1.3) + make_doorway(2.5),
}


class NoTransforms:
    def lookup_transform(self, parent_frame, child_frame, stamp=None):
        raise TransformLookupError("no TF")


def time_computation(depth_images, frame_count):
    """Return the CPU milliseconds (frame_count, 3) of the grid, the memory and the sweep."""
    settings, guard = ControllerSettings(), ObstacleGuard(NoTransforms())
    sampler = DepthGridSampler(CAMERA_MODEL, CAMERA_MODEL.width, CAMERA_MODEL.height)
    message, rows = messages.make_depth_points_msg(get_message_class), []
    for index in range(frame_count):
        now, depth = index * FRAME_PERIOD, depth_images[index % len(depth_images)]
        start_time = time.thread_time()
        messages.fill_depth_points_msg(message, sampler.sample_depth(DepthImage.from_array(depth)))
        publish_time = time.thread_time()
        header = SensorHeader(index, CAMERA_FRAME, now, 0.0)
        guard.depth_sensor.add_measurement(settings, header, messages.depth_grid_from_msg(message))
        guard.process_measurements(settings)
        sweep_time = time.thread_time()
        guard.limit_speed(settings, VelocityCommand(0.5, 0.1), 0.05, 2.0, now)
        guard.record_command(settings, VelocityCommand(), now)
        rows.append(np.diff([start_time, publish_time, sweep_time, time.thread_time()]))
    return 1e3 * np.array(rows)


def time_nodes(depth_images, frame_count, is_connected):
    """Return the CPU milliseconds per frame of the tracker's and the controller's process."""
    with RosTestHarness(print_logs=False) as harness:
        harness.record_topic(Twist, "cmd_vel")
        remappings = [] if is_connected else ["-r", "/lcrst_tracker/depth_points:=/unused"]
        controller = FollowerClient(harness, "follow_controller", *remappings)
        rgbd, image = RgbdTrackerClient(harness), np.zeros((480, 640), np.uint8)
        rgbd.calibrate_camera(CAMERA_MODEL, Frame.from_image(image, 1, CAMERA_FRAME))
        controller.wait_for_tracker()

        def stream_depth(count):
            start_time = time.monotonic()
            for index in range(count):
                time.sleep(max(start_time + index * FRAME_PERIOD - time.monotonic(), 0))
                stamp = harness.node.get_clock().now().nanoseconds
                rgbd.publish_depth(depth_images[index % len(depth_images)], stamp)
            processes = rgbd.tracker.process, controller.process
            return np.array([process.get_cpu_seconds() for process in processes])

        start_seconds = stream_depth(30)
        return 1e3 * (stream_depth(frame_count) - start_seconds) / frame_count


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--runs", type=int, default=3, help="of the nodes; 0 skips them")
    args = parser.parse_args()
    print(describe_hardware())
    camera = SimulatedDepthCamera(CAMERA_MODEL, make_camera_mount())
    images_by_scene = {
        name: [camera.render_depth(MobileBase(), cuboids) for _ in range(IMAGE_COUNT)]
        for name, cuboids in SCENES.items()
    }
    rows = []
    for name, images in images_by_scene.items():
        times = time_computation(images, args.frames)
        totals = times.sum(axis=1)
        values = *times.mean(axis=0), totals.mean(), np.percentile(totals, 99)
        rows.append([name, *(f"{value:.2f}" for value in values)])
    print_table(["Scene", "Grid (ms)", "Floor and memory", "Sweep", "Sum", "p99"], rows)

    if args.runs:
        name, images = next(iter(images_by_scene.items()))
        differences = [
            time_nodes(images, args.frames, True) - time_nodes(images, args.frames, False)
            for _ in range(args.runs)
        ]
        added = np.median(differences, axis=0)
        row = [name, *(f"{value:.2f}" for value in (*added, added.sum()))]
        print_table(["Scene", "Tracker (ms)", "Controller (ms)", "Sum (ms)"], [row])


if __name__ == "__main__":
    main()
