"""Inputs for the tests of `lcrst_tracker.control`."""

import math

from lcrst_tracker.camera.rigid_transform import (
    BODY_FROM_OPTICAL,
    RigidTransform,
    quaternion_from_yaw,
)
from lcrst_tracker.control.observation import TargetBearing, TargetObservation, TargetPose
from lcrst_tracker.core.errors import TransformLookupError

STEP_DURATION = 0.05
START_TIME = 100.0
ALONG_OPTICAL_AXIS = (0.5, -0.5, 0.5, 0.5)  # the orientation of a pose straight ahead


class TransformTable:
    """A `TransformSource` with constant transforms, by (parent frame, child frame)."""

    def __init__(self, transforms=None):
        self.transforms = transforms or {}

    def lookup_transform(self, parent_frame, child_frame, stamp=None):
        if (parent_frame, child_frame) not in self.transforms:
            raise TransformLookupError(f"no TF from {child_frame} to {parent_frame}")
        return self.transforms[parent_frame, child_frame]


def make_robot_transforms(x=0.0, y=0.0, heading=0.0, camera_pan=0.0):
    """Return the TF of a base at this pose in odom, with a level camera at its origin."""
    odom_from_base = RigidTransform.from_quaternion((x, y, 0), quaternion_from_yaw(heading))
    base_from_body = RigidTransform.from_quaternion((0, 0, 0), quaternion_from_yaw(camera_pan))
    base_from_camera = base_from_body.compose(BODY_FROM_OPTICAL)
    return TransformTable(
        {
            ("odom", "base_link"): odom_from_base,
            ("base_link", "camera"): base_from_camera,
            ("odom", "camera"): odom_from_base.compose(base_from_camera),
        }
    )


def make_pose(time, right=0.0, ahead=3.0):
    return TargetPose(round(time * 1e9), "camera", (right, 0.0, ahead), ALONG_OPTICAL_AXIS)


def make_bearing(time, left_angle=0.0):
    direction = (-math.sin(left_angle), 0.0, math.cos(left_angle))
    return TargetBearing(round(time * 1e9), "camera", direction)


def make_observation(now, right=0.0, ahead=3.0, **fields):
    """Return the observation of a visible target in an image that was captured `now`."""
    observation = TargetObservation(
        now,
        stop_reason=None,
        is_visible=True,
        pose=make_pose(now, right, ahead),
        optical_frame="camera",
        capture_time=now,
        range=math.hypot(right, ahead),
    )
    return observation._replace(**fields)


def make_step_times(count, start_time=START_TIME):
    return [start_time + index * STEP_DURATION for index in range(count)]
