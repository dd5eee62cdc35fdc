"""The controller with odometry and the camera's pose in TF."""

import math
from collections import deque

from closed_loop import ControllerLoop
from rgbd_harness import capture_rgbd
from tf_harness import RobotTfPublisher

# isort: split
import numpy as np
import pytest

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.simulation.textures import make_object_texture
from testbed.robot import CAMERA_HEIGHT, Billboard, MobileBase, TiltedRgbdCamera

STEP_DURATION = 0.05
LATENCY_STEP_COUNT = 2
CAMERA_MODEL = CameraModel.from_fov(320, 240, np.radians(75))


def compute_camera_pose(base, camera_xy, pan):
    """Return the planar pose of a camera that is mounted on `base`, as a `MobileBase`."""
    x, y = camera_xy
    cos, sin = math.cos(base.heading), math.sin(base.heading)
    return MobileBase(
        base.x + (x * cos - y * sin), base.y + (x * sin + y * cos), base.heading + pan
    )


@pytest.mark.parametrize(
    ("target_frame", "camera_xy", "pan", "tilt"),
    [("", (0, 0), 0, 0), ("odom", (0.2, 0.15), 0.25, 0.2)],
    ids=["launch defaults", "offset, panned and tilted camera"],
)
def test_distance_holds_behind_a_walking_target_that_stops_abruptly(
    harness, target_frame, camera_xy, pan, tilt
):
    camera, base = TiltedRgbdCamera(CAMERA_MODEL, tilt), MobileBase(-6.0)
    target = Billboard(make_object_texture(0), -4.6, 0.1, height=0.4, elevation=-0.2)
    tf = RobotTfPublisher(harness, (*camera_xy, CAMERA_HEIGHT), pan, tilt)
    loop = ControllerLoop(harness, STEP_DURATION, {"target_frame": target_frame}, max_speed=1.5)
    camera_pose = compute_camera_pose(base, camera_xy, pan)
    tf.publish_initial_odometry(base, loop.clock.now)
    frame, depth_mm = capture_rgbd(camera, camera_pose, [target], loop.clock.now)
    target_box = camera.project_billboard(camera_pose, target)
    loop.rgbd.follow_only(CAMERA_MODEL, frame, depth_mm, target_box)

    distances, delayed_captures = [], deque()
    for time in np.arange(0, 8, STEP_DURATION):
        target_speed = np.interp(time, [0, 1, 5.8, 6], [0, 1, 1, 0])
        target = target._replace(x=target.x + STEP_DURATION * target_speed)
        tf.publish_odometry(base, loop.clock.now)
        delayed_captures.append(capture_rgbd(camera, camera_pose, [target], loop.clock.now))
        if len(delayed_captures) > LATENCY_STEP_COUNT:
            loop.rgbd.publish_and_wait(*delayed_captures.popleft())
        loop.drive_base(base)
        camera_pose = compute_camera_pose(base, camera_xy, pan)
        distances.append(np.hypot(*camera_pose.to_optical_xz(target.x, target.y)))

    walking_distances = np.array(distances[60:116])  # from 3 s to 5.8 s
    print(
        f"\ndistance {walking_distances.min():.2f} to {walking_distances.max():.2f} m at 1 m/s; "
        f"nearest {min(distances):.2f} m"
    )
    assert np.abs(walking_distances - 1).max() <= 0.25
    assert min(distances) >= 0.7
    lateral_offset, _ = base.to_optical_xz(target.x, target.y)
    assert abs(lateral_offset) < 0.1, "the base, not the camera, must face the target"
