"""Draws tracks on an image, for the node's annotated topic, videos and report thumbnails."""

from __future__ import annotations

from collections.abc import Iterable

import cv2
import numpy as np

from ..core.box import Box
from ..core.estimate import State
from ..core.track import Track

Color = tuple[int, int, int]  # BGR
STATE_COLORS = {
    State.TRACKING: (80, 220, 60),
    State.COASTING: (0, 190, 255),
    State.LOST: (70, 70, 255),
}
_TEXT_COLOR = (0, 0, 0)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FONT_SCALE = 0.45
_LINE_THICKNESS_PX = 2
_CAPTION_PADDING_PX = 2
_REFERENCE_WIDTH_PX = 800  # lines and text are enlarged in proportion on wider images


def copy_as_bgr(image: np.ndarray) -> np.ndarray:
    """Return a writable (H, W, 3) BGR copy of a gray or BGR image."""
    if image.shape[2:] != (3,):
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    if image.strides[2] < 0:  # NumPy copies a view with reversed channels many times more slowly
        return cv2.cvtColor(image[..., ::-1], cv2.COLOR_RGB2BGR)
    return image.copy()


def draw_tracks(image: np.ndarray, tracks: Iterable[Track]) -> np.ndarray:
    """Return a BGR copy of `image` with each track's box and caption, in the color of its state."""
    canvas = copy_as_bgr(image)
    for track in tracks:
        estimate = track.estimate
        status = f"{estimate.score:.2f}" if estimate.seen else estimate.state.name.lower()
        caption_parts = (track.id, track.label, status, "followed" if track.followed else "")
        caption = " ".join(filter(None, caption_parts))
        draw_box(canvas, estimate.box, STATE_COLORS[estimate.state], caption)
    return canvas


def draw_box(canvas: np.ndarray, box: Box, color: Color, caption: str = "") -> None:
    """Draw `box` on the BGR `canvas`, with `caption` above it but always inside the image."""
    canvas_height, canvas_width = canvas.shape[:2]
    scale = max(1.0, canvas_width / _REFERENCE_WIDTH_PX)
    left, top = round(box.x), round(box.y)
    bottom_right = round(box.x + box.width) - 1, round(box.y + box.height) - 1
    cv2.rectangle(canvas, (left, top), bottom_right, color, round(_LINE_THICKNESS_PX * scale))
    if not caption:
        return
    font_scale, thickness = _FONT_SCALE * scale, round(scale)
    (text_width, ascent), descent = cv2.getTextSize(caption, _FONT, font_scale, thickness)
    caption_width = text_width + _CAPTION_PADDING_PX
    caption_height = ascent + descent + _CAPTION_PADDING_PX
    x = max(min(left, canvas_width - caption_width), 0)
    y = min(max(top, caption_height), canvas_height - 1)  # of the caption's bottom edge
    cv2.rectangle(canvas, (x, y - caption_height), (x + caption_width, y), color, cv2.FILLED)
    text_origin = x + 1, y - descent
    cv2.putText(
        canvas, caption, text_origin, _FONT, font_scale, _TEXT_COLOR, thickness, cv2.LINE_AA
    )
