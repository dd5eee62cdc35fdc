"""Transformed copies of a sequence, which give more videos to evaluate on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import cv2

from ..core.box import Box
from ..core.errors import make_unknown_name_error
from ..pipeline.inputs import FrameInputs
from .sequences import AnnotatedFrame, AnnotatedFrames, Sequence, SequenceTransform


def mirror_frames(frames: AnnotatedFrames) -> AnnotatedFrames:
    """Flip the images and the ground truth horizontally. No other input fits the result."""
    for annotated in frames:
        frame = annotated.frame
        mirrored = annotated.with_image_only(cv2.flip(frame.image, 1))
        yield mirrored.map_boxes(partial(_mirror_box, frame.width))


def _mirror_box(image_width: int, box: Box) -> Box:
    return box._replace(x=image_width - box.x - box.width)


def reverse_frames(frames: AnnotatedFrames) -> AnnotatedFrames:
    """Reverse the images and the ground truth, which are all held in memory.

    The frame numbers and stamps still increase. The other inputs have their own stamps, and are
    dropped.
    """
    originals = [annotated._replace(inputs=FrameInputs(annotated.frame)) for annotated in frames]
    for original, replacement in zip(originals, reversed(originals), strict=True):
        frame = replace(replacement.frame, stamp=original.frame.stamp)
        yield AnnotatedFrame(
            original.number,
            FrameInputs(frame),
            replacement.truth_boxes,
            scene_truth=replacement.scene_truth,
        )


def skip_alternate_frames(frames: AnnotatedFrames) -> AnnotatedFrames:
    """Drop every second image and keep the stamps, as when a slow computer skips frames.

    The depth images and detections that were read with a dropped image go with the next one.
    """
    skipped = None
    for index, annotated in enumerate(frames):
        if index % 2:
            skipped = annotated
        elif skipped is None:
            yield annotated
        else:
            yield annotated._replace(inputs=_merge_inputs(skipped, annotated))


def _merge_inputs(skipped: AnnotatedFrame, current: AnnotatedFrame) -> FrameInputs:
    depth_images = [
        *skipped.inputs.make_depth_images(skipped.frame),
        *current.inputs.make_depth_images(current.frame),
    ]
    detections = current.inputs.detections
    if detections is None:
        detections = skipped.inputs.make_detection_set(skipped.frame)
    return replace(current.inputs, depth=depth_images, detections=detections)


TRANSFORMS: dict[str, SequenceTransform] = {
    "mirrored": mirror_frames,
    "reversed": reverse_frames,
    "every-second": skip_alternate_frames,
}


def copies(sequences: Iterable[Sequence], kind: str) -> list[Sequence]:
    """Return a copy of each sequence, named NAME-KIND. `kind` is a key of `TRANSFORMS`."""
    if kind not in TRANSFORMS:
        raise make_unknown_name_error("kind of copy", kind, TRANSFORMS)
    return [
        replace(sequence, name=f"{sequence.name}-{kind}", transform=TRANSFORMS[kind])
        for sequence in sequences
    ]
