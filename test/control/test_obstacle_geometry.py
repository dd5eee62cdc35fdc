"""The swept footprint against a sampled path, and the floor's estimate against the true mount."""

import math

import numpy as np
import pytest
from obstacle_simulation import DEPTH_SAMPLER, make_depth_camera

from lcrst_tracker.camera.depth import DepthImage
from lcrst_tracker.camera.rigid_transform import BODY_FROM_OPTICAL
from lcrst_tracker.control.obstacles.depth_view import DepthView
from lcrst_tracker.control.obstacles.floor import FloorEstimator
from lcrst_tracker.control.obstacles.swept_path import CLEARANCE, find_contacts
from testbed.obstacles import Cuboid, make_camera_mount
from testbed.robot import MobileBase


@pytest.mark.parametrize("curvature", [0.0, 0.3, -0.3, 1.5, -1.5])
def test_free_distance_matches_a_sampled_path(curvature):
    lengths = np.arange(0, 1.5, 0.001)
    path = np.cumsum(np.exp(1j * curvature * lengths)) * 0.001
    swept_radius, contact_count = 0.25 + CLEARANCE, 0
    for x, y in np.random.default_rng(0).uniform((0, -1.5), (2, 1.5), (300, 2)):
        if math.hypot(x, y) > swept_radius:
            distance = find_contacts(np.array([complex(x, y)]), curvature, 0.25).free_distance
            contact_lengths = lengths[np.abs(path - complex(x, y)) < swept_radius]
            if len(contact_lengths) and contact_lengths[0] < 1.4:
                assert distance == pytest.approx(contact_lengths[0], abs=0.005)
                contact_count += 1
            else:
                assert distance > 1.39
    assert contact_count > 30


def create_view(camera, cuboids, estimator, mount=None):
    """Without a `mount`, the camera is not in TF."""
    depth = DepthImage.from_array(camera.render_depth(MobileBase(), cuboids))
    grid = DEPTH_SAMPLER.sample_depth(depth)
    return DepthView(grid, mount or BODY_FROM_OPTICAL, mount is not None, estimator, 1.0)


def get_nearest_x(view):
    return view.obstacles.positions.real.min(initial=math.inf)


@pytest.mark.parametrize(
    ("height", "tilt"), [(0.1, 0), (0.3, -10), (0.6, 0), (1.2, 0), (0.6, 20), (1.5, 50)]
)
def test_empty_floor_has_no_obstacles_without_tf(height, tilt):
    camera, estimator = make_depth_camera(height, tilt), FloorEstimator()
    for _ in range(20):
        assert get_nearest_x(create_view(camera, [], estimator)) == math.inf
    assert estimator.measured_plane.offset == pytest.approx(height, rel=0.05, abs=0.02)


@pytest.mark.parametrize("tilt_error", [-5, 5])
def test_error_in_the_mounts_tilt_makes_no_obstacles(tilt_error):
    mount = make_camera_mount(0.6, math.radians(15 + tilt_error))
    view = create_view(make_depth_camera(0.6, 15), [], FloorEstimator(), mount)
    assert get_nearest_x(view) == math.inf


@pytest.mark.parametrize("has_tf", [False, True])
def test_pitching_of_the_base_makes_no_obstacles(has_tf):
    estimator, mount = FloorEstimator(), make_camera_mount() if has_tf else None
    for tilt in [0, 0, 1, 3, 2, 0, -2, -1, 0, 0.5, 2, 0]:
        assert get_nearest_x(create_view(make_depth_camera(0.6, tilt), [], estimator, mount)) > 3


@pytest.mark.parametrize("tilt", [0, 20, 45])
@pytest.mark.parametrize("distance", [0.45, 0.8])
def test_wall_that_fills_the_view_is_not_the_floor(tilt, distance):
    camera, estimator = make_depth_camera(1.2, tilt), FloorEstimator()
    for _ in range(10):
        view = create_view(camera, [Cuboid(distance + 0.1, 0, 0.2, 9, 3)], estimator)
        assert len(view.obstacles.z) > 500


def test_platform_is_not_the_floor_although_it_fills_most_of_the_view():
    platform = Cuboid(2.1, 0, 2.0, 9, 0.3)
    view = create_view(make_depth_camera(0.8, 25), [platform], FloorEstimator())
    assert get_nearest_x(view) == pytest.approx(1.1, abs=0.05)
    assert view.obstacles.positions.real.max() > 2.5


@pytest.mark.parametrize("has_tf", [False, True])
def test_table_that_fills_the_view_does_not_replace_the_floor(has_tf):
    camera, estimator = make_depth_camera(1.2, 35), FloorEstimator()
    mount = camera.mount if has_tf else None
    if not has_tf:
        create_view(camera, [], estimator)
    for _ in range(10):
        view = create_view(camera, [Cuboid(1.8, 0, 3.2, 9, 0.75)], estimator, mount)
        assert len(view.obstacles.z) > 1000
