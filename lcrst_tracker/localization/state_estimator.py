"""Each target's 3D motion, and the tracking priors that it implies for the next frame."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..camera.camera_model import CameraModel
from ..camera.depth import EMPTY_ROI_STATISTICS, DepthImage, RoiDepthStatistics
from ..camera.frame import Frame
from ..camera.rigid_transform import IDENTITY, RigidTransform
from ..core.box import Box
from ..core.priors import PixelWarp, TrackingPriors
from ..core.track import Track
from .depth_gate import DepthGate, OccluderMemory, TargetPrediction
from .kalman_filter import RESET_TIMEOUT, ConstantVelocityKalmanFilter, TargetState
from .position import PositionMeasurement

SIZE_TIME_CONSTANT = 2.0  # seconds, of the moving average of a target's metric size
MIN_PREDICTED_DEPTH = 0.2  # meters; a target that is predicted nearer has an unknown range
UNKNOWN_DEPTH = 1e3  # meters; at this depth only the camera's rotation moves a target's box
MAX_STATIC_SPEED = 0.25  # m/s
MAX_LOG_SCALE_CHANGE = 0.3  # per frame


@dataclass
class _TargetModel:
    filter: ConstantVelocityKalmanFilter
    has_depth_range: bool = False  # the last measurement came from depth
    size: float = 0.0  # square root of the box's area in meters, from depth; 0 if unknown
    occluder_memory: OccluderMemory = field(default_factory=OccluderMemory)

    def update_size(self, track: Track, measurement: PositionMeasurement, elapsed: float) -> None:
        if not measurement.range.is_from_depth or measurement.is_truncated:
            self.size = 0.0
        elif not track.estimate.partly_hidden:
            width, height = measurement.compute_size()
            gain = min(elapsed / SIZE_TIME_CONSTANT, 1.0) if self.size else 1.0
            self.size += (math.sqrt(width * height) - self.size) * gain


@dataclass(frozen=True)
class _FrameInterval:
    """The camera at the previous frame and at the current one."""

    camera: CameraModel
    previous_seconds: float
    seconds: float
    previous_camera_from_fixed: RigidTransform
    camera_from_fixed: RigidTransform
    ego_motion: RigidTransform | None  # from the previous optical frame; None without both poses
    has_camera_pose: bool  # at the current frame


class TargetStateEstimator:
    """Filters positions in the fixed frame, which is the optical frame if there are no poses."""

    def __init__(self) -> None:
        self._models: dict[int, _TargetModel] = {}  # by `Track.instance_id`
        self._tracks: Sequence[Track] = ()
        self._previous_seconds = 0.0
        self._previous_camera_pose: RigidTransform | None = None

    def set_tracks(self, tracks: Sequence[Track]) -> None:
        """Set the tracks of the latest frame, and drop the states of targets that have ended."""
        self._tracks = tracks
        self._models = {
            track.instance_id: self._models[track.instance_id]
            for track in tracks
            if track.instance_id in self._models
        }

    def change_frame(self, new_from_old: RigidTransform) -> None:
        """Move the states to the fixed frame as it is after a jump."""
        for model in self._models.values():
            model.filter.change_frame(new_from_old)

    def drop_states(self) -> None:
        self._models = {}

    def update_target(
        self, stamp: int, track: Track, measurement: PositionMeasurement
    ) -> TargetState:
        """Add a `measurement` from the frame at `stamp` (nanoseconds), and return the new state."""
        seconds = stamp * 1e-9
        position = np.array(measurement.position)
        covariance = measurement.compute_position_covariance()
        model = self._models.get(track.instance_id)
        if model is None:
            model = _TargetModel(ConstantVelocityKalmanFilter(seconds, position, covariance))
            self._models[track.instance_id] = model
            elapsed = 0.0
        else:
            elapsed = abs(seconds - model.filter.time)
            model.filter.update(seconds, position, covariance)
        model.has_depth_range = measurement.range.is_from_depth
        model.update_size(track, measurement, elapsed)
        return model.filter.get_state()

    def compute_priors(
        self,
        frame: Frame,
        camera: CameraModel,
        camera_pose: RigidTransform | None,
        continuous_from_fixed: RigidTransform,
        depth: DepthImage | None,
    ) -> dict[int, TrackingPriors]:
        """Return the priors for tracking `frame`, by `Track.instance_id`. Call it once per frame.

        Args:
            camera_pose: the pose of the optical frame at the frame's stamp, in a continuous frame:
                one that does not jump.
            continuous_from_fixed: the pose of the states' fixed frame in that frame.
            depth: the depth image that is nearest in time to the frame.
        """
        previous_seconds, previous_pose = self._previous_seconds, self._previous_camera_pose
        self._previous_seconds, self._previous_camera_pose = frame.seconds, camera_pose
        if not 0 < frame.seconds - previous_seconds < RESET_TIMEOUT:
            return {}

        # Without both poses, the camera is assumed not to have moved.
        previous_camera_from_fixed, camera_from_fixed = (
            (pose or IDENTITY).inverse().compose(continuous_from_fixed)
            for pose in (previous_pose or camera_pose, camera_pose or previous_pose)
        )
        ego_motion = None
        if camera_pose is not None and previous_pose is not None:
            ego_motion = camera_from_fixed.compose(previous_camera_from_fixed.inverse())
        interval = _FrameInterval(
            camera=camera,
            previous_seconds=previous_seconds,
            seconds=frame.seconds,
            previous_camera_from_fixed=previous_camera_from_fixed,
            camera_from_fixed=camera_from_fixed,
            ego_motion=ego_motion,
            has_camera_pose=camera_pose is not None,
        )
        return {
            track.instance_id: self._compute_target_priors(track, frame, interval, depth)
            for track in self._tracks
        }

    def _compute_target_priors(
        self, track: Track, frame: Frame, interval: _FrameInterval, depth: DepthImage | None
    ) -> TrackingPriors:
        model = self._models.get(track.instance_id)
        if model is None:
            return TrackingPriors(_make_ego_motion_warp(interval, UNKNOWN_DEPTH))

        position = interval.camera_from_fixed.transform_point(
            model.filter.predict_position(interval.seconds)
        )
        time_since_measured = interval.seconds - model.filter.time
        z, log_scale_change, expected_size_px = UNKNOWN_DEPTH, 0.0, 0.0
        if time_since_measured >= 0:
            _, _, z = position
            _, _, previous_z = interval.previous_camera_from_fixed.transform_point(
                model.filter.predict_position(interval.previous_seconds)
            )
            if min(previous_z, z) < MIN_PREDICTED_DEPTH:
                return TrackingPriors(_make_ego_motion_warp(interval, UNKNOWN_DEPTH))
            # A monocular range comes from the box itself, so only ego-motion adds information.
            is_independent_of_box = model.has_depth_range or interval.ego_motion is not None
            if time_since_measured < RESET_TIMEOUT and is_independent_of_box:
                camera = interval.camera
                expected_size_px = model.size * math.sqrt(camera.fx * camera.fy) / z
                log_scale_change = _compute_log_scale_change(camera, position, previous_z)

        classify_box = None
        if model.has_depth_range and depth is not None:
            prediction = _predict_target(model, track, interval, position, z)
            sample_roi = _make_roi_sampler(track, frame, interval.camera, depth)
            clusters = sample_roi(prediction.box).clusters
            occluder_z = model.occluder_memory.update_depth(clusters, prediction, interval.seconds)
            classify_box = DepthGate(sample_roi, prediction, clusters, occluder_z).classify_box
        return TrackingPriors(
            ego_motion_warp=_make_ego_motion_warp(interval, z),
            log_scale_change=log_scale_change,
            expected_size_px=expected_size_px,
            depth_gate=classify_box,
        )


def _compute_log_scale_change(
    camera: CameraModel, position: np.ndarray, previous_z: float
) -> float:
    # Outside the image, z falls with the angle, which says nothing about the size on re-entry.
    u, v = camera.project_point(position, apply_distortion=False)
    if not (0 <= u <= camera.width and 0 <= v <= camera.height):
        return 0.0
    _, _, z = position
    return min(max(math.log(previous_z / z), -MAX_LOG_SCALE_CHANGE), MAX_LOG_SCALE_CHANGE)


def _predict_target(
    model: _TargetModel, track: Track, interval: _FrameInterval, position: np.ndarray, z: float
) -> TargetPrediction:
    center_u, center_v = interval.camera.project_point(position)
    last_box = track.estimate.box
    is_static = (
        interval.has_camera_pose and np.linalg.norm(model.filter.velocity) < MAX_STATIC_SPEED
    )
    return TargetPrediction(
        box=Box.from_center(center_u, center_v, last_box.width, last_box.height),
        z=z,
        time_since_measured=interval.seconds - model.filter.time,
        is_static=bool(is_static),
    )


def _make_roi_sampler(
    track: Track, frame: Frame, camera: CameraModel, depth: DepthImage
) -> Callable[[Box], RoiDepthStatistics]:
    """Return a function that samples `depth` where a box of `frame` was at the depth's stamp."""
    depth_age = (frame.stamp - depth.stamp) * 1e-9 if track.estimate.seen else 0.0
    velocity_x, velocity_y = track.estimate.velocity
    shift_x, shift_y = depth_age * velocity_x, depth_age * velocity_y

    def sample_roi(box: Box) -> RoiDepthStatistics:
        shifted_box = Box(box.x - shift_x, box.y - shift_y, box.width, box.height)
        clipped_box = shifted_box.clip_to_image(camera.width, camera.height)
        if not clipped_box.area:
            return EMPTY_ROI_STATISTICS
        return depth.sample_roi(clipped_box, camera.width, camera.height)

    return sample_roi


def _make_ego_motion_warp(interval: _FrameInterval, z: float) -> PixelWarp | None:
    """Return the image motion of static points at depth `z`, if the camera's motion is known.

    Distortion is ignored: it hardly affects one frame's motion, and is undefined far outside the
    image.
    """
    camera, ego_motion = interval.camera, interval.ego_motion
    if ego_motion is None:
        return None

    def warp_pixel(u: float, v: float) -> tuple[float, float]:
        point = z * (u - camera.cx) / camera.fx, z * (v - camera.cy) / camera.fy, z
        return camera.project_point(ego_motion.transform_point(point), apply_distortion=False)

    return warp_pixel
