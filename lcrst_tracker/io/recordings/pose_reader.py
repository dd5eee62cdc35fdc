"""Camera poses from a bag's /tf and /tf_static, which are streamed alongside its frames."""

from __future__ import annotations

from ...camera.rigid_transform import RigidTransform
from ...core.errors import InputError, TransformError, TransformLookupError
from ..messages.header import stamp_to_nanoseconds
from .base import RecordedFrame, Role, Source
from .transform_tree import TransformTree

# How long after an image its transforms may have been recorded. A node waits for half as long.
_LOOKAHEAD_NS = 2 * 10**9


class CameraPoseReader:
    """Call it for the frames in recording order.

    Args:
        optical_frame: the camera's TF frame, if it is not the images' `frame_id`.
    """

    def __init__(self, source: Source, optical_frame: str = "") -> None:
        self._source = source
        self._optical_frame = optical_frame
        self._tree = TransformTree()
        self._messages = source.iter_auxiliary_messages({Role.TF, Role.TF_STATIC})
        self._next_message = next(self._messages, None)

    def read_pose(
        self, frame: RecordedFrame, parent_frame: str, parameter_name: str
    ) -> RigidTransform | None:
        """Return the pose of the optical frame in `parent_frame` at the stamp of `frame`.

        If there is none, warn once that `parameter_name` cannot be applied, and return None.
        """
        optical_frame = self._optical_frame or frame.frame_id
        while self._read_next_message(frame.record_time):
            pass
        while True:
            try:
                return self._tree.lookup_transform(parent_frame, optical_frame, frame.stamp)
            except TransformError as error:
                if not self._read_next_message(frame.record_time + _LOOKAHEAD_NS):
                    self._report_missing_pose(frame, parameter_name, error)
                    return None

    def _read_next_message(self, max_record_time: int) -> bool:
        """Add the next message to the tree unless it was recorded later; return whether it was."""
        recorded = self._next_message
        if recorded is None or recorded.record_time > max_record_time:
            return False
        for stamped in recorded.message.transforms:
            translation, rotation = stamped.transform.translation, stamped.transform.rotation
            try:
                self._tree.add_transform(
                    parent_frame=stamped.header.frame_id,
                    child_frame=stamped.child_frame_id,
                    stamp=stamp_to_nanoseconds(stamped.header.stamp),
                    translation=(translation.x, translation.y, translation.z),
                    quaternion=(rotation.x, rotation.y, rotation.z, rotation.w),
                    is_static=recorded.role is Role.TF_STATIC,
                )
            except InputError as error:
                self._source.add_warning(
                    f"ignoring invalid transforms: {error}", key=(Role.TF, InputError)
                )
        self._next_message = next(self._messages, None)
        return True

    def _report_missing_pose(
        self, frame: RecordedFrame, parameter_name: str, error: TransformError
    ) -> None:
        text = (
            f"ignoring {parameter_name} for each image without a camera pose, "
            f"first at stamp {frame.seconds:.3f}: {error}"
        )
        if not (self._optical_frame or frame.frame_id):
            text += "; the images have no frame_id, so set optical_frame"
        is_disconnected = isinstance(error, TransformLookupError)
        self._source.add_warning(text, key=(parameter_name, is_disconnected))
