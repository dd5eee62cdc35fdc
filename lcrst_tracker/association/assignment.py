"""Matches detections to tracks by box overlap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from scipy.optimize import linear_sum_assignment

from ..core.box import Box
from ..core.detection import Detection
from ..core.track import Track

_OTHER_CLASS_DUPLICATE_IOU = 0.6  # above this, boxes of different classes are on one object
_MIN_PART_CONTAINMENT = 0.7  # fraction of the smaller box that lies inside the larger one


class Match(NamedTuple):
    track: Track
    detection: Detection


class Assignment(NamedTuple):
    matches: list[Match]
    unmatched_detections: list[Detection]  # in their original order


def assign_detections(
    tracks: Sequence[Track], detections: Sequence[Detection], min_iou: float
) -> Assignment:
    """Return the one-to-one matches with the highest total IoU.

    A match needs compatible labels and an IoU of at least `min_iou`.
    """
    if not tracks or not detections:
        return Assignment([], list(detections))

    def compute_affinity(track: Track, detection: Detection) -> float:
        iou = track.estimate.box.iou(detection.box)
        is_allowed = iou >= min_iou and are_labels_compatible(track.label, detection.label)
        return iou if is_allowed else 0.0

    affinity = [[compute_affinity(track, item) for item in detections] for track in tracks]
    rows, columns = linear_sum_assignment(affinity, maximize=True)
    matches = {
        column: Match(tracks[row], detections[column])
        for row, column in zip(rows, columns, strict=True)
        if affinity[row][column] > 0
    }
    unmatched = [detection for index, detection in enumerate(detections) if index not in matches]
    return Assignment(list(matches.values()), unmatched)


def are_labels_compatible(first: str, second: str) -> bool:
    """An empty label is an unknown class, which is compatible with every class."""
    return first == second or not first or not second


def is_duplicate_detection(detection: Detection, label: str, box: Box, min_iou: float) -> bool:
    """Return whether `detection` is the object with this `label` and `box` again.

    It may have another class, or cover a part of the object, or a whole of which `box` is a part.
    """
    iou = box.iou(detection.box)
    if not are_labels_compatible(label, detection.label):
        return iou > _OTHER_CLASS_DUPLICATE_IOU
    containment = box.intersection(detection.box).area / min(box.area, detection.box.area)
    return containment > _MIN_PART_CONTAINMENT or iou >= min_iou
