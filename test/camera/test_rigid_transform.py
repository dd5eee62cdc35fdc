"""Rigid transforms, against SciPy's rotations and REP 103."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lcrst_tracker import InputError, RigidTransform
from lcrst_tracker.camera.rigid_transform import BODY_FROM_OPTICAL, quaternion_from_yaw


def test_composition_and_inverse_agree_with_scipy():
    rng = np.random.default_rng(0)
    rotations = Rotation.random(2, rng)
    translations, point = rng.normal(size=(2, 3)), rng.normal(size=3)
    outer, inner = (
        RigidTransform.from_quaternion(translations[index], 3 * rotations[index].as_quat())
        for index in (0, 1)
    )
    expected = rotations[0].apply(rotations[1].apply(point) + translations[1]) + translations[0]
    composed = outer.compose(inner)
    assert composed.transform_point(point) == pytest.approx(expected)
    assert composed.inverse().transform_point(expected) == pytest.approx(point)


def test_body_from_optical_maps_right_down_forward_to_forward_left_up():
    assert BODY_FROM_OPTICAL.transform_point((1, 2, 3)) == pytest.approx((3, -1, -2))


def test_positive_yaw_is_counterclockwise():
    transform = RigidTransform.from_quaternion((0, 0, 0), quaternion_from_yaw(math.pi / 2))
    assert transform.transform_point((1, 0, 0)) == pytest.approx((0, 1, 0))


@pytest.mark.parametrize(
    ("translation", "quaternion", "expected_message"),
    [
        ((0, 0), (0, 0, 0, 1), "translation must be"),
        ((0, 0, 0), (0, 0, 1), "quaternion must be"),
        ((0, 0, 0), (0, 0, 0, 0), "quaternion must be"),
        ((0, 0, 0), (0, 0, math.nan, 1), "quaternion must be"),
    ],
)
def test_invalid_arguments_are_rejected(translation, quaternion, expected_message):
    with pytest.raises(InputError, match=expected_message):
        RigidTransform.from_quaternion(translation, quaternion)
