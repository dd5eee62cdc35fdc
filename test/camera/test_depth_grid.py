"""The reduction of a depth image to a grid."""

import math
from dataclasses import replace

import numpy as np
import pytest

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.camera.depth import DepthImage
from lcrst_tracker.camera.depth_grid import DepthGridSampler
from lcrst_tracker.camera.distortion import DistortionModel

CAMERA_MODEL = CameraModel.from_fov(640, 480, math.radians(69))


def sample_depth(values, camera=CAMERA_MODEL):
    height, width = values.shape
    return DepthGridSampler(camera, width, height).sample_depth(DepthImage.from_array(values))


def test_thin_lines_survive_and_speckle_does_not():
    values = np.full((480, 640), 3000, np.uint16)
    values[:, 101:105] = 1000
    values[301:305, 320:] = 2000
    values[50:58, 400:408] = 500
    depths = sample_depth(values).depths
    assert depths.min() == pytest.approx(1.0)
    assert np.count_nonzero(depths < 1.5) == 30
    assert np.count_nonzero(np.isclose(depths, 2.0)) == 20


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (0, "u2", math.nan),
        (65535, "u2", math.nan),
        (1500, ">u2", 1.5),
        (math.nan, "f4", math.nan),
        (math.inf, "f4", math.inf),
        (-math.inf, "f4", -math.inf),
        (1500.0, "f4", math.nan),  # millimeters instead of meters
    ],
)
def test_special_values_follow_rep_117(value, dtype, expected):
    np.testing.assert_allclose(sample_depth(np.full((48, 64), value, dtype)).depths, expected, 1e-6)


def test_grid_is_undistorted_for_depth_of_another_resolution():
    distortion = DistortionModel.from_coefficients("plumb_bob", [-0.3, 0.1, 0, 0, 0])
    camera = replace(CAMERA_MODEL, distortion=distortion)
    u, v = camera.project_point((0.6, 0.3, 1.0))
    values = np.full((240, 320), 3.0)
    values[round(v / 2) - 3 : round(v / 2) + 3, round(u / 2) - 3 : round(u / 2) + 3] = 1.0
    grid = sample_depth(values, camera)
    rows, columns = np.nonzero(grid.depths == 1)
    ray = grid.ray_x[columns].mean(), grid.ray_y[rows].mean()
    assert ray == pytest.approx((0.6, 0.3), abs=0.025)
