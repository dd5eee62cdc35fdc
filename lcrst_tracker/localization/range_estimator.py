"""The range of every tracked target: from depth if there is any, and otherwise from its height."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from ..camera.camera_model import CameraModel
from ..camera.depth import DepthImage
from ..camera.frame import Frame
from ..camera.frozen_stream import FrozenStreamDetector
from ..camera.registration import find_registration_mismatch
from ..camera.rigid_transform import RigidTransform
from ..core.box import Box
from ..core.errors import InputError, ProjectionError
from ..core.stream_status import StreamStatus
from ..core.track import Track
from .depth_range import DepthRangeEstimator
from .depth_synchronizer import DepthSynchronizer
from .errors import FROZEN_IMAGE_MESSAGE, RangeError, RangeErrorCause, RejectedRangeError
from .floor_range import estimate_floor_range
from .monocular_range import MonocularRangeEstimator
from .position import PositionMeasurement, compute_bearing
from .range import NormalizedBoxSize, Range

# Frames for which a target still counts as partially occluded, because the tracker's flag flickers.
_OCCLUSION_HOLD_FRAME_COUNT = 10


class RangedFrame(NamedTuple):
    """The targets of one frame that have a valid range, in the optical frame."""

    stamp: int  # of the image, in nanoseconds
    frame_id: str  # of the image
    targets: list[tuple[Track, PositionMeasurement]]


class RangeStatus(NamedTuple):
    """A snapshot of the latest ranges, for diagnostics and `TargetStatus`."""

    ranges: Mapping[str, Range | RangeError]  # by id, for each target in state TRACKING
    distances: Mapping[str, float]  # by id, in meters along the ray, for those that have a `Range`
    depth_stream_status: StreamStatus  # of the last depth image that was used
    depth_problem: str  # why the depth that arrives cannot be used; empty if it can
    pose_jump_count: int = 0  # jumps of the camera's pose or stamps that have reset the 3D states


class _PendingFrame(NamedTuple):
    """What is kept of a frame while it waits for its depth."""

    frame_index: int
    stamp: int
    frame_id: str
    camera: CameraModel
    tracks: list[Track]  # those in state TRACKING
    is_frozen: bool
    # By id. They are measured immediately, so that the image does not have to be kept.
    monocular_ranges: dict[str, Range | RangeError]


class _TargetRangeState:
    """The estimators and the latest result of one target."""

    def __init__(self, track: Track) -> None:
        self.track = track  # as in the latest frame
        self.depth_estimator = DepthRangeEstimator(track.real_height)
        self.monocular_estimator = MonocularRangeEstimator(track.real_height)
        self.last_occluded_frame_index = -math.inf
        self.result: PositionMeasurement | RangeError | None = None  # None until it is measured

    def set_track(self, track: Track, frame_index: int) -> None:
        self.track = track
        if track.estimate.partly_hidden:
            self.last_occluded_frame_index = frame_index
        if not track.estimate.seen:
            self.monocular_estimator.reset_scale_estimator()
            self.result = None

    def needs_monocular_range(self, has_floor_pose: bool) -> bool:
        """Image alignment is slow, so it does not run while depth gives the range."""
        if isinstance(self.result, PositionMeasurement) and self.result.range.is_from_depth:
            return False
        return has_floor_pose or bool(self.track.real_height)


class RangeEstimator:
    """Measures each frame with the depth of its own stamp, whichever arrives first.

    Args:
        depth_topic: the name of the depth stream in error messages.
        depth_tolerance: maximum seconds between the stamps of an image and its depth.
    """

    def __init__(self, depth_topic: str = "depth", depth_tolerance: float = 0.02) -> None:
        self.depth_tolerance = depth_tolerance
        self._depth_topic = depth_topic
        self._synchronizer: DepthSynchronizer[_PendingFrame] = DepthSynchronizer()
        self._frozen_depth_detector = FrozenStreamDetector()
        self._depth_stream_status = StreamStatus.LIVE
        self._depth_problem = ""
        self._targets: dict[str, _TargetRangeState] = {}  # by id
        self._latest_frame: _PendingFrame | None = None
        self._frame_index = 0  # of the latest frame
        self._last_depthless_index = 0  # of the last frame that was completed without depth

    def add_tracks(
        self,
        frame: Frame,
        tracks: Sequence[Track],
        stream_status: StreamStatus,
        camera: CameraModel,
        floor_pose: RigidTransform | None = None,
    ) -> RangedFrame | None:
        """Add a tracked frame. Return its ranges, or None if it has to wait for its depth.

        Args:
            floor_pose: the pose of the optical frame in a frame whose plane z = 0 is the floor.
        """
        self._frame_index += 1
        self._targets = {track.id: self._update_target(track) for track in tracks}
        seen_tracks = [track for track in tracks if track.estimate.seen]
        monocular_ranges = {
            track.id: self._measure_monocular_range(track, frame, camera, floor_pose)
            for track in seen_tracks
            if self._targets[track.id].needs_monocular_range(floor_pose is not None)
        }
        pending_frame = self._latest_frame = _PendingFrame(
            frame_index=self._frame_index,
            stamp=frame.stamp,
            frame_id=frame.frame_id,
            camera=camera,
            tracks=seen_tracks,
            is_frozen=stream_status is StreamStatus.FROZEN,
            monocular_ranges=monocular_ranges,
        )
        self._synchronizer.add_frame(frame.stamp, pending_frame)
        ranged_frame = self._process_match()
        if ranged_frame is not None:
            return ranged_frame
        if seen_tracks and self._synchronizer.is_depth_expected(frame.stamp):
            return None

        self._depth_stream_status = StreamStatus.LIVE
        ranged_frame = self._measure_frame(pending_frame, depth=None)
        if ranged_frame.targets or not seen_tracks:
            self._last_depthless_index = pending_frame.frame_index
        return ranged_frame

    def add_depth(self, depth: DepthImage) -> RangedFrame | None:
        """Add a depth image. Return the ranges of the frame that was waiting for it, if any."""
        self._synchronizer.add_depth(depth)
        return self._process_match()

    def report_invalid_depth(self, cause: str) -> None:
        """Record why a depth message cannot be used. The topic's name is added to `cause`."""
        self._depth_problem = f"{self._depth_topic}: {cause}"

    def reset_continuity(self) -> None:
        """Allow every range to change abruptly, because the next frame may show another scene."""
        for target in self._targets.values():
            target.depth_estimator.reset_continuity()
            target.monocular_estimator.reset_scale_estimator()

    def fix_ground_plane_heights(self) -> None:
        """Keep the existing targets' heights, because the floor has jumped and they have not."""
        for target in self._targets.values():
            target.monocular_estimator.fix_ground_plane_height()

    def get_nearest_depth(self, frame: Frame) -> DepthImage | None:
        """Return a usable depth image that is close in time to `frame`, for its priors."""
        depth = self._synchronizer.get_nearest_depth(frame.stamp)
        if depth is None or self._latest_frame is None:
            return None
        try:
            _check_registration(depth, self._latest_frame)
            _ = depth.values  # raises if the image is corrupt
        except InputError:
            return None
        return None if self._depth_stream_status is StreamStatus.FROZEN else depth

    def get_status(self) -> RangeStatus:
        """Return the latest range of each tracked target, or the reason why it has none."""
        ranges: dict[str, Range | RangeError] = {}
        distances = {}
        for target_id, target in self._targets.items():
            if isinstance(target.result, PositionMeasurement):
                ranges[target_id] = target.result.range
                distances[target_id] = target.result.distance
            elif target.result is not None:
                ranges[target_id] = target.result
            elif target.track.estimate.seen:
                ranges[target_id] = RangeError(
                    RangeErrorCause.WAITING_FOR_DEPTH, f"waiting for {self._depth_topic}"
                )
        return RangeStatus(
            MappingProxyType(ranges),
            MappingProxyType(distances),
            self._depth_stream_status,
            self._depth_problem,
        )

    def _update_target(self, track: Track) -> _TargetRangeState:
        target = self._targets.get(track.id)
        if (
            target is None
            or target.track.instance_id != track.instance_id
            or target.track.real_height != track.real_height
        ):
            target = _TargetRangeState(track)
        target.set_track(track, self._frame_index)
        return target

    def _process_match(self) -> RangedFrame | None:
        synchronizer = self._synchronizer
        match = synchronizer.take_match(self.depth_tolerance)
        if match is None:
            if synchronizer.has_stamp_mismatch():
                self._depth_problem = (
                    f"no stamp on {self._depth_topic} is within depth_tolerance "
                    f"({self.depth_tolerance:g} s) of an image's"
                )
            synchronizer.drop_stale_depths(self.depth_tolerance)
            return None

        frame, depth = match
        needs_depth = bool(frame.tracks) and frame.frame_index > self._last_depthless_index
        try:
            _check_registration(depth, frame)
            if needs_depth:
                synchronizer.consume_depth()
                # Decode it here, because a corrupt image is a fault of the stream, not of a target.
                self._depth_stream_status = self._frozen_depth_detector.classify_frame(
                    depth.values, depth.stamp
                )
        except InputError as error:
            self.report_invalid_depth(str(error))
            return None
        synchronizer.confirm_match(frame.stamp, depth)
        self._depth_problem = ""
        return self._measure_frame(frame, depth) if needs_depth else None

    def _measure_frame(self, frame: _PendingFrame, depth: DepthImage | None) -> RangedFrame:
        ranged_targets = []
        for track in frame.tracks:
            # While the frame waited for depth, the target may have been lost, ended or restarted.
            target = self._targets.get(track.id)
            if target is None or target.track.instance_id != track.instance_id:
                continue
            if not target.track.estimate.seen:
                continue
            target.result = self._measure_position(track, frame, depth)
            if isinstance(target.result, PositionMeasurement):
                ranged_targets.append((target.track, target.result))
        return RangedFrame(frame.stamp, frame.frame_id, ranged_targets)

    def _measure_position(
        self, track: Track, frame: _PendingFrame, depth: DepthImage | None
    ) -> PositionMeasurement | RangeError:
        box = track.estimate.box
        try:
            bearing = compute_bearing(frame.camera, box)
            if frame.is_frozen:
                raise RejectedRangeError(RangeErrorCause.FROZEN_IMAGE, FROZEN_IMAGE_MESSAGE)
            if depth is not None:
                result = self._measure_depth_range(track, frame, depth)
            else:
                result = frame.monocular_ranges.get(track.id) or self._make_no_depth_error(track)
        except (RangeError, ProjectionError) as error:
            return _to_stored_error(error)
        if isinstance(result, RangeError):
            return result
        return PositionMeasurement(frame.camera, box, bearing, result)

    def _measure_depth_range(
        self, track: Track, frame: _PendingFrame, depth: DepthImage
    ) -> Range | RangeError:
        """Return the range from depth, or the monocular result if the box contains no depth."""
        camera, target = frame.camera, self._targets[track.id]
        box = _clip_box(track.estimate.box, camera)
        statistics = depth.sample_roi(box, camera.width, camera.height)
        is_beyond_sensor_range = not statistics.clusters and not statistics.invalid_reason
        if is_beyond_sensor_range and track.id in frame.monocular_ranges:
            return frame.monocular_ranges[track.id]
        if self._depth_stream_status is StreamStatus.FROZEN and statistics.clusters:
            raise RejectedRangeError(
                RangeErrorCause.FROZEN_DEPTH,
                f"{self._depth_topic} is frozen: its values repeat exactly",
            )
        box_size = NormalizedBoxSize.from_box(box, camera)
        depth_range = target.depth_estimator.measure_range(
            statistics, box_size, track.estimate.partly_hidden, seconds=frame.stamp * 1e-9
        )
        target.monocular_estimator.calibrate_from_depth(depth_range.z, box_size)
        return depth_range

    def _measure_monocular_range(
        self, track: Track, frame: Frame, camera: CameraModel, floor_pose: RigidTransform | None
    ) -> Range | RangeError:
        target, box = self._targets[track.id], track.estimate.box
        frames_since_occluded = self._frame_index - target.last_occluded_frame_index
        try:
            _clip_box(box, camera)  # image alignment needs pixels in the box
            floor_range = None
            if floor_pose is not None:
                floor_range = estimate_floor_range(camera, box, floor_pose)
            return target.monocular_estimator.measure_range(
                frame.image,
                box,
                NormalizedBoxSize.from_box(box, camera),
                is_partially_occluded=frames_since_occluded <= _OCCLUSION_HOLD_FRAME_COUNT,
                floor_range=floor_range,
            )
        except (RangeError, ProjectionError) as error:
            return _to_stored_error(error)

    def _make_no_depth_error(self, track: Track) -> RangeError:
        message = self._depth_problem or f"no message has been received on {self._depth_topic}"
        if not track.real_height:
            message += ", and the ROI had no real_height or touched the image's top or bottom edge"
        return RangeError(RangeErrorCause.NO_DEPTH, message)


def _check_registration(depth: DepthImage, frame: _PendingFrame) -> None:
    mismatch = find_registration_mismatch(
        depth.frame_id,
        (depth.width, depth.height),
        frame.frame_id,
        (frame.camera.width, frame.camera.height),
    )
    if mismatch is not None:
        raise InputError(f"the depth is not registered to the images: {mismatch}")


def _clip_box(box: Box, camera: CameraModel) -> Box:
    """Return the part of `box` inside the image, or raise `RangeError` if there is none."""
    clipped_box = box.clip_to_image(camera.width, camera.height)
    if not clipped_box.area:
        raise RangeError(
            RangeErrorCause.BOX_OUTSIDE_IMAGE,
            f"the box is outside the {camera.width} x {camera.height} image",
        )
    return clipped_box


def _to_stored_error(error: RangeError | ProjectionError) -> RangeError:
    """Return a `RangeError` without a traceback, which would keep the frame's image in memory."""
    if isinstance(error, RangeError):
        return error.with_traceback(None)
    return RangeError(
        RangeErrorCause.BOX_OUTSIDE_CALIBRATION, f"the box cannot be unprojected: {error}"
    )
