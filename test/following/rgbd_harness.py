"""A tracker node with a calibrated RGB-D camera, and recorders of its 3D outputs."""

import array
import time

from ros_harness import wait_until

# isort: split
import cv2
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Bool
from vision_msgs.msg import Detection3DArray

from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.io.messages.header import make_header_msg, stamp_to_nanoseconds
from lcrst_tracker.ros.types import get_message_class

SECOND = 10**9  # in nanoseconds
CAMERA_FRAME = "camera"
_COMPRESSED_DEPTH_HEADER_SIZE = 12  # bytes
_DROPPED_FRAME_TIMEOUT = 0.1  # seconds


def get_stamp(message):
    return stamp_to_nanoseconds(message.header.stamp)


def get_xyz(point):
    return point.x, point.y, point.z


def poll_until(predicate, timeout):
    """Return whether `predicate()` becomes true in `timeout` seconds. Either outcome is valid."""
    deadline = time.monotonic() + timeout
    while not predicate():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


def capture_rgbd(camera, base, billboards, stamp):
    """Render with a simulated `camera`. Return the `Frame` and the depth in millimeters."""
    image, depth_mm = camera.render_images(base, billboards)
    return Frame.from_image(image, stamp, CAMERA_FRAME), depth_mm


def make_camera_info_msg(camera, frame_id):
    # CameraInfo has integer coordinates at pixel centers, and CameraModel at pixel edges.
    k = [camera.fx, 0.0, camera.cx - 0.5, 0.0, camera.fy, camera.cy - 0.5, 0.0, 0.0, 1.0]
    message = CameraInfo(width=camera.width, height=camera.height, k=k)
    message.header.frame_id = frame_id
    return message


def make_depth_msg(depth_mm, stamp, frame_id):
    height, width = depth_mm.shape
    return Image(
        header=make_header_msg(get_message_class, stamp, frame_id),
        height=height,
        width=width,
        encoding="16UC1",
        step=2 * width,
        data=array.array("B", depth_mm.astype("<u2").tobytes()),
    )


def make_compressed_depth_msg(depth_mm, stamp, frame_id):
    _, png = cv2.imencode(".png", depth_mm.astype("u2"))
    return CompressedImage(
        header=make_header_msg(get_message_class, stamp, frame_id),
        format="16UC1; compressedDepth png",
        data=array.array("B", bytes(_COMPRESSED_DEPTH_HEADER_SIZE) + png.tobytes()),
    )


class RgbdTrackerClient:
    """Starts `tracker_node` with `parameters`. A `depth_mm` of None means no depth image."""

    def __init__(self, harness, **parameters):
        self.poses = harness.record_topic(PoseStamped, "/lcrst_tracker/target_pose")
        self.visibility = harness.record_topic(Bool, "/lcrst_tracker/target_visible")
        self.detections_3d = harness.record_topic(Detection3DArray, "/lcrst_tracker/detections_3d")
        # A stall of a loaded machine must not count as a camera failure.
        long_timeouts = {"visible_timeout": 600.0, "image_timeout": 600.0}
        self.tracker = harness.start_tracker(**long_timeouts | parameters)
        self._harness = harness
        self._latest_tracked_stamp = 0
        if "depth_transport" in parameters:
            topic, message_class = "depth/compressedDepth", CompressedImage
            self._make_depth_msg = make_compressed_depth_msg
        else:
            topic, message_class = "depth", Image
            self._make_depth_msg = make_depth_msg
        self._depth_publisher = harness.create_publisher(message_class, topic)

    def publish_depth(self, depth_mm, stamp, frame_id=CAMERA_FRAME):
        if depth_mm is not None:
            self._depth_publisher.publish(self._make_depth_msg(depth_mm, stamp, frame_id))

    def publish_and_wait(self, frame, depth_mm, depth_stamp=None):
        """Publish an image and its depth, wait for the 2D and 3D outputs, and return the tracks."""
        start_index = len(self.detections_3d)
        self.publish_depth(depth_mm, depth_stamp or frame.stamp, frame.frame_id)
        tracks = self.tracker.publish_and_wait(frame).tracks
        self.detections_3d.wait_for_message(
            lambda message: get_stamp(message) == frame.stamp, start_index
        )
        return tracks

    def publish_in_any_order(self, frame, depth_mm):
        """Like `publish_and_wait`, but allow the node to drop a frame whose stamp steps back."""
        if frame.stamp >= self._latest_tracked_stamp:
            self.publish_and_wait(frame, depth_mm)
        else:
            start_index = len(self.detections_3d)
            self.publish_depth(depth_mm, frame.stamp, frame.frame_id)
            self.tracker.publish_image(frame)
            # A dropped frame has no output, so only a timeout can end this wait.
            poll_until(
                lambda: frame.stamp in map(get_stamp, self.detections_3d[start_index:]),
                _DROPPED_FRAME_TIMEOUT,
            )
        if self.tracker.tracks and get_stamp(self.tracker.tracks[-1]) == frame.stamp:
            self._latest_tracked_stamp = frame.stamp

    def calibrate_camera(self, camera_model, frame):
        """Publish `camera_info` and `frame` until the node has a 3D output."""
        publisher = self._harness.create_publisher(CameraInfo, "camera_info")
        camera_info = make_camera_info_msg(camera_model, frame.frame_id)

        def is_calibrated():
            publisher.publish(camera_info)
            self.tracker.publish_and_wait(frame)
            return self.detections_3d

        wait_until(is_calibrated, "the calibration to arrive")

    def wait_for_range(self, frame, depth_mm):
        """Publish `frame` until a target has a range. Until then, the node does not await depth."""
        wait_until(
            lambda: self.publish_and_wait(frame, depth_mm) and self.detections_3d[-1].detections,
            "a range",
        )

    def follow_only(self, camera_model, frame, depth_mm, box):
        """End all targets, follow a new one at `box` in `frame`, and wait for its range."""
        assert self.tracker.stop_tracking().success
        if self.detections_3d:
            self.tracker.publish_and_wait(frame)
        else:
            self.calibrate_camera(camera_model, frame)
        assert self.tracker.start_tracking(box, follow=True).success
        self.wait_for_range(frame, depth_mm)
