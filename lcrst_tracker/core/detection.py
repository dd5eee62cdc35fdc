"""The output of an object detector."""

from collections.abc import Sequence
from typing import NamedTuple

from .box import Box


class Detection(NamedTuple):
    box: Box
    label: str = ""  # the class; empty if unknown
    score: float = 1.0
    id: str = ""  # the detector's own id for the object, if it has one


class DetectionSet(NamedTuple):
    """All detections in one image."""

    stamp: int  # of the image, in nanoseconds
    detections: Sequence[Detection]
    frame_id: str = ""  # of the image; empty matches any camera
