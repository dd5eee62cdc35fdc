"""`~/target_status` and the `geometry` entry of `/diagnostics`: why there is a pose or none."""

from __future__ import annotations

from std_msgs.msg import Header

from lcrst_tracker.msg import TargetStatus

from ...core.errors import InconsistentRangeError, InputError
from ...core.stream_status import StreamStatus
from ...localization.errors import RangeError, RangeErrorCause
from ...localization.range import Range
from ...localization.range_estimator import RangeStatus
from ..diagnostics import OK, WARN, DiagnosticEntry
from .camera_geometry import CameraGeometryProvider
from .context import NodeContext

_LOG_THROTTLE_PERIOD = 1.0  # seconds


class LocalizationStatusPublisher:
    """Every attribute named `*_problem` is display text, and empty if there is no problem."""

    def __init__(self, context: NodeContext, geometry_provider: CameraGeometryProvider) -> None:
        self.target_frame_problem = ""
        self.floor_frame_problem = ""
        self._context = context
        self._geometry_provider = geometry_provider
        self._publisher = context.create_publisher(TargetStatus, "~/target_status")
        self._camera_model_problem = ""
        self._frame_id_problem = ""
        self._stream_status = StreamStatus.LIVE
        self._published_follow_id = ""
        self._logged_cause: RangeErrorCause | None = None  # since the last valid range

    def reset(self) -> None:
        self.target_frame_problem = ""
        self.floor_frame_problem = ""
        self._camera_model_problem = ""
        self._frame_id_problem = ""
        self._stream_status = StreamStatus.LIVE
        self._logged_cause = None

    def record_missing_camera_model(self, error: InputError) -> None:
        self.reset()
        self._camera_model_problem = str(error)

    def record_frame(self, stream_status: StreamStatus, optical_frame: str) -> None:
        """Record a frame that has a camera model."""
        self._camera_model_problem = ""
        self._stream_status = stream_status
        self._frame_id_problem = ""
        if not optical_frame:
            topic = self._context.image_topic
            self._frame_id_problem = f"the images on {topic} have no frame_id; set optical_frame"

    def publish_status(self, header: Header) -> None:
        """Publish the followed target's status. The end of following is published once."""
        follow_id = self._context.pipeline.follow_id
        previous_follow_id, self._published_follow_id = self._published_follow_id, follow_id
        if not (follow_id or previous_follow_id):
            return
        status = TargetStatus(
            header=header,
            id=follow_id,
            problem=self._camera_model_problem or self._get_transform_problem(),
            unchanged=self._stream_status is not StreamStatus.LIVE,
        )
        self._fill_range(status, self._context.pipeline.get_range_status())
        if self._publisher.get_subscription_count():
            self._publisher.publish(status)

    def make_diagnostic_entry(self) -> DiagnosticEntry:
        follow_id = self._context.pipeline.follow_id
        range_status = self._context.pipeline.get_range_status()
        values = {
            "calibration": self._geometry_provider.calibration_source,
            "followed": follow_id or "none",
        }
        for target_id, range_or_error in range_status.ranges.items():
            values[f"range of {target_id}"] = self._frame_id_problem or str(range_or_error)
        if range_status.pose_jump_count:
            values["TF or clock jumps"] = str(range_status.pose_jump_count)
        level, message = self._classify_state(follow_id, range_status)
        return DiagnosticEntry("geometry", level, message, values)

    def _get_transform_problem(self) -> str:
        if self._context.config.spatial.target_frame:
            return self.target_frame_problem
        return self.floor_frame_problem

    def _fill_range(self, status: TargetStatus, range_status: RangeStatus) -> None:
        range_or_error = range_status.ranges.get(status.id)
        if range_or_error is None:
            return
        is_inconsistent = isinstance(range_or_error, InconsistentRangeError)
        if self._frame_id_problem and not is_inconsistent:
            status.problem = self._frame_id_problem
        elif isinstance(range_or_error, Range):
            status.range = range_status.distances[status.id]
            status.range_error = float(range_or_error.sigma / range_or_error.z)
            is_depth_repeated = range_status.depth_stream_status is not StreamStatus.LIVE
            if range_or_error.is_from_depth and is_depth_repeated:
                status.unchanged = True
            self._logged_cause = None
        else:
            status.problem = str(range_or_error)
            status.contradicted = is_inconsistent
            if is_inconsistent:
                self._log_inconsistent_range(status.id, range_or_error)

    def _log_inconsistent_range(self, target_id: str, error: RangeError) -> None:
        if error.cause is not self._logged_cause:
            self._logged_cause = error.cause
            self._context.node.get_logger().warning(
                f"no pose for {target_id}: {error}", throttle_duration_sec=_LOG_THROTTLE_PERIOD
            )

    def _classify_state(self, follow_id: str, range_status: RangeStatus) -> tuple[bytes, str]:
        """Return the level and message of the `geometry` entry."""
        ranges = range_status.ranges
        if self._camera_model_problem:
            # For a user who needs only 2D boxes, a missing calibration is not a fault.
            is_needed = follow_id or self._geometry_provider.has_camera_info
            return WARN if is_needed else OK, f"no bearing or pose: {self._camera_model_problem}"
        transform_problem = self._get_transform_problem()
        if transform_problem:
            return WARN, transform_problem
        if follow_id in ranges:
            if self._frame_id_problem:
                return WARN, f"no pose for {follow_id}: {self._frame_id_problem}"
            if not isinstance(ranges[follow_id], Range):
                return WARN, f"no pose for {follow_id}: {ranges[follow_id]}"
        if range_status.depth_problem:
            return WARN, range_status.depth_problem
        if self.floor_frame_problem:
            return WARN, self.floor_frame_problem
        ranged_count = 0
        if not self._frame_id_problem:
            ranged_count = sum(isinstance(value, Range) for value in ranges.values())
        return OK, f"{ranged_count} of {len(ranges)} tracked targets have a range"
