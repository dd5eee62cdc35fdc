"""The node's latency, sustained rate and idle CPU, each compared with a minimal rclpy node.

    tools/run python benchmarks/node.py [latency] [rate] [idle]

The images are generated, from a seed that no test or tuning uses.
"""

import argparse
import itertools
import os
import sys
import threading
import time
from statistics import median
from typing import NamedTuple

from common import REPOSITORY_ROOT

sys.path.insert(0, str(REPOSITORY_ROOT / "test"))

from ros_harness import RosTestHarness, frame_to_image_msg, wait_until

# isort: split
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from lcrst_tracker import create_tracker
from lcrst_tracker.io.messages.images import FrameDecoder
from testbed.scenes import make_multi_target_scene

IMAGE_SIZES = {"QVGA": (320, 240), "VGA": (640, 480), "1080p": (1920, 1080), "4K": (3840, 2160)}
SCENE_SEED = 8080
FRAME_PERIOD = 1 / 30  # seconds
SETTLE_TIME = 0.005  # seconds between two measurements, so that they do not overlap
# Subscribes to the topic in its first argument. With `echo`, it responds to each image.
MINIMAL_NODE_SCRIPT = """
import sys, rclpy
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2DArray
rclpy.init()
node = rclpy.create_node("minimal")
on_image = lambda image: None
if "echo" in sys.argv:
    publisher = node.create_publisher(Detection2DArray, "echo", 10)
    on_image = lambda image: publisher.publish(Detection2DArray(header=image.header))
message_class = CompressedImage if sys.argv[1].endswith("compressed") else Image
node.create_subscription(message_class, sys.argv[1], on_image, 5)
rclpy.spin(node)
"""


class ImageLoop:
    """A few image messages, cycled forward and backward so that the motion is continuous."""

    def __init__(self, harness, size_name, target_count, compressed=False, frame_count=8):
        width, height = IMAGE_SIZES[size_name]
        scene = make_multi_target_scene(
            target_count, (width, height), seed=SCENE_SEED, target_size=height / 8
        )
        messages = [
            frame_to_image_msg(scene[index].frame, compressed) for index in range(frame_count)
        ]
        self.initial_boxes = scene[0].boxes
        self.first_message = messages[0]
        self._clock = harness.node.get_clock()
        self._messages = itertools.cycle([*messages, *reversed(messages[1:-1])])

    def get_next_message(self):
        """Return the next image, stamped with the current time."""
        message = next(self._messages)
        message.header.stamp = self._clock.now().to_msg()
        return message


class LatencyProbe:
    """Publishes images and counts the responses, without the cost of deserializing them."""

    def __init__(self, harness, image_topic, response_topic, compressed=False):
        self.response_count = 0
        self._response_time = 0.0
        self._response_event = threading.Event()
        harness.node.create_subscription(
            Detection2DArray, response_topic, self._on_response, 100, raw=True
        )
        self.image_publisher = harness.create_image_publisher(image_topic, compressed)

    def measure_latency(self, message, timeout=30):
        """Return the seconds from publishing `message` to the response; None on a timeout."""
        self._response_event.clear()
        start_time = time.perf_counter()
        self.image_publisher.publish(message)
        return self._response_time - start_time if self._response_event.wait(timeout) else None

    def wait_until_connected(self, message):
        wait_until(lambda: self.measure_latency(message, timeout=2), "a response")

    def _on_response(self, _):
        self._response_time = time.perf_counter()
        self.response_count += 1
        self._response_event.set()


class MedianLatencies(NamedTuple):
    """In milliseconds."""

    echo: float  # through the minimal node
    update: float  # of the same trackers in this process, with decoding
    node: float
    node_annotating: float  # with a subscriber to ~/annotated


