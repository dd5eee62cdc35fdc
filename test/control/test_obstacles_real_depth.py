"""Floor removal on a Kinect's depth, against the heights that motion capture gives.

The hand-held camera looks at a desk, and then past it at the floor.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.camera.depth import DepthImage
from lcrst_tracker.camera.depth_grid import DepthGridSampler
from lcrst_tracker.camera.rigid_transform import BODY_FROM_OPTICAL, RigidTransform
from lcrst_tracker.control.obstacles.depth_view import DepthView
from lcrst_tracker.control.obstacles.floor import FloorEstimator

CAMERA_MODEL = CameraModel(640, 480, fx=517.3, fy=516.5, cx=319.1, cy=255.8)
UNITS_PER_METER = 5000
MIN_FLOOR_BLOCK_COUNT = 100


class RealFrame(NamedTuple):
    grid: object
    mount: RigidTransform  # on a base that is on the floor and faces where the camera does
    heights: np.ndarray  # (H, W) meters above the floor, by motion capture


def load_frames(directory):
    """Rotate each image about the optical axis until it is upright, as on a robot."""
    poses = np.loadtxt(directory / "camera_poses.txt")
    sampler = DepthGridSampler(CAMERA_MODEL, 640, 480)
    for path in sorted((directory / "depth").iterdir()):
        pose = poses[np.abs(poses[:, 0] - float(path.stem)).argmin()]
        world_from_body = Rotation.from_quat(pose[4:]).as_matrix() @ BODY_FROM_OPTICAL.rotation.T
        _, pitch, roll = Rotation.from_matrix(world_from_body).as_euler("ZYX")
        warp = cv2.getRotationMatrix2D((CAMERA_MODEL.cx, CAMERA_MODEL.cy), -math.degrees(roll), 1)
        values = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        values = cv2.warpAffine(values, warp, (640, 480), flags=cv2.INTER_NEAREST)
        grid = sampler.sample_depth(DepthImage.from_array(values / UNITS_PER_METER))
        body = RigidTransform(Rotation.from_euler("y", pitch).as_matrix(), pose[1:4] * (0, 0, 1))
        drops = math.sin(pitch) + math.cos(pitch) * grid.ray_y[:, None]
        yield RealFrame(grid, body.compose(BODY_FROM_OPTICAL), pose[3] - grid.depths * drops)


@pytest.mark.parametrize("has_tf", [True, False])
def test_real_floor_is_removed_and_furniture_is_kept(data, has_tf):
    estimator, counts = FloorEstimator(), []
    for grid, mount, heights in load_frames(data / "rgbd" / "tum_fr1_rpy"):
        view = DepthView(grid, mount if has_tf else BODY_FROM_OPTICAL, has_tf, estimator, 2.0)
        is_in_range = grid.depths < 4
        is_floor = is_in_range & (heights < 0.05)
        if np.count_nonzero(is_floor) < MIN_FLOOR_BLOCK_COUNT:
            continue
        # Motion capture's heights are too coarse for the edges of objects on the floor.
        is_floor &= ~ndimage.binary_dilation(heights > 0.1)
        # A point's distance from the camera identifies its block.
        distances = grid.depths * np.sqrt(1 + grid.ray_x**2 + grid.ray_y[:, None] ** 2)
        camera_z = mount.translation[2] if has_tf else 0.0
        found = np.hypot(np.abs(view.obstacles.positions), view.obstacles.z - camera_z)
        is_obstacle = np.isclose(distances[..., None], found, rtol=0, atol=1e-6).any(axis=-1)
        is_furniture = is_in_range & (heights > 0.2)
        masks = is_floor, is_floor & is_obstacle, is_furniture, is_furniture & ~is_obstacle
        counts.append([np.count_nonzero(mask) for mask in masks])
    floor_count, false_count, furniture_count, missed_count = np.sum(counts, axis=0)
    print(
        f"\n{len(counts)} frames: {false_count} of {floor_count} floor blocks are obstacles, "
        f"and {missed_count} of {furniture_count} furniture blocks are not"
    )
    assert len(counts) >= 9
    assert false_count <= 0.002 * floor_count
    assert missed_count <= 0.002 * furniture_count
