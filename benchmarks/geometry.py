"""The time that bearing and range add to a frame, for one followed target.

    tools/run python3 benchmarks/geometry.py

The first table compares the pipeline's localization step with its tracking step on the same frames.
The second sends the same frames in turn to real nodes with and without camera_info, so it includes
receiving that and publishing the bearing, the pose and TF. If tf2_ros is installed, one more node
has a `target_frame` and receives odometry twice per frame. The third shows how many poses are lost
with late or sparse depth.
"""

import argparse
import importlib.util
import itertools
import sys
import time
from statistics import fmean

from common import REPOSITORY_ROOT, describe_hardware, print_table

sys.path += [str(REPOSITORY_ROOT / "test"), str(REPOSITORY_ROOT / "test" / "following")]

import numpy as np
from geometry_msgs.msg import PointStamped, PoseStamped
from nav_msgs.msg import Odometry
from rgbd_harness import CAMERA_FRAME, make_camera_info_msg, make_depth_msg
from ros_harness import RosTestHarness, frame_to_image_msg, get_header_stamp, wait_until
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from lcrst_tracker import CameraModel, Pipeline, Roi
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.io.messages.camera_info import CameraModelProvider
from lcrst_tracker.io.messages.depth import depth_image_from_msg
from lcrst_tracker.localization.localizer import CameraGeometry
from lcrst_tracker.localization.position import compute_bearing
from lcrst_tracker.localization.range import RangeSource
from testbed.robot import MobileBase
from testbed.scenes import make_multi_target_scene

VGA, FULL_HD = (640, 480), (1920, 1080)
FRAME_RATE = 30  # Hz
WARMUP_FRAME_COUNT = 5
HORIZONTAL_FOV = 1.2  # radians
DISTORTION_COEFFICIENTS = [-0.28, 0.09, 0.002, -0.003, -0.008]
TARGET_HEIGHT = 0.5  # meters
TARGET_DEPTH_MM, BACKGROUND_DEPTH_MM, DEPTH_NOISE_MM = 2000, 4000, 40


class RgbdSequence:
    """One generated target, seen through a distorted lens."""

    def __init__(self, size, frame_count):
        width, height = size
        self._scene = make_multi_target_scene(
            1, size, target_size=height / 5, frame_count=frame_count
        )
        self.initial_box = self._scene[0].target_box
        camera = CameraModel.from_fov(width, height, HORIZONTAL_FOV)
        self.camera_info = make_camera_info_msg(camera, CAMERA_FRAME)
        self.camera_info.distortion_model = "plumb_bob"
        self.camera_info.d = DISTORTION_COEFFICIENTS
        rng = np.random.default_rng(0)
        self._depth_noise = rng.integers(DEPTH_NOISE_MM, size=(height, width), dtype=np.uint16)

    def __iter__(self):
        """Yield each `Frame` and its depth message."""
        for index in range(len(self._scene)):
            scene_frame = self._scene[index]
            x, y, width, height = map(round, scene_frame.target_box)
            depth_mm = BACKGROUND_DEPTH_MM + self._depth_noise
            depth_mm[y : y + height, x : x + width] -= BACKGROUND_DEPTH_MM - TARGET_DEPTH_MM
            frame = Frame.from_image(scene_frame.frame.image, scene_frame.frame.stamp, CAMERA_FRAME)
            yield frame, make_depth_msg(depth_mm, frame.stamp, CAMERA_FRAME)


def make_roi(box, range_source):
    return Roi(box, real_height=TARGET_HEIGHT if range_source is RangeSource.REAL_HEIGHT else 0.0)


