"""Selects the person who stands in front of the camera, for a start without a box."""

from collections.abc import Iterable

from ..core.detection import Detection
from ..core.errors import InputError
from ..inference.coco import PERSON

MIN_SCORE = 0.5  # of the detector
MIN_RELATIVE_HEIGHT = 0.3  # of the image's height
MAX_RELATIVE_OFFSET = 0.25  # of the image's width, between the centers of the box and the image
MAX_RIVAL_RATIO = 0.7  # of the second person's prominence to the first's
_MIN_RIVAL_SCORE = 0.3  # a detection that is too weak to be selected still prevents a selection


def select_frontal_person(detections: Iterable[Detection], width: int, height: int) -> Detection:
    """Return the most prominent person in an image of this size: the tallest and most central.

    Raises:
        InputError: if that person is not near and central, or another is almost as prominent.
    """

    def compute_offset(person: Detection) -> float:
        return abs(person.box.center[0] / width - 0.5)

    def compute_prominence(person: Detection) -> float:
        return person.box.height * (1 - compute_offset(person))

    people = [item for item in detections if item.label == PERSON and item.score > _MIN_RIVAL_SCORE]
    if not people:
        raise InputError("no person is detected in the image")
    best, *others = sorted(people, key=compute_prominence, reverse=True)
    relative_height = best.box.height / height
    if relative_height < MIN_RELATIVE_HEIGHT:
        raise InputError(
            f"no person is near enough: the most prominent fills {relative_height:.0%} of the "
            f"image's height, and {MIN_RELATIVE_HEIGHT:.0%} is required"
        )
    if compute_offset(best) > MAX_RELATIVE_OFFSET:
        raise InputError("the nearest person is not in the central half of the image")
    if others and compute_prominence(others[0]) > MAX_RIVAL_RATIO * compute_prominence(best):
        raise InputError("two people are about equally near and central; one must step forward")
    if best.score < MIN_SCORE:
        raise InputError(
            f"the detector's score for the person in front is {best.score:.2f}, below {MIN_SCORE:g}"
        )
    return best
