"""A follower's TF lookups. A follower also runs where tf2_ros is not installed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rclpy.node import Node

from ...camera.rigid_transform import IDENTITY, RigidTransform
from ...core.errors import TransformLookupError

if TYPE_CHECKING:
    from ..transforms import TransformBuffer

MAX_EXTRAPOLATION_TIME = 0.2  # seconds after TF's latest transform


class TfTransformSource:
    """Implements `control.transforms.TransformSource` with the node's TF buffer."""

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._buffer = _create_transform_buffer(node)

    def lookup_transform(
        self, parent_frame: str, child_frame: str, stamp: int | None = None
    ) -> RigidTransform:
        """Return the transform at `stamp` in nanoseconds, or now. Raises `TransformError`."""
        if parent_frame == child_frame:
            return IDENTITY
        if self._buffer is None:
            raise TransformLookupError(
                f"no TF from {child_frame} to {parent_frame}: tf2_ros is not installed"
            )
        if stamp is None:
            stamp = self._clock.now().nanoseconds
        return self._buffer.lookup_extrapolated_transform(
            parent_frame, child_frame, stamp, MAX_EXTRAPOLATION_TIME
        )


def _create_transform_buffer(node: Node) -> TransformBuffer | None:
    try:
        from ..transforms import TransformBuffer
    except ImportError:
        return None
    return TransformBuffer(node)
