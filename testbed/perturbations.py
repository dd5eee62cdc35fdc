"""Perturbed copies of real sequences: illumination changes, zooms, and gaps without the target.

A function that takes and returns `AnnotatedFrames` can be a `Sequence.transform`. One that changes
the images yields no depth, camera model, pose or detections, which would not fit them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, dropwhile, islice
from typing import NamedTuple

import cv2
import numpy as np

from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.core.box import Box
from lcrst_tracker.drawing.annotate import copy_as_bgr
from lcrst_tracker.evaluation.sequences import AnnotatedFrame, AnnotatedFrames, Sequence
from lcrst_tracker.pipeline.inputs import FrameInputs

from .inpainting import PatchInpainter


class IlluminationChange(NamedTuple):
    bgr_gains: tuple[float, float, float]
    noise_std: float = 0  # gray levels


class Framing(NamedTuple):
    """The camera's view of the target in `zoom_beyond_image`."""

    image_to_target_ratios: tuple[float, float]  # of their sizes, before and after the zoom
    aim_offset: float  # the camera points this fraction of the box's height below its center


class SceneCut(NamedTuple):
    """All three are numbers of frames."""

    start_index: int  # of the first frame of the other scene
    gap_length: int
    resume_index: int  # of the original frame that follows the gap


ILLUMINATION_CHANGES = {
    "half": IlluminationChange((0.5, 0.5, 0.5)),
    "bright": IlluminationChange((1.8, 1.8, 1.8)),
    "warm": IlluminationChange((0.88, 1.0, 1.12)),
    "dim, noisy": IlluminationChange((0.3, 0.3, 0.3), noise_std=5),
}
ILLUMINATION_CHANGE_INDEX = 20  # of the first changed frame
ILLUMINATION_FRAME_COUNT = 100

ZOOM_FRAME_COUNT = 60
_ZOOM_DURATION = 45  # frames; `zoom_to_target` then keeps its final scale
_MAX_TARGET_IMAGE_FRACTION = 0.7  # of the image's width or height, in `zoom_to_target`
FRAMINGS = {
    "truncated": Framing((2.0, 0.55), 0.1),  # from the chest to the shins
    "legs": Framing((2.0, 0.55), 0.275),  # the lower half
    "legs from the start": Framing((0.55, 0.55), 0.275),
}

GAP_START_INDEX = 60  # of the first frame without the target
GAP_FRAME_COUNT = 45
GAP_END_INDEX = GAP_START_INDEX + GAP_FRAME_COUNT  # exclusive
_POST_GAP_FRAME_COUNT = 40
_DEFAULT_SCENE_CUT = SceneCut(GAP_START_INDEX, GAP_FRAME_COUNT, resume_index=90)


def truncate_sequences(sequences: Iterable[Sequence], frame_count: int) -> list[Sequence]:
    """Return copies of the sequences that end after `frame_count` frames."""
    transform = partial(truncate_frames, frame_count)
    return [replace(sequence, transform=transform) for sequence in sequences]


def truncate_frames(frame_count: int, frames: AnnotatedFrames) -> AnnotatedFrames:
    return islice(frames, frame_count)


def skip_to_target(frames: AnnotatedFrames) -> AnnotatedFrames:
    """Drop the frames before the first ground-truth box."""
    return dropwhile(lambda annotated: _get_first_box(annotated) is None, frames)


def change_illumination(change_name: str, frames: AnnotatedFrames) -> AnnotatedFrames:
    """Apply one of `ILLUMINATION_CHANGES` as a step, from `ILLUMINATION_CHANGE_INDEX` on."""
    bgr_gains, noise_std = ILLUMINATION_CHANGES[change_name]
    rng = np.random.default_rng(0)
    for index, annotated in enumerate(islice(frames, ILLUMINATION_FRAME_COUNT)):
        image = annotated.frame.image
        if index >= ILLUMINATION_CHANGE_INDEX:
            _, green_gain, _ = bgr_gains
            image = cv2.transform(image, np.diag(bgr_gains if image.ndim == 3 else [green_gain]))
            if noise_std:
                noise = noise_std * rng.standard_normal(image.shape, np.float32)
                image = cv2.add(image, noise, dtype=cv2.CV_8U)
        yield annotated.with_image_only(image)


def zoom_to_target(zoom_factor: float, frames: AnnotatedFrames) -> AnnotatedFrames:
    """Enlarge the first target by `zoom_factor` and center it, as an approach at constant speed.

    If the target would outgrow the image, the zoom starts below 1, with a reflected border.
    """
    initial_box = None
    for index, annotated in enumerate(islice(frames, ZOOM_FRAME_COUNT)):
        box = _get_first_box(annotated)
        if box is None:
            continue
        initial_box = initial_box or box
        filling_zoom = _compute_filling_zoom(annotated, initial_box)
        initial_zoom = min(1.0, _MAX_TARGET_IMAGE_FRACTION * filling_zoom / zoom_factor)
        progress = min(index / _ZOOM_DURATION, 1.0)
        zoom = initial_zoom / (1 - progress * (1 - 1 / zoom_factor))
        center = np.add(box.center, progress * (_get_image_center(annotated) - box.center))
        yield _zoom_frame(annotated, zoom, translation=center - zoom * np.array(box.center))