def time_pipeline_steps(size, range_source, frame_count):
    """Return a row of the first table."""
    sequence = RgbdSequence(size, frame_count)
    pipeline = Pipeline([make_roi(sequence.initial_box, range_source)])
    model_provider = CameraModelProvider("camera_info")
    model_provider.camera_info = sequence.camera_info
    tracking_times, localization_times = [], []
    for frame, depth_msg in sequence:
        start_time = time.perf_counter()
        pipeline.add_frame(frame)
        result = pipeline.track_latest_frame(lambda _: CameraGeometry())
        tracked_time = time.perf_counter()
        camera = model_provider.get_camera_model(frame.width, frame.height, frame.frame_id)
        compute_bearing(camera, result.tracks[0].estimate.box)
        if range_source is RangeSource.DEPTH:
            pipeline.add_depth(depth_image_from_msg(depth_msg))
        pipeline.localize_tracks(result, CameraGeometry(camera))
        (localization,) = pipeline.take_localizations(lambda frame_id, stamp: None)
        (target,) = localization.targets
        measurement = target.measurement
        assert measurement.position and measurement.orientation  # computed on access
        assert measurement.range.source is range_source
        localization_times.append(time.perf_counter() - tracked_time)
        tracking_times.append(tracked_time - start_time)
    tracking_ms = fmean(tracking_times[WARMUP_FRAME_COUNT:]) * 1e3
    localization_ms = fmean(localization_times[WARMUP_FRAME_COUNT:]) * 1e3
    width, height = size
    return (
        f"{width} x {height}, {range_source.value}",
        f"{tracking_ms:.2f}",
        f"{localization_ms:.3f}",
        f"{localization_ms / tracking_ms:.1%}",
    )


class MeasuredNode:
    """A tracker node whose bearing, pose, odometry and TF have subscribers.

    Args:
        camera_info: None for a node that receives the same images and depth, but cannot localize.
        tf_publisher: a `RobotTfPublisher`, for a node with a `target_frame`.
    """

    def __init__(self, harness, namespace, range_source, camera_info, tf_publisher=None):
        self.cpu_times = []  # seconds, for each measured frame
        self._range_source = range_source
        self._camera_info = camera_info
        self._tf_publisher = tf_publisher
        node_name = f"{namespace}/lcrst_tracker"
        self.poses = harness.record_topic(PoseStamped, f"{node_name}/target_pose")
        harness.record_topic(PointStamped, f"{node_name}/target_bearing")
        harness.record_topic(Odometry, f"{node_name}/target_odometry")
        # Separate topics, so that no node spends time on another's transforms.
        tf_topic = "/tf" if tf_publisher else f"{namespace}/tf"
        harness.record_topic(TFMessage, tf_topic)
        self.tracker = harness.start_tracker(
            "-r",
            f"/tf:={tf_topic}",
            namespace=namespace,
            image_timeout=600.0,
            visible_timeout=600.0,
            target_frame="odom" if tf_publisher else "",
        )
        self.depth_publisher = harness.create_publisher(Image, f"{namespace}/depth")
        self._info_publisher = harness.create_publisher(CameraInfo, f"{namespace}/camera_info")

    def start_target(self, box, image_msg, depth_msg):
        def publish_and_check_pose():
            self._publish_inputs(image_msg, depth_msg)
            return self.poses

        self._publish_inputs(image_msg, depth_msg)
        self.tracker.start_tracking(make_roi(box, self._range_source), follow=True)
        if self._camera_info:
            wait_until(publish_and_check_pose, "the first pose")

    def measure_frame(self, image_msg, depth_msg):
        initial_cpu_seconds = self.tracker.process.get_cpu_seconds()
        self._publish_inputs(image_msg, depth_msg)
        if self._camera_info:
            stamp = get_header_stamp(image_msg)
            self.poses.wait_for_message(lambda pose: get_header_stamp(pose) == stamp)
        self.cpu_times.append(self.tracker.process.get_cpu_seconds() - initial_cpu_seconds)

    def _publish_inputs(self, image_msg, depth_msg):
        # Without the pauses, the image overwrites earlier messages in Fast DDS's shared memory.
        if self._tf_publisher:
            for age_ns in (16_000_000, 0):
                stamp = get_header_stamp(image_msg) - age_ns
                self._tf_publisher.publish_odometry(MobileBase(), stamp)
                time.sleep(0.005)
        if self._camera_info:
            self._info_publisher.publish(self._camera_info)
        if self._range_source is RangeSource.DEPTH:
            self.depth_publisher.publish(depth_msg)
            time.sleep(0.002)
        self.tracker.publish_and_wait(image_msg)


