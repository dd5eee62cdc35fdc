"""Supplies the pipeline with the camera's model, from `camera_info`, and its poses, from TF."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from sensor_msgs.msg import CameraInfo

from ...camera.camera_model import CameraModel
from ...camera.frame import Frame
from ...camera.rigid_transform import RigidTransform
from ...core.errors import InputError, TransformError
from ...io.messages.camera_info import CameraModelProvider, is_rectified_topic
from ...localization.localizer import CameraGeometry
from ...localization.settings import SpatialSettings
from .context import NodeContext

if TYPE_CHECKING:
    from ..transforms import TransformBuffer

_CAMERA_INFO_QUEUE_DEPTH = 5
# Seconds for which the camera's motion is extrapolated, in lookups that must not wait for TF.
_MAX_EXTRAPOLATION_TIME = 0.15


class CameraGeometryProvider:
    """Call every method but `get_tracking_geometry` with `NodeContext.lock` held.

    Attributes:
        on_transform_update: called when TF arrives after `lookup_camera_pose` has failed.
    """

    def __init__(self, context: NodeContext) -> None:
        self.on_transform_update: Callable[[], None] = lambda: None
        self._context = context
        self._model_provider = CameraModelProvider(context.resolve_topic("camera_info"))
        self._is_rectified_topic = is_rectified_topic(context.image_topic)
        self._transform_buffer: TransformBuffer | None = None
        self._is_waiting_for_transform = False
        context.create_subscription(
            CameraInfo, "camera_info", self._on_camera_info, _CAMERA_INFO_QUEUE_DEPTH
        )
        settings = context.config.spatial
        if settings.target_frame or settings.floor_frame:
            with contextlib.suppress(TransformError):  # each lookup raises it again
                self._get_transform_buffer()

    @property
    def has_camera_info(self) -> bool:
        return self._model_provider.camera_info is not None

    @property
    def calibration_source(self) -> str:
        """Display text: where the last camera model came from."""
        return self._model_provider.source_description

    def get_tracking_geometry(self, frame: Frame) -> CameraGeometry:
        """Return what is known, without waiting, for the priors of `frame`. This never raises."""
        camera, camera_pose = None, None
        context = self._context
        # The suppressed errors recur, and are reported, when the frame is localized.
        with (
            context.lock,
            context.log_exceptions(),
            contextlib.suppress(InputError, TransformError),
        ):
            if context.is_active:
                camera = self.get_camera_model(frame)
                camera_pose = self._estimate_pose(context.config.spatial.target_frame, frame)
        return CameraGeometry(camera, camera_pose)

    def get_camera_model(self, frame: Frame) -> CameraModel:
        """Raises `InputError` if neither `camera_info` nor `horizontal_fov` describes `frame`."""
        settings, provider = self._context.config.spatial, self._model_provider
        if settings.image_geometry == "auto":
            provider.rectified = self._is_rectified_topic
        else:
            provider.rectified = settings.image_geometry == "rectified"
        provider.horizontal_fov = settings.horizontal_fov
        return provider.get_camera_model(frame.width, frame.height, frame.frame_id)

    def estimate_floor_pose(self, frame: Frame) -> RigidTransform | None:
        """Return the camera's pose in `floor_frame`, if that is set. May raise `TransformError`."""
        return self._estimate_pose(self._context.config.spatial.floor_frame, frame)

    def lookup_camera_pose(
        self, settings: SpatialSettings, frame_id: str, stamp: int
    ) -> RigidTransform | None:
        """With `settings` bound, this is a `CameraPoseLookup`. It does not extrapolate."""
        optical_frame = settings.optical_frame or frame_id
        if not (settings.target_frame and optical_frame):
            return None
        # Set before the lookup, so that a transform that arrives during it is not missed.
        self._is_waiting_for_transform = True
        camera_pose = self._get_transform_buffer().lookup_transform(
            settings.target_frame, optical_frame, stamp
        )
        self._is_waiting_for_transform = False
        return camera_pose

    def _estimate_pose(self, parent_frame: str, frame: Frame) -> RigidTransform | None:
        if not parent_frame:
            return None
        optical_frame = self._context.config.spatial.optical_frame or frame.frame_id
        return self._get_transform_buffer().lookup_extrapolated_transform(
            parent_frame, optical_frame, frame.stamp, _MAX_EXTRAPOLATION_TIME
        )

    def _get_transform_buffer(self) -> TransformBuffer:
        """Subscribe to TF on first use, so that other nodes need no tf2_ros and no TF traffic."""
        if self._transform_buffer is None:
            try:
                from ..transforms import TransformBuffer
            except ImportError as error:
                raise TransformError(
                    f"target_frame and floor_frame need tf2_ros: {error}"
                ) from None
            self._transform_buffer = TransformBuffer(self._context.node, self._on_transform)
            self._context.add_cleanup_callback(self._transform_buffer.unregister)
        return self._transform_buffer

    def _on_camera_info(self, message: CameraInfo) -> None:
        self._model_provider.camera_info = message

    def _on_transform(self) -> None:
        if self._is_waiting_for_transform:
            with self._context.lock, self._context.log_exceptions():
                if self._context.is_active:
                    self.on_transform_update()
