"""Depth images from arrays, and the check that they are registered to the color images."""

import numpy as np
import pytest

from lcrst_tracker.camera.depth import DepthImage
from lcrst_tracker.camera.registration import find_registration_mismatch
from lcrst_tracker.core.box import Box
from lcrst_tracker.core.errors import InputError


@pytest.mark.parametrize(
    ("value", "dtype"), [(1500, "<u2"), (1500, ">u2"), (1.5, "f2"), (1.5, "f4"), (1.5, "f8")]
)
@pytest.mark.filterwarnings("error")
def test_array_is_uint16_millimeters_or_floating_point_meters(value, dtype):
    depth = DepthImage.from_array(np.full((24, 32), value, dtype))
    (cluster,) = depth.sample_roi(Box(10, 10, 30, 30), image_width=64, image_height=48).clusters
    assert cluster.z == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        (np.ones((4, 4), np.uint8), "not uint8"),
        (np.ones((4, 4), np.int32), "not int32"),
        (np.ones((4, 4, 3), np.float32), r"not float32 \(4, 4, 3\)"),
        (np.ones((0, 4), np.uint16), "empty"),
        ([[1.0]], "not list"),
    ],
)
def test_unsupported_array_is_rejected(values, expected_message):
    with pytest.raises(InputError, match=expected_message):
        DepthImage.from_array(values)


@pytest.mark.parametrize(
    ("frame_id", "size", "is_registered"),
    [
        ("camera", (320, 240), True),
        ("/camera", (1280, 960), True),
        ("", (640, 480), True),
        ("camera", (0, 0), True),
        ("infrared", (640, 480), False),
        ("camera", (848, 480), False),
    ],
)
def test_registration_needs_the_same_frame_and_aspect_ratio(frame_id, size, is_registered):
    mismatch = find_registration_mismatch(frame_id, size, "camera", (640, 480))
    assert (mismatch is None) == is_registered