def start_probed_tracker(harness, transport="raw"):
    """Start a node whose only subscriber is a `LatencyProbe`, and return both."""
    tracker = harness.start_tracker(image_transport=transport, image_timeout=600)
    for subscription in list(harness.node.subscriptions):
        if subscription.topic_name.startswith(tracker.name):
            harness.node.destroy_subscription(subscription)
    compressed = transport == "compressed"
    return tracker, LatencyProbe(harness, "image", f"{tracker.name}/detections", compressed)


def restart_targets(tracker, probe, images):
    tracker.stop_tracking()
    probe.wait_until_connected(images.get_next_message())
    time.sleep(0.3)  # the first large JPEG makes the node resubscribe
    assert tracker.start_tracking(*images.initial_boxes).success


def measure_latencies(tracker, node_probe, echo_probe, images, frame_count):
    echo_probe.wait_until_connected(images.first_message)
    restart_targets(tracker, node_probe, images)
    decoder = FrameDecoder()
    local_trackers = [create_tracker() for _ in images.initial_boxes]
    for local_tracker, box in zip(local_trackers, images.initial_boxes, strict=True):
        local_tracker.init(decoder.make_frame(images.first_message).image, box, time.time())

    echo_times, node_times, update_times, annotating_times = [], [], [], []
    for _ in range(frame_count):
        message = images.get_next_message()
        time.sleep(SETTLE_TIME)
        echo_times.append(echo_probe.measure_latency(message))
        time.sleep(SETTLE_TIME)
        node_times.append(node_probe.measure_latency(message))
        time.sleep(SETTLE_TIME)
        start_time = time.perf_counter()
        frame = decoder.make_frame(message)
        for local_tracker in local_trackers:
            local_tracker.update(frame.image, frame.seconds)
        update_times.append(time.perf_counter() - start_time)

    node = tracker.harness.node
    viewer = node.create_subscription(
        Image, f"{tracker.name}/annotated", lambda _: None, 1, raw=True
    )
    for _ in range(frame_count):
        annotating_times.append(node_probe.measure_latency(images.get_next_message()))
        time.sleep(max(FRAME_PERIOD - annotating_times[-1], SETTLE_TIME))
    node.destroy_subscription(viewer)
    return MedianLatencies(
        echo=median(echo_times) * 1e3,
        update=median(update_times) * 1e3,
        node=median(node_times) * 1e3,
        node_annotating=median(annotating_times) * 1e3,
    )


