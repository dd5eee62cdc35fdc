"""Publishes a coarse point cloud of the depth images, from which a follower detects obstacles."""

from __future__ import annotations

from sensor_msgs.msg import PointCloud2

from ...camera.camera_model import CameraModel
from ...camera.depth import DepthImage
from ...camera.depth_grid import MIN_GRID_INTERVAL_NS, DepthGridSampler
from ...camera.registration import find_registration_mismatch
from ...core.errors import InputError, ProjectionError
from ...io.messages.header import make_time_msg
from ...io.messages.obstacles import fill_depth_points_msg, make_depth_points_msg
from ..types import get_message_class
from .context import NodeContext


class DepthPointsPublisher:
    """Works only while `~/depth_points` has a subscriber, with or without a target, up to 11 Hz."""

    def __init__(self, context: NodeContext) -> None:
        self._context = context
        self._publisher = context.create_publisher(PointCloud2, "~/depth_points", 1)
        self._message = make_depth_points_msg(get_message_class)
        self._camera: CameraModel | None = None
        self._image_frame_id = ""
        self._last_stamp = -MIN_GRID_INTERVAL_NS
        self._sampler: DepthGridSampler | None = None

    def set_camera(self, camera: CameraModel | None, image_frame_id: str) -> None:
        """Set the model and frame of the latest color image, to which the depth is registered."""
        self._camera, self._image_frame_id = camera, image_frame_id

    def publish_points(self, depth: DepthImage) -> None:
        camera, is_due = self._camera, abs(depth.stamp - self._last_stamp) >= MIN_GRID_INTERVAL_NS
        if camera is None or not is_due or not self._publisher.get_subscription_count():
            return
        self._last_stamp = depth.stamp
        problem = find_registration_mismatch(
            depth.frame_id,
            (depth.width, depth.height),
            self._image_frame_id,
            (camera.width, camera.height),
        )
        if problem:
            self._report_problem("registration", problem)
            return
        try:
            if self._sampler is None or not self._sampler.is_valid_for(camera, depth):
                self._sampler = DepthGridSampler(camera, depth.width, depth.height)
            grid = self._sampler.sample_depth(depth)
        except (InputError, ProjectionError) as error:
            self._report_problem(type(error), str(error))
            return
        header = self._message.header
        header.stamp = make_time_msg(get_message_class, depth.stamp)
        header.frame_id = self._context.config.spatial.optical_frame or self._image_frame_id
        fill_depth_points_msg(self._message, grid)
        self._publisher.publish(self._message)

    def _report_problem(self, kind: object, problem: str) -> None:
        topic = self._publisher.topic_name
        self._context.warn_once((topic, kind), f"cannot publish {topic}: {problem}")
