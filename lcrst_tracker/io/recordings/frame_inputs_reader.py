"""Converts a recording to the pipeline's inputs, for `lcrst track` and `lcrst eval`."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import cast

from ...camera.camera_model import CameraModel
from ...camera.depth import DepthImage
from ...camera.frame import Frame
from ...camera.rigid_transform import RigidTransform
from ...core.detection import DetectionSet
from ...core.errors import InputError
from ...localization.settings import SpatialSettings
from ...pipeline.config import Config
from ...pipeline.inputs import FrameInputs
from ..messages.camera_info import CameraModelProvider
from ..messages.depth import depth_image_from_msg
from ..messages.header import stamp_to_nanoseconds
from .base import RecordedFrame, Role, Source
from .detection_reader import NumberedFrame, attach_detections
from .pose_reader import CameraPoseReader

# Camera info and depth messages that are read for one frame, in case their stamps are from
# another clock. More are read until the first depth image, which may be recorded much later.
_MAX_LOOKAHEAD_MESSAGES = 128
_MAX_INITIAL_LOOKAHEAD_MESSAGES = 100 * _MAX_LOOKAHEAD_MESSAGES


class FrameInputsReader:
    """Yields the number and the `FrameInputs` of each frame in the source's time range.

    The inputs are self-contained, so several pipelines may share them. Camera info, depth, TF and
    detections are read only if the source has them and `config` can use them. Problems with them
    become warnings of the source.

    Args:
        config: only its spatial and detector settings are used.
        has_real_heights: whether any ROI has a `real_height`, which gives a range without depth.

    Attributes:
        has_detections: whether frames come with a detector's output.
        can_measure_range: whether there is a calibration, and a source of range.
    """

    def __init__(self, source: Source, config: Config, has_real_heights: bool = False) -> None:
        self._source = source
        spatial = self._spatial = config.spatial
        frames = {"target_frame": spatial.target_frame, "floor_frame": spatial.floor_frame}
        self._fixed_frames = {parameter: frame for parameter, frame in frames.items() if frame}
        roles = source.message_types
        self._is_detector_enabled = config.detector.detector_enabled
        self.has_detections = self._is_detector_enabled and Role.DETECTIONS in roles
        self._is_calibrated = Role.CAMERA_INFO in roles or bool(spatial.horizontal_fov)
        self._has_tf = Role.TF in roles or Role.TF_STATIC in roles
        self.can_measure_range = self._is_calibrated and (
            Role.DEPTH in roles
            or has_real_heights
            or (self.has_detections and bool(config.detector.parse_heights()))
            or (self._has_tf and bool(spatial.floor_frame))
        )

    def __iter__(self) -> Iterator[tuple[int, FrameInputs]]:
        pose_reader = self._make_pose_reader()
        camera_reader = None
        if self.can_measure_range or pose_reader:
            camera_reader = _CameraReader(self._source, self._spatial)
        for frame_number, frame, detection_set in self._iter_frames_with_detections():
            camera, depth_images = camera_reader.read_inputs(frame) if camera_reader else (None, ())
            inputs = FrameInputs(
                frame,
                depth=depth_images,
                camera=camera,
                camera_pose=self._read_pose(pose_reader, frame, "target_frame"),
                floor_pose=self._read_pose(pose_reader, frame, "floor_frame"),
                detections=detection_set,
            )
            yield frame_number, inputs

    def _iter_frames_with_detections(self) -> Iterator[tuple[int, Frame, DetectionSet | None]]:
        source = self._source
        frames = source.iter_frames()
        if self.has_detections:
            return attach_detections(source, cast(Iterator[NumberedFrame], frames))
        if self._is_detector_enabled and source.detections_ambiguity:
            source.add_warning(source.detections_ambiguity)
        return ((frame_number, frame, None) for frame_number, frame in frames)

    def _make_pose_reader(self) -> CameraPoseReader | None:
        fixed_frames = self._fixed_frames
        if not fixed_frames:
            return None
        if not (self._has_tf and self._is_calibrated):
            settings = " and ".join(f"{name} {frame!r}" for name, frame in fixed_frames.items())
            missing = "camera info, and horizontal_fov is not set" if self._has_tf else "TF"
            self._source.add_warning(f"ignoring {settings}: the recording has no {missing}")
            return None
        return CameraPoseReader(self._source, self._spatial.optical_frame)

    def _read_pose(
        self, pose_reader: CameraPoseReader | None, frame: Frame, parameter_name: str
    ) -> RigidTransform | None:
        parent_frame = self._fixed_frames.get(parameter_name)
        if pose_reader is None or parent_frame is None:
            return None
        assert isinstance(frame, RecordedFrame)  # only a bag has TF
        return pose_reader.read_pose(frame, parent_frame, parameter_name)


class _CameraReader:
    """Streams a source's camera info and depth alongside its frames."""

    def __init__(self, source: Source, settings: SpatialSettings) -> None:
        self._source = source
        if settings.image_geometry == "auto":
            is_rectified = source.is_rectified
        else:
            is_rectified = settings.image_geometry == "rectified"
        info_topic = source.topics.get(Role.CAMERA_INFO, Role.CAMERA_INFO.value)
        self._provider = CameraModelProvider(info_topic, is_rectified, settings.horizontal_fov)
        self._messages = source.iter_auxiliary_messages({Role.CAMERA_INFO, Role.DEPTH})
        self._has_depth = Role.DEPTH in source.message_types
        self._depth_stamp = -math.inf  # of the last depth message
        self._depth_record_time = -math.inf
        self._frame_stamp = -math.inf
        # After the stamps have stepped back, depth that was recorded earlier has the old clock.
        self._min_record_time = -math.inf

    def read_inputs(self, frame: Frame) -> tuple[CameraModel | None, tuple[DepthImage, ...]]:
        """Return the camera model of `frame`, and the depth images since the previous call.

        The last depth image is the first one that is not older than `frame`.
        """
        if frame.stamp < self._frame_stamp and isinstance(frame, RecordedFrame):
            self._min_record_time = frame.record_time
        self._frame_stamp = frame.stamp
        depth_images = self._read_messages(frame.stamp)
        try:
            camera = self._provider.get_camera_model(frame.width, frame.height, frame.frame_id)
        except InputError as error:
            self._source.add_warning(f"no range: {error}")
            camera = None
        return camera, depth_images

    def _read_messages(self, stamp: int) -> tuple[DepthImage, ...]:
        if self._has_inputs_for(stamp):
            return ()
        depth_images: deque[DepthImage] = deque(maxlen=_MAX_LOOKAHEAD_MESSAGES)
        has_read_depth = math.isfinite(self._depth_stamp)
        max_count = _MAX_LOOKAHEAD_MESSAGES if has_read_depth else _MAX_INITIAL_LOOKAHEAD_MESSAGES
        for recorded in islice(self._messages, max_count):
            if recorded.role is Role.CAMERA_INFO:
                self._provider.camera_info = recorded.message
            else:
                self._depth_stamp = stamp_to_nanoseconds(recorded.message.header.stamp)
                self._depth_record_time = recorded.record_time
                try:
                    depth_images.append(depth_image_from_msg(recorded.message))
                except InputError as error:
                    self._source.add_warning(
                        f"ignoring invalid depth images: {error}", key=(Role.DEPTH, InputError)
                    )
            if self._has_inputs_for(stamp):
                break
        return tuple(depth_images)

    def _has_inputs_for(self, stamp: int) -> bool:
        if self._provider.camera_info is None and not self._provider.horizontal_fov:
            return False
        is_current = self._depth_record_time >= self._min_record_time
        return not self._has_depth or (is_current and self._depth_stamp >= stamp)
