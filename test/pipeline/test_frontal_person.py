"""Which person a start without a box selects, in a 640 x 480 image."""

import pytest

from lcrst_tracker import Box, Detection, InputError
from lcrst_tracker.pipeline.frontal_person import select_frontal_person


def make_detection(center_x, height, score=0.9, label="person"):
    return Detection(Box.from_center(center_x, 240, height / 3, height), label, score)


def test_near_central_person_is_preferred_to_bystanders_and_objects():
    expected = make_detection(340, 400)
    others = [make_detection(300, 150), make_detection(20, 400), make_detection(320, 450, 1, "bed")]
    assert select_frontal_person([*others, expected], 640, 480) == expected


@pytest.mark.parametrize(
    ("detections", "message"),
    [
        ([make_detection(320, 400, label="chair")], "no person is detected"),
        ([make_detection(320, 100)], "near enough"),
        ([make_detection(60, 400)], "central half"),
        ([make_detection(250, 400), make_detection(400, 360, score=0.4)], "two people"),
        ([make_detection(320, 400, score=0.4), make_detection(320, 160)], "score"),
    ],
)
def test_uncertain_selection_is_refused(detections, message):
    with pytest.raises(InputError, match=message):
        select_frontal_person(detections, 640, 480)
