"""The `depth` subscription, and the topics with bearings, ranges and 3D positions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from geometry_msgs.msg import PointStamped, PoseStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from ...camera.camera_model import CameraModel
from ...camera.rigid_transform import RigidTransform
from ...core.errors import InputError, ProjectionError, TransformError
from ...core.stream_status import StreamStatus
from ...core.track import Track
from ...io.messages.depth import depth_image_from_msg
from ...io.messages.header import make_header_msg
from ...localization.localizer import CameraGeometry, LocalizationResult, LocalizedTarget
from ...localization.position import compute_bearing
from ...localization.settings import SpatialSettings
from ...pipeline.results import FrameResult
from ..diagnostics import DiagnosticEntry
from ..types import get_message_class
from . import messages
from .camera_geometry import CameraGeometryProvider
from .context import NodeContext, NodeModule
from .depth_points import DepthPointsPublisher
from .localization_status import LocalizationStatusPublisher

_DEPTH_QUEUE_DEPTH = 5
_TF_QUEUE_DEPTH = 100


class LocalizationPublisher(NodeModule):
    """Publishes each frame's positions as soon as its depth and camera pose are available."""

    def __init__(self, context: NodeContext, geometry_provider: CameraGeometryProvider) -> None:
        self._context = context
        self._pipeline = context.pipeline
        self._geometry_provider = geometry_provider
        self._status = LocalizationStatusPublisher(context, geometry_provider)
        self._pose_publisher = context.create_publisher(PoseStamped, "~/target_pose")
        self._bearing_publisher = context.create_publisher(PointStamped, "~/target_bearing")
        self._odometry_publisher = context.create_publisher(Odometry, "~/target_odometry")
        self._detections_publisher = context.create_publisher(Detection3DArray, "~/detections_3d")
        self._marker_publisher = context.create_publisher(MarkerArray, "~/markers")
        self._tf_publisher = context.create_publisher(TFMessage, "/tf", _TF_QUEUE_DEPTH)
        self._default_tf_prefix = context.node.get_fully_qualified_name().lstrip("/") + "/"
        self._depth_points = DepthPointsPublisher(context)
        self._subscribe_to_depth()
        geometry_provider.on_transform_update = self.on_tick

    def on_frame_result(self, result: FrameResult) -> None:
        frame = result.frame
        optical_frame = self._context.config.spatial.optical_frame or frame.frame_id
        header = make_header_msg(get_message_class, frame.stamp, optical_frame)
        try:
            camera = self._geometry_provider.get_camera_model(frame)
        except InputError as error:
            self._depth_points.set_camera(None, frame.frame_id)
            self._pipeline.localize_tracks(result, CameraGeometry())
            self._status.record_missing_camera_model(error)
            self._status.publish_status(header)
            return
        self._depth_points.set_camera(camera, frame.frame_id)
        self._status.record_frame(result.stream_status, optical_frame)
        floor_pose = self._estimate_floor_pose(result)
        self._pipeline.localize_tracks(result, CameraGeometry(camera, floor_pose=floor_pose))
        if not self._publish_ready_localizations():
            self._status.publish_status(header)  # the frame is waiting for depth or TF
        if result.stream_status is not StreamStatus.FROZEN:
            self._publish_bearing(header, camera, result.tracks)

    def on_tick(self) -> None:
        self._publish_ready_localizations()

    def on_deactivate(self) -> None:
        self._status.reset()

    def collect_diagnostics(self) -> list[DiagnosticEntry]:
        return [self._status.make_diagnostic_entry()]

    def _subscribe_to_depth(self) -> None:
        transport = self._context.config.spatial.depth_transport
        if transport == "raw":
            message_class, topic = Image, "depth"
        else:
            base_topic = self._context.resolve_topic("depth")
            message_class, topic = CompressedImage, f"{base_topic}/{transport}"
        subscription = self._context.create_subscription(
            message_class, topic, self._on_depth, _DEPTH_QUEUE_DEPTH
        )
        self._pipeline.set_depth_topic(subscription.topic_name)

    def _on_depth(self, message: Image | CompressedImage) -> None:
        try:
            depth = depth_image_from_msg(message)
        except InputError as error:
            self._pipeline.report_invalid_depth(str(error))
            return
        self._pipeline.add_depth(depth)
        self._publish_ready_localizations()
        self._depth_points.publish_points(depth)

    def _estimate_floor_pose(self, result: FrameResult) -> RigidTransform | None:
        try:
            floor_pose = self._geometry_provider.estimate_floor_pose(result.frame)
        except TransformError as error:
            self._status.floor_frame_problem = str(error)
            return None
        self._status.floor_frame_problem = ""
        return floor_pose

    def _publish_ready_localizations(self) -> bool:
        """Publish every frame that is no longer waiting, and return whether there was any."""
        settings = self._context.config.spatial  # the lookups and the headers must use the same
        lookup_camera_pose = partial(self._geometry_provider.lookup_camera_pose, settings)
        localizations = self._pipeline.take_localizations(lookup_camera_pose)
        for localization in localizations:
            self._publish_localization(localization, settings)
        return bool(localizations)

    def _publish_localization(
        self, localization: LocalizationResult, settings: SpatialSettings
    ) -> None:
        stamp, targets = localization.stamp, localization.targets
        optical_frame = settings.optical_frame or localization.frame_id
        self._status.target_frame_problem = str(localization.transform_error or "")
        self._status.publish_status(make_header_msg(get_message_class, stamp, optical_frame))

        if not optical_frame:
            targets = []
        elif settings.target_frame:
            targets = [target for target in targets if target.measurement.camera_pose is not None]
        header = make_header_msg(get_message_class, stamp, settings.target_frame or optical_frame)
        self._publish_followed_target(header, targets)
        if targets and settings.publish_tf and self._tf_publisher.get_subscription_count():
            prefix = settings.tf_prefix or self._default_tf_prefix
            self._tf_publisher.publish(messages.make_transforms_msg(header, targets, prefix))
        if self._detections_publisher.get_subscription_count():
            self._detections_publisher.publish(messages.make_detections_3d_msg(header, targets))
        if self._marker_publisher.get_subscription_count():
            self._marker_publisher.publish(messages.make_markers_msg(header, targets))

    def _publish_followed_target(self, header: Header, targets: Sequence[LocalizedTarget]) -> None:
        for target in targets:
            # Following may have ended while the frame waited for depth or TF.
            if target.track.followed and target.track.id == self._pipeline.follow_id:
                self._pose_publisher.publish(messages.make_pose_msg(header, target.measurement))
                if target.state is not None and self._odometry_publisher.get_subscription_count():
                    self._odometry_publisher.publish(
                        messages.make_odometry_msg(header, target.state)
                    )

    def _publish_bearing(self, header: Header, camera: CameraModel, tracks: list[Track]) -> None:
        publisher = self._bearing_publisher
        for track in tracks:
            if track.followed and track.estimate.seen and publisher.get_subscription_count():
                try:
                    bearing = compute_bearing(camera, track.estimate.box)
                except ProjectionError:
                    continue  # the target's range status reports it
                publisher.publish(messages.make_bearing_msg(header, bearing))
