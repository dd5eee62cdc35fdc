"""Short scenes of real people, with their ground truth."""

from functools import cache
from itertools import islice

import cv2
import numpy as np

from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.evaluation.sequences import find_sequences

FRAME_PERIOD_NS = 33_333_333


@cache
def read_annotated_images(directory, frame_count):
    """Return (image, box of the first target) for the first frames of a video."""
    (sequence,) = find_sequences([directory])
    return [
        (annotated.frame.image, next(iter(annotated.truth_boxes.values())))
        for annotated in islice(sequence.iter_frames(), frame_count)
    ]


def read_room_scene(data, frame_count=60):
    """A robot's view of one person who stands in front of it."""
    return read_annotated_images(data / "varied/oclrpf_room", frame_count)


def read_stranger_image(data, person_box, image_shape):
    """Return an image of another scene, in which a stranger is at `person_box`."""
    image, box = read_annotated_images(data / "varied/otb_Girl2", 1)[0]
    scale = person_box.height / box.height
    offset = np.subtract(person_box.center, np.multiply(scale, box.center))
    matrix = np.column_stack([scale * np.eye(2), offset])
    return cv2.warpAffine(image, matrix, image_shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def make_frame(image, index):
    return Frame.from_image(image, 10**9 + index * FRAME_PERIOD_NS, "camera")
