"""Orientation, size and covariance of a measurement, against SciPy and sampled errors."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.core.box import Box
from lcrst_tracker.localization.position import PositionMeasurement, compute_bearing
from lcrst_tracker.localization.range import Range, RangeSource

CAMERA = CameraModel.from_fov(640, 480, 1.5)


def make_measurement(box, z, sigma):
    bearing = compute_bearing(CAMERA, box)
    return PositionMeasurement(CAMERA, box, bearing, Range(z, sigma, RangeSource.DEPTH))


@pytest.mark.parametrize("center_u", [20, 320, 600])
def test_orientation_is_upright_and_faces_away_from_a_level_camera(center_u):
    measurement = make_measurement(Box.from_center(center_u, 100, 30, 60), z=3.0, sigma=0.2)
    base_from_optical = Rotation.from_euler("xyz", [-np.pi / 2, 0, -np.pi / 2])  # REP 103
    x, y, _ = base_from_optical.apply(measurement.position)
    angles = (base_from_optical * Rotation.from_quat(measurement.orientation)).as_euler("xyz")
    assert angles == pytest.approx([0, 0, np.arctan2(y, x)], abs=1e-9)
    assert np.linalg.norm(measurement.orientation) == pytest.approx(1)


@pytest.mark.parametrize("center_u", [20, 320, 600])
def test_size_is_the_box_size_times_range_over_focal_length(center_u):
    measurement = make_measurement(Box.from_center(center_u, 100, 30, 60), z=3.0, sigma=0.2)
    assert measurement.compute_size() == pytest.approx((3 * 30 / CAMERA.fx, 3 * 60 / CAMERA.fy))


def test_covariance_matches_that_of_sampled_errors():
    def make_perturbed_measurement(error_u=0.0, error_v=0.0, error_z=0.0):
        box = Box.from_center(560 + error_u, 100 + error_v, 40, 80)
        return make_measurement(box, z=3 + error_z, sigma=0.15)

    errors = np.random.default_rng(0).normal(size=(4000, 3)) * (0.12 * 40, 0.12 * 80, 0.15)
    positions = [make_perturbed_measurement(*error).position for error in errors]
    covariance = np.reshape(make_perturbed_measurement().compute_pose_covariance(), (6, 6))
    assert covariance[:3, :3] == pytest.approx(np.cov(positions, rowvar=False), rel=0.1)
    assert np.all(np.diag(covariance)[3:] > 3)