def zoom_beyond_image(
    frames: AnnotatedFrames, framing: Framing = FRAMINGS["truncated"]
) -> AnnotatedFrames:
    """Zoom in until the border truncates half of the target, as a low robot camera does."""
    for index, annotated in enumerate(islice(frames, 2 * ZOOM_FRAME_COUNT)):
        box = _get_first_box(annotated)
        if box is None:
            continue
        size_ratio = np.interp(index, (0, ZOOM_FRAME_COUNT), framing.image_to_target_ratios)
        zoom = _compute_filling_zoom(annotated, box) / size_ratio
        aim_point = np.add(box.center, (0, framing.aim_offset * box.height))
        translation = _get_image_center(annotated) - zoom * aim_point
        yield _zoom_frame(annotated, zoom, translation)


def insert_scene_cut(
    other_sequence: Sequence,
    frames: AnnotatedFrames,
    cut: SceneCut = _DEFAULT_SCENE_CUT,
    post_gap_frame_count: int = _POST_GAP_FRAME_COUNT,
) -> AnnotatedFrames:
    """Show `other_sequence`, resized, during the gap, and then resume at a later frame."""
    originals = list(islice(frames, cut.resume_index + post_gap_frame_count))
    first = originals[0]
    image_size = first.frame.width, first.frame.height
    gap_frames = (
        _mark_absent(first.with_image_only(cv2.resize(frame.image, image_size)))
        for frame in islice(_loop_frames(other_sequence), cut.gap_length)
    )
    period = originals[1].frame.stamp - first.frame.stamp
    edited_frames = chain(originals[: cut.start_index], gap_frames, originals[cut.resume_index :])
    for index, annotated in enumerate(edited_frames):
        frame = replace(annotated.frame, stamp=index * period)
        yield AnnotatedFrame(index + 1, FrameInputs(frame), annotated.truth_boxes)


def inpaint_targets(frames: AnnotatedFrames) -> AnnotatedFrames:
    """Remove every target from the images during the gap."""
    inpainter = PatchInpainter()
    for index, annotated in enumerate(islice(frames, GAP_END_INDEX + _POST_GAP_FRAME_COUNT)):
        image = annotated.frame.image
        if GAP_START_INDEX <= index < GAP_END_INDEX:
            boxes = [box for box in annotated.truth_boxes.values() if box]
            image = inpainter.inpaint_boxes(copy_as_bgr(image), boxes)
            annotated = _mark_absent(annotated)
        yield annotated.with_image_only(image)


def _loop_frames(sequence: Sequence) -> Iterator[Frame]:
    """Repeat the recording without holding its images in memory."""
    while True:
        yield from sequence.open_source()


def _mark_absent(annotated: AnnotatedFrame) -> AnnotatedFrame:
    return annotated._replace(truth_boxes=dict.fromkeys(annotated.truth_boxes))


def _get_first_box(annotated: AnnotatedFrame) -> Box | None:
    return next((box for box in annotated.truth_boxes.values() if box), None)


def _get_image_center(annotated: AnnotatedFrame) -> np.ndarray:
    return np.array([annotated.frame.width, annotated.frame.height]) / 2


def _compute_filling_zoom(annotated: AnnotatedFrame, box: Box) -> float:
    """Return the zoom at which `box` spans the image's width or height."""
    return min(annotated.frame.width / box.width, annotated.frame.height / box.height)


def _zoom_frame(annotated: AnnotatedFrame, zoom: float, translation: np.ndarray) -> AnnotatedFrame:
    """Map each point p of the image and of the boxes to `zoom` * p + `translation`."""
    offset_x, offset_y = translation
    # Boxes have integer coordinates on pixel edges, and OpenCV has them on pixel centers.
    center_offset = (zoom - 1) / 2
    matrix = np.array([[zoom, 0, offset_x + center_offset], [0, zoom, offset_y + center_offset]])
    size = annotated.frame.width, annotated.frame.height
    image = cv2.warpAffine(annotated.frame.image, matrix, size, borderMode=cv2.BORDER_REFLECT)

    def zoom_box(box: Box) -> Box:
        x, y = offset_x + zoom * box.x, offset_y + zoom * box.y
        return Box(x, y, zoom * box.width, zoom * box.height).clip_to_image(*size)

    return annotated.with_image_only(image).map_boxes(zoom_box)
