"""The images of the report's events."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import cv2
import numpy as np

from ...camera.frame import Frame
from ...core.box import Box
from ...core.errors import InputError
from ...drawing.annotate import copy_as_bgr, draw_box
from ...io.recordings.base import suppress_warning_log
from ..sequences import Sequence
from .events import ReportEvent

_THUMBNAIL_SIZE = (320, 240)  # width, height
_CONTEXT_FACTOR = 1.5  # size of the crop, relative to the region that contains the boxes
_MAX_ZOOM = 2.0  # unless the whole image is smaller than the crop
_JPEG_QUALITY = 80


def add_thumbnails(sequence: Sequence, events: Iterable[ReportEvent]) -> None:
    """Read `sequence` again, and set `thumbnail_jpeg` of each event whose frame is readable."""
    events_by_frame = defaultdict(list)
    for event in events:
        events_by_frame[event.frame_number].append(event)
    with suppress(InputError, OSError), suppress_warning_log():
        frames: Iterable[tuple[int, Frame]]
        if sequence.transform:
            frames = ((annotated.number, annotated.frame) for annotated in sequence.iter_frames())
        else:
            frames = sequence.open_source().iter_frames(set(events_by_frame))
        for frame_number, frame in frames:
            for event in events_by_frame.get(frame_number, ()):
                event.thumbnail_jpeg = _render_thumbnail(frame.image, event)


def _render_thumbnail(image: np.ndarray, event: ReportEvent) -> bytes:
    """Crop the image around the boxes, so that a small target stays recognizable."""
    image_size = np.array([image.shape[1], image.shape[0]])
    thumbnail_size = np.array(_THUMBNAIL_SIZE)
    boxes = np.array([box for box, _ in event.boxes])
    top_left = np.clip(boxes[:, :2].min(axis=0), 0, image_size)
    bottom_right = np.clip((boxes[:, :2] + boxes[:, 2:]).max(axis=0), 0, image_size)

    required_scales = _CONTEXT_FACTOR * (bottom_right - top_left) / thumbnail_size
    crop_scale = max(required_scales.max(), 1 / _MAX_ZOOM)
    crop_size = np.minimum(np.ceil(thumbnail_size * crop_scale), image_size).astype(int)
    centered_origin = (top_left + bottom_right - crop_size) / 2
    left, top = np.clip(centered_origin, 0, image_size - crop_size).astype(int)
    crop_width, crop_height = crop_size
    crop = copy_as_bgr(image[top : top + crop_height, left : left + crop_width])

    zoom = min(thumbnail_size / crop_size)
    canvas = cv2.resize(
        crop,
        tuple(max(round(side * zoom), 1) for side in crop_size),
        interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC,
    )
    for box, color in event.boxes:
        draw_box(canvas, Box(*np.subtract(box, (left, top, 0, 0)) * zoom), color)
    _, jpeg = cv2.imencode(".jpg", canvas, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))
    return jpeg.tobytes()
