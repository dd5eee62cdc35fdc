"""Validation of a request to start targets. Each `InputError` names its cause."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..camera.frame import Frame
from ..core.box import validate_roi
from ..core.errors import InputError
from ..core.limits import check_text_length
from .frame_buffer import BufferedFrame, FrameBuffer
from .roi import Roi


def check_rois(rois: Sequence[Roi], follow: bool) -> None:
    """Check everything about the ROIs that does not depend on the image."""
    if not rois:
        raise InputError("the request has no ROI")
    if follow and len(rois) > 1:
        raise InputError(f"only one target can be followed, but the request has {len(rois)} ROIs")
    target_ids = set()
    for roi in rois:
        check_text_length("id", roi.id)
        check_text_length("label", roi.label)
        if roi.id and roi.id in target_ids:
            raise InputError(f"the id {roi.id!r} is given twice")
        target_ids.add(roi.id)
        if not 0 <= roi.real_height < math.inf:
            raise InputError(
                f"real_height must be in meters, or 0 if unknown, not {roi.real_height}"
            )


def clip_roi(roi: Roi, frame: Frame) -> Roi:
    """Clip `roi` to the frame. A vertically truncated box does not span `real_height`: clear it."""
    if roi.memory:
        return roi
    box = validate_roi(roi.box, frame.width, frame.height)
    _, is_truncated_y = box.get_truncated_axes(frame.width, frame.height)
    return roi._replace(box=box, real_height=0.0 if is_truncated_y else roi.real_height)


def resolve_request_frame(
    buffer: FrameBuffer, stamp: int | None, request_frame: Frame | None
) -> BufferedFrame:
    """Return the frame that a request's ROIs refer to.

    That is `request_frame` if given, or else the frame with this `stamp`, or else the latest one.
    """
    latest = buffer.latest
    if request_frame:
        width, height = request_frame.width, request_frame.height
        if latest and (width, height) != (latest.frame.width, latest.frame.height):
            raise InputError(
                f"the request's image is {width} x {height}, but the camera's images are "
                f"{latest.frame.width} x {latest.frame.height}"
            )
        # A buffered frame with the same stamp is no substitute: synchronized cameras share stamps.
        return buffer.make_external_entry(
            replace(request_frame, stamp=stamp or request_frame.stamp)
        )
    if latest is None:
        raise InputError("no image has been received yet")
    if not stamp:
        return latest
    entry = buffer.find_by_stamp(stamp)
    if entry is None:
        raise InputError(
            f"no image with stamp {stamp * 1e-9:.3f} is buffered, only "
            f"{buffer.format_stamp_range()}; send the image with the request, or a zero stamp "
            "for the latest image"
        )
    return entry
