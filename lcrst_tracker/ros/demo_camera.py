"""The demo's camera. It has the ground truth, of which the tracker gets only the first box."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median

from cv_bridge import CvBridge
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2DArray

from lcrst_tracker.srv import StartTracking

from ..core.box import Box
from ..core.errors import InputError
from ..io.messages.detections import detections_from_msg
from ..io.messages.header import make_header_msg, stamp_to_nanoseconds
from ..io.messages.tracks import roi_to_msg
from ..io.recordings.video import VideoWriter
from ..pipeline.roi import Roi
from ..simulation.scenes import make_demo_scene
from .types import get_message_class

_MIN_MATCH_IOU = 0.25  # exclusive
_RESPONSE_TIMEOUT = 60.0  # seconds
_POLL_INTERVAL = 0.1  # seconds


class DemoCameraNode(Node):
    def __init__(self, shutdown_event: threading.Event) -> None:
        super().__init__("demo_camera")
        self._shutdown_event = shutdown_event
        self._bridge = CvBridge()
        self._scene = make_demo_scene()
        self._index_by_stamp: dict[int, int] = {}
        self._boxes_by_index: dict[int, list[Box]] = {}
        self._annotated_image_by_index: dict[int, CompressedImage] = {}
        self._latencies_ms: list[float] = []
        self._image_publisher = self.create_publisher(Image, "image", 5)
        self.create_subscription(
            Detection2DArray, "lcrst_tracker/detections", self._on_detections, 100
        )
        self.create_subscription(
            CompressedImage, "lcrst_tracker/annotated/compressed", self._on_annotated_image, 100
        )
        self._start_client = self.create_client(StartTracking, "lcrst_tracker/start_tracking")

    def run_demo(self, tracker_name: str, video_path: Path) -> bool:
        """Publish the scene in real time, write the annotated video and print a report.

        Returns whether the target is tracked in the last frame in which it is visible.
        """
        frame_count, frame_rate = len(self._scene), self._scene.frame_rate
        video_path.parent.mkdir(parents=True, exist_ok=True)
        with VideoWriter(video_path, frame_rate) as writer:
            self._start_target(tracker_name)
            start_time = time.monotonic()
            for index in range(1, frame_count):
                self._publish_frame(index, due_time=start_time + index / frame_rate)
            self._wait_until(lambda: frame_count - 1 in self._boxes_by_index, "the last detections")
            self._write_video(writer)
        return self._print_report(video_path)

    def _start_target(self, tracker_name: str) -> None:
        def probe_tracker() -> bool:
            self._publish_frame(0)
            return bool(self._boxes_by_index) and self._start_client.service_is_ready()

        self._wait_until(probe_tracker, "the tracker node")
        box = self._scene[0].target_box
        assert box
        roi = roi_to_msg(get_message_class, Roi(box, label="target"))
        request = StartTracking.Request(rois=[roi], tracker=tracker_name)
        future = self._start_client.call_async(request)
        self._wait_until(future.done, "a response from start_tracking")
        if not future.result().success:
            raise InputError(future.result().message)
        self._latencies_ms.clear()

    def _write_video(self, writer: VideoWriter) -> None:
        """A frame that was not annotated repeats the previous one."""
        message = None
        for index in range(len(self._scene)):
            message = self._annotated_image_by_index.get(index, message)
            if message:
                writer.write(self._bridge.compressed_imgmsg_to_cv2(message))

    def _wait_until(self, predicate: Callable[[], bool], description: str) -> None:
        deadline = time.monotonic() + _RESPONSE_TIMEOUT
        while not predicate():
            self._sleep(_POLL_INTERVAL)
            if time.monotonic() > deadline:
                raise InputError(f"waited {_RESPONSE_TIMEOUT:g} s for {description}")

    def _sleep(self, seconds: float) -> None:
        if self._shutdown_event.wait(max(seconds, 0)):
            raise InputError("interrupted")

    def _publish_frame(self, index: int, due_time: float = 0.0) -> None:
        frame = self._scene[index].frame
        message = self._bridge.cv2_to_imgmsg(frame.image, "bgr8")
        self._sleep(due_time - time.monotonic())
        stamp = self.get_clock().now().nanoseconds
        message.header = make_header_msg(get_message_class, stamp, frame.frame_id)
        self._index_by_stamp[stamp] = index
        self._image_publisher.publish(message)

    def _on_detections(self, message: Detection2DArray) -> None:
        stamp = stamp_to_nanoseconds(message.header.stamp)
        self._latencies_ms.append((self.get_clock().now().nanoseconds - stamp) * 1e-6)
        boxes = [detection.box for detection in detections_from_msg(message)]
        self._boxes_by_index[self._index_by_stamp[stamp]] = boxes

    def _on_annotated_image(self, message: CompressedImage) -> None:
        index = self._index_by_stamp[stamp_to_nanoseconds(message.header.stamp)]
        self._annotated_image_by_index[index] = message

    def _print_report(self, video_path: Path) -> bool:
        ious = []  # one for each processed frame in which the target is visible
        occluded_count = false_positive_count = 0
        for index, boxes in sorted(self._boxes_by_index.items()):
            if index == 0:
                continue
            true_box = self._scene[index].target_box
            if true_box:
                ious.append(max((true_box.iou(box) for box in boxes), default=0.0))
            else:
                occluded_count += 1
                if boxes:
                    false_positive_count += 1
        match_count = sum(iou > _MIN_MATCH_IOU for iou in ious)
        ends_on_target = ious[-1] > _MIN_MATCH_IOU
        print(
            f"\nFrames processed     {len(ious) + occluded_count} of {len(self._scene) - 1}, "
            f"with a median latency of {median(self._latencies_ms):.1f} ms\n"
            f"Target visible       tracked in {match_count} of {len(ious)} frames, "
            f"mean IoU {fmean(ious):.2f}\n"
            f"Target occluded      reported in {false_positive_count} of {occluded_count} frames\n"
            f"At the end           {'on the target' if ends_on_target else 'lost'}\n"
            f"Annotated video      {video_path}\n",
            flush=True,
        )
        return ends_on_target