def compare_cpu_times(feature_name, node_without, node_with):
    """Return a row of the second table."""
    without_ms = fmean(node_without.cpu_times[WARMUP_FRAME_COUNT:]) * 1e3
    with_ms = fmean(node_with.cpu_times[WARMUP_FRAME_COUNT:]) * 1e3
    return feature_name, f"{without_ms:.2f}", f"{with_ms:.2f}", f"{with_ms / without_ms - 1:.1%}"


def count_poses(node, message_pairs, depth_delay=0.0, depth_stride=1):
    """Publish in real time, and return how many of the depth images gave a pose, as text.

    Args:
        depth_delay: seconds after its image at which each depth image is published.
        depth_stride: 2 publishes every second depth image.
    """
    schedule, depth_stamps = [], []
    for index, (image_msg, depth_msg) in enumerate(message_pairs):
        schedule.append((index / FRAME_RATE, node.tracker.image_publisher, image_msg))
        if index % depth_stride == 0:
            schedule.append((index / FRAME_RATE + depth_delay, node.depth_publisher, depth_msg))
            depth_stamps.append(get_header_stamp(depth_msg))
    start_time = time.monotonic()
    for offset, publisher, message in sorted(schedule, key=lambda entry: entry[0]):
        time.sleep(max(start_time + offset - time.monotonic(), 0))
        publisher.publish(message)
    time.sleep(0.2)  # for the last poses
    pose_stamps = set(map(get_header_stamp, node.poses))
    return f"{len(pose_stamps.intersection(depth_stamps))} of {len(depth_stamps)}"


def report_node_costs(harness, frame_count):
    sequence = RgbdSequence(VGA, 3 * frame_count)
    message_pairs = [(frame_to_image_msg(frame), depth_msg) for frame, depth_msg in sequence]
    camera_info = sequence.camera_info
    height_baseline = MeasuredNode(harness, "/height_baseline", RangeSource.REAL_HEIGHT, None)
    height_node = MeasuredNode(harness, "/height", RangeSource.REAL_HEIGHT, camera_info)
    depth_baseline = MeasuredNode(harness, "/depth_baseline", RangeSource.DEPTH, None)
    depth_node = MeasuredNode(harness, "/depth", RangeSource.DEPTH, camera_info)
    nodes = [height_baseline, height_node, depth_baseline, depth_node]
    comparisons = [
        ("range from real_height", height_baseline, height_node),
        ("range from depth", depth_baseline, depth_node),
    ]
    if importlib.util.find_spec("tf2_ros"):
        from tf_harness import RobotTfPublisher

        tf_publisher = RobotTfPublisher(harness)
        odom_node = MeasuredNode(harness, "/odom", RangeSource.DEPTH, camera_info, tf_publisher)
        nodes.append(odom_node)
        comparisons.append(("target_frame", depth_node, odom_node))

    for node in nodes:
        node.start_target(sequence.initial_box, *message_pairs[0])
    for image_msg, depth_msg in message_pairs[1:frame_count]:
        for node in nodes:
            node.measure_frame(image_msg, depth_msg)
    header = "VGA node", "CPU a frame without (ms)", "With (ms)", "Added"
    print_table(header, [compare_cpu_times(*comparison) for comparison in comparisons])

    second_third, last_third = message_pairs[frame_count:-frame_count], message_pairs[-frame_count:]
    rows = [
        ("50 ms late", count_poses(depth_node, second_third, depth_delay=0.05)),
        ("at half the rate", count_poses(depth_node, last_third, depth_stride=2)),
    ]
    print_table(("VGA at 30 Hz, with depth", "Depth images that gave a pose"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, default=150, help="frames per measurement")
    frame_count = parser.parse_args().frames
    print(describe_hardware())
    cases = itertools.product([VGA, FULL_HD], [RangeSource.DEPTH, RangeSource.REAL_HEIGHT])
    header = "Images, range from", "Tracking (ms)", "Bearing and range (ms)", "Added"
    print_table(header, [time_pipeline_steps(size, source, frame_count) for size, source in cases])
    with RosTestHarness(print_logs=False) as harness:
        report_node_costs(harness, frame_count)


if __name__ == "__main__":
    main()
