"""The localization stage of the pipeline: from boxes to 3D states, and from states to priors."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..camera.camera_model import CameraModel
from ..camera.depth import DepthImage
from ..camera.frame import Frame
from ..camera.rigid_transform import RigidTransform
from ..core.errors import TransformError, TransformExtrapolationError
from ..core.priors import TrackingPriors
from ..core.stream_status import StreamStatus
from ..core.track import Track
from .kalman_filter import TargetState
from .pose_jumps import Continuity
from .pose_monitor import CameraPoseMonitor
from .position import PositionMeasurement
from .range_estimator import RangedFrame, RangeEstimator, RangeStatus
from .settings import SpatialSettings
from .state_estimator import TargetStateEstimator
from .thumbnail import Thumbnail

TRANSFORM_TIMEOUT = 1.0  # seconds that a frame waits for its camera pose; `map` is often that late
_MAX_PENDING_FRAMES = 256

# Takes an image's frame_id and stamp in nanoseconds. Returns the camera's pose in the fixed frame,
# or None if no fixed frame is configured. May raise `TransformError`.
CameraPoseLookup = Callable[[str, int], RigidTransform | None]


class CameraGeometry(NamedTuple):
    """What is known about the camera at the time of one frame."""

    camera: CameraModel | None = None
    camera_pose: RigidTransform | None = None  # of the optical frame, in the fixed frame
    floor_pose: RigidTransform | None = None  # the same, in a frame whose plane z = 0 is the floor


class LocalizedTarget(NamedTuple):
    track: Track
    measurement: PositionMeasurement  # in the fixed frame if it has a `camera_pose`
    state: TargetState | None  # filtered, in the fixed frame; None if it cannot be filtered


class LocalizationResult(NamedTuple):
    """The targets of one frame that have a valid range."""

    stamp: int  # of the image, in nanoseconds
    frame_id: str  # of the image
    targets: list[LocalizedTarget]
    transform_error: TransformError | None = None  # why the camera pose is missing


class Localizer:
    """Depth images and camera poses may arrive before or after their image. No method blocks.

    Until the first camera pose arrives, targets are filtered in the optical frame. When the pose
    jumps, the states move with it if the image shows the camera's true motion. Otherwise, and when
    the stamps step back, they are dropped.
    """

    def __init__(self, settings: SpatialSettings, depth_topic: str = "depth") -> None:
        """`depth_topic` is the name of the depth stream in error messages."""
        self._settings = settings
        self._range_estimator = RangeEstimator(depth_topic, settings.depth_tolerance)
        self._state_estimator = TargetStateEstimator()
        self._has_fixed_frame = False
        self._pose_monitor = CameraPoseMonitor()
        self._pose_jump_count = 0
        self._is_pose_jumping = False  # interpolation spreads one jump over several frames
        self._scene_start_stamp = -math.inf  # earlier frames are from before a cut
        self._latest_stamp = -math.inf
        self._thumbnail_frame: Frame | None = None  # the last frame that has a thumbnail
        self._tracks: Sequence[Track] = ()  # of the latest frame
        # Frames that wait for a camera pose, each with the monotonic time at which it was ranged.
        self._pending_frames: deque[tuple[float, RangedFrame]] = deque(maxlen=_MAX_PENDING_FRAMES)

    def apply_settings(self, settings: SpatialSettings) -> None:
        """Use new settings. A new `target_frame` resets the 3D states."""
        if settings.target_frame != self._settings.target_frame:
            self._has_fixed_frame = False
            self._pose_monitor = CameraPoseMonitor()
            self._reset_state_estimator()
        self._settings = settings
        self._range_estimator.depth_tolerance = settings.depth_tolerance

    def compute_priors(self, frame: Frame, geometry: CameraGeometry) -> dict[int, TrackingPriors]:
        """Return the priors for tracking `frame`, by `Track.instance_id`."""
        camera, camera_pose = geometry.camera, geometry.camera_pose
        if camera is None:
            return {}
        can_use_states = self._accept_camera_pose(camera_pose)
        self._begin_frame(frame, self._tracks, geometry)
        if not can_use_states:
            return {}
        if camera_pose is not None:
            continuity, camera_pose = self._pose_monitor.add_tracking_pose(frame.stamp, camera_pose)
            if continuity is Continuity.SCENE_CUT:
                self._start_scene(frame.stamp)
        depth = self._range_estimator.get_nearest_depth(frame)
        return self._state_estimator.compute_priors(
            frame, camera, camera_pose, self._pose_monitor.continuous_from_fixed, depth
        )

    def add_tracks(
        self,
        frame: Frame,
        tracks: Sequence[Track],
        stream_status: StreamStatus,
        geometry: CameraGeometry,
    ) -> None:
        """Measure the range of the tracks in `frame`, now or when its depth image arrives.

        `geometry` must have a camera model.
        """
        camera, floor_pose = geometry.camera, geometry.floor_pose
        assert camera is not None
        self._begin_frame(frame, tracks, geometry)
        if floor_pose and self._pose_monitor.detect_floor_jump(frame.stamp, floor_pose):
            self._range_estimator.fix_ground_plane_heights()
        self._tracks = tracks
        self._state_estimator.set_tracks(tracks)
        self._enqueue_frame(
            self._range_estimator.add_tracks(frame, tracks, stream_status, camera, floor_pose)
        )

    def add_depth(self, depth: DepthImage) -> None:
        self._enqueue_frame(self._range_estimator.add_depth(depth))

    def report_invalid_depth(self, cause: str) -> None:
        """Record why a depth message could not be converted, for `get_range_status`."""
        self._range_estimator.report_invalid_depth(cause)

    def get_range_status(self) -> RangeStatus:
        return self._range_estimator.get_status()._replace(pose_jump_count=self._pose_jump_count)

    def take_results(self, lookup_camera_pose: CameraPoseLookup) -> list[LocalizationResult]:
        """Update the 3D states from the ranged frames, in order, and return their results.

        A frame for which the lookup raises `TransformExtrapolationError` stays queued for up to
        `TRANSFORM_TIMEOUT`, together with the frames after it.
        """
        results = []
        while self._pending_frames:
            ranged_time, ranged_frame = self._pending_frames[0]
            camera_pose, transform_error = None, None
            try:
                camera_pose = lookup_camera_pose(ranged_frame.frame_id, ranged_frame.stamp)
            except TransformError as error:
                can_wait = time.monotonic() - ranged_time < TRANSFORM_TIMEOUT
                if isinstance(error, TransformExtrapolationError) and can_wait:
                    break
                transform_error = error.with_traceback(None)
            self._pending_frames.popleft()
            targets = self._update_states(ranged_frame, camera_pose)
            results.append(
                LocalizationResult(
                    ranged_frame.stamp, ranged_frame.frame_id, targets, transform_error
                )
            )
        return results

    def _begin_frame(self, frame: Frame, tracks: Sequence[Track], geometry: CameraGeometry) -> None:
        """Check the stamp of `frame` and store its thumbnail, unless that has been done."""
        previous_stamp, self._latest_stamp = self._latest_stamp, frame.stamp
        if frame.stamp < previous_stamp:
            self._pending_frames.clear()  # TF will never have their stamps
            self._pose_monitor = CameraPoseMonitor()
            self._pose_jump_count += 1
            self._start_scene(frame.stamp)
        settings = self._settings
        expects_pose = self._has_fixed_frame or settings.target_frame or settings.floor_frame
        uses_pose = expects_pose or geometry.camera_pose or geometry.floor_pose
        if tracks and uses_pose and geometry.camera and self._thumbnail_frame is not frame:
            self._thumbnail_frame = frame
            depth = self._range_estimator.get_nearest_depth(frame)
            boxes = [track.estimate.box for track in tracks]
            thumbnail = Thumbnail(frame.image, geometry.camera, depth, boxes)
            self._pose_monitor.add_thumbnail(frame.stamp, thumbnail)

    def _start_scene(self, stamp: int) -> None:
        """Drop everything that relates the frame at `stamp` to earlier ones."""
        self._scene_start_stamp = stamp
        self._range_estimator.reset_continuity()
        self._reset_state_estimator()

    def _check_localization_pose(self, stamp: int, camera_pose: RigidTransform) -> None:
        continuity, new_from_old = self._pose_monitor.add_localization_pose(stamp, camera_pose)
        if continuity is Continuity.FRAME_JUMP:
            self._state_estimator.change_frame(new_from_old)
        elif continuity is not Continuity.CONTINUOUS:
            self._state_estimator.drop_states()
        if continuity.is_jump and not self._is_pose_jumping:
            self._pose_jump_count += 1
        self._is_pose_jumping = continuity.is_jump

    def _enqueue_frame(self, ranged_frame: RangedFrame | None) -> None:
        if ranged_frame is not None:
            self._pending_frames.append((time.monotonic(), ranged_frame))

    def _update_states(
        self, ranged_frame: RangedFrame, camera_pose: RigidTransform | None
    ) -> list[LocalizedTarget]:
        stamp = ranged_frame.stamp
        can_filter = self._accept_camera_pose(camera_pose) and stamp >= self._scene_start_stamp
        if camera_pose is not None:
            self._check_localization_pose(stamp, camera_pose)
        # A target may have been lost or restarted while the frame waited for depth or TF.
        tracked_ids = {track.instance_id for track in self._tracks if track.estimate.seen}
        targets = []
        for track, measurement in ranged_frame.targets:
            if track.instance_id not in tracked_ids:
                continue
            state = None
            if camera_pose is not None:
                measurement = replace(measurement, camera_pose=camera_pose)
                if can_filter:
                    state = self._state_estimator.update_target(stamp, track, measurement)
            elif can_filter and measurement.range.is_from_depth:
                self._state_estimator.update_target(stamp, track, measurement)
            targets.append(LocalizedTarget(track, measurement, state))
        return targets

    def _accept_camera_pose(self, camera_pose: RigidTransform | None) -> bool:
        """Return whether a frame with this pose can be related to the 3D states.

        The first pose moves the states from the optical frame to the fixed frame.
        """
        if camera_pose is not None and not self._has_fixed_frame:
            self._has_fixed_frame = True
            self._reset_state_estimator()
        return camera_pose is not None or not self._has_fixed_frame

    def _reset_state_estimator(self) -> None:
        self._state_estimator = TargetStateEstimator()
        self._state_estimator.set_tracks(self._tracks)