def report_latency(options):
    print("Image published to detections received, median ms. Ratio: node / (echo + update);")
    print("for JPEG, the update includes decoding. Target: at most 1.25.\n")
    print("| Image | Targets | Echo | Update | Node | Ratio | Annotating | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for transport in options.transports:
        compressed = transport == "compressed"
        with RosTestHarness(print_logs=False) as harness:
            echo_topic = "minimal/compressed" if compressed else "minimal"
            harness.start_process(sys.executable, "-c", MINIMAL_NODE_SCRIPT, echo_topic, "echo")
            tracker, node_probe = start_probed_tracker(harness, transport)
            echo_probe = LatencyProbe(harness, "minimal", "echo", compressed)
            for size_name, target_count in itertools.product(options.sizes, (1, 10)):
                images = ImageLoop(harness, size_name, target_count, compressed)
                frame_count = options.frames // 2 if size_name == "4K" else options.frames
                times = measure_latencies(tracker, node_probe, echo_probe, images, frame_count)
                lower_bound = times.echo + times.update
                print(
                    f"| {size_name} {'JPEG' if compressed else 'raw'} | {target_count} "
                    f"| {times.echo:.1f} | {times.update:.1f} "
                    f"| {times.node:.1f} | {times.node / lower_bound:.2f} "
                    f"| {times.node_annotating:.1f} | {times.node_annotating / lower_bound:.2f} |",
                    flush=True,
                )


def stream_images(publisher, images, duration):
    """Publish at 30 Hz for `duration` seconds, and return the number of images."""
    start_time, frame_count = time.monotonic(), round(duration / FRAME_PERIOD)
    for index in range(frame_count):
        time.sleep(max(start_time + index * FRAME_PERIOD - time.monotonic(), 0))
        publisher.publish(images.get_next_message())
    time.sleep(0.5)  # for the last responses
    return frame_count


def get_received_frame_count(tracker):
    return int(tracker.wait_for_status("camera").values["frames received"])


def report_rate(options):
    print("At 30 Hz, with the node pinned to one core. Target: under 1% skipped.\n")
    print("| Image | Targets | Sent | Lost by DDS | Skipped in all | Share of the core |")
    print("|---|--:|--:|--:|--:|--:|")
    with RosTestHarness(print_logs=False) as harness:
        tracker, probe = start_probed_tracker(harness)
        for thread_id in tracker.process.get_thread_ids():
            os.sched_setaffinity(thread_id, {max(os.sched_getaffinity(0))})
        for size_name, target_count in (("VGA", 8), ("1080p", 1)):
            images = ImageLoop(harness, size_name, target_count)
            restart_targets(tracker, probe, images)
            initial_received_count = get_received_frame_count(tracker)
            initial_response_count = probe.response_count
            initial_cpu_seconds = tracker.process.get_cpu_seconds()
            sent_count = stream_images(probe.image_publisher, images, options.seconds)
            response_count = probe.response_count - initial_response_count
            cpu_seconds = tracker.process.get_cpu_seconds() - initial_cpu_seconds
            received_count = get_received_frame_count(tracker) - initial_received_count
            print(
                f"| {size_name} raw | {target_count} | {sent_count} "
                f"| {1 - received_count / sent_count:.1%} | {1 - response_count / sent_count:.1%} "
                f"| {cpu_seconds / options.seconds:.0%} |"
            )


def report_idle_cpu(options):
    print("CPU with no targets at 30 Hz, in % of a core. Target: a ratio of at most 1.2.\n")
    print("| Image | Bare subscriber | Node | Ratio |\n|---|--:|--:|--:|")
    duration = options.seconds / 2
    with RosTestHarness(print_logs=False) as harness:
        # `start_node`, because a `TrackerNodeClient` would subscribe to the outputs.
        processes = [
            harness.start_process(sys.executable, "-c", MINIMAL_NODE_SCRIPT, "image"),
            harness.start_node(),
        ]
        publisher = harness.create_image_publisher()
        wait_until(lambda: publisher.get_subscription_count() == len(processes))
        # The warm-up lasts until the node's frame buffer is full.
        for size_name, warmup_duration in (("VGA", 10), ("1080p", 2)):
            images = ImageLoop(harness, size_name, target_count=1, frame_count=3)
            stream_images(publisher, images, warmup_duration)
            initial_cpu_seconds = [process.get_cpu_seconds() for process in processes]
            stream_images(publisher, images, duration)
            minimal_percent, node_percent = (
                100 * (process.get_cpu_seconds() - initial) / duration
                for process, initial in zip(processes, initial_cpu_seconds, strict=True)
            )
            print(
                f"| {size_name} raw | {minimal_percent:.1f} | {node_percent:.1f} "
                f"| {node_percent / minimal_percent:.2f} |",
                flush=True,
            )


def main():
    sections = {"latency": report_latency, "rate": report_rate, "idle": report_idle_cpu}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", default=list(sections), help=", ".join(sections))
    parser.add_argument("--sizes", nargs="+", choices=IMAGE_SIZES, default=list(IMAGE_SIZES))
    parser.add_argument("--transports", nargs="+", default=["raw", "compressed"])
    parser.add_argument("--frames", type=int, default=24, help="frames per latency measurement")
    parser.add_argument("--seconds", type=float, default=10, help="duration of a rate measurement")
    options = parser.parse_args()
    for name in options.sections:
        sections[name](options)
        print()


if __name__ == "__main__":
    main()
