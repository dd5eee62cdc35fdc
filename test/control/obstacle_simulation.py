"""The example controller and its obstacle guard on a simulated base, without ROS or a tracker."""

import math
from collections import deque

import numpy as np
from control_inputs import START_TIME, TransformTable, make_observation
from obstacle_scenarios import MAX_SPEED, TARGET_X, CourseRun, has_arrived

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.camera.depth import DepthImage
from lcrst_tracker.camera.depth_grid import MIN_GRID_INTERVAL_NS, DepthGridSampler
from lcrst_tracker.camera.rigid_transform import IDENTITY, RigidTransform
from lcrst_tracker.control.follow_controller import FollowController
from lcrst_tracker.control.obstacles.guard import ObstacleGuard
from lcrst_tracker.control.obstacles.sensors import SensorHeader
from lcrst_tracker.control.settings import ControllerSettings
from lcrst_tracker.control.target_history import TargetMotionHistory
from lcrst_tracker.core.errors import TransformLookupError
from testbed.obstacles import SimulatedDepthCamera, get_base_pose, make_camera_mount, make_figure
from testbed.robot import MobileBase

STEP_DURATION = 1 / 15  # seconds
CAMERA_MODEL = CameraModel.from_fov(184, 104, math.radians(69))
DEPTH_SAMPLER = DepthGridSampler(CAMERA_MODEL, CAMERA_MODEL.width, CAMERA_MODEL.height)


def make_depth_camera(height=0.6, tilt_degrees=0.0, forward=0.0, **options):
    mount = make_camera_mount(height, math.radians(tilt_degrees), forward)
    return SimulatedDepthCamera(CAMERA_MODEL, mount, **options)


class RobotTransforms(TransformTable):
    """Constant mounts, and the odometry of each stamp."""

    def __init__(self):
        super().__init__()
        self.odometry = {}

    def lookup_transform(self, parent_frame, child_frame, stamp=None):
        if parent_frame != "odom":
            return super().lookup_transform(parent_frame, child_frame)
        if stamp not in self.odometry:
            raise TransformLookupError("no odometry")
        mount = (
            IDENTITY if child_frame == "base_link" else self.transforms["base_link", child_frame]
        )
        return self.odometry[stamp].compose(mount)


class GuardSimulation:
    """Follows a person at `target_xy`. A test may change any public attribute between steps.

    Args:
        has_tf: whether TF has the sensors' mounts and odometry.
        base_height: meters of `base_link` above the floor.
    """

    def __init__(
        self, camera=None, scanner=None, has_tf=False, base_height=0.0, latency_steps=2, **settings
    ):
        self.camera, self.scanner = camera, scanner
        self.settings = ControllerSettings(**{"max_speed": MAX_SPEED} | settings)
        self.base = MobileBase()
        self.target_xy = (TARGET_X, 0.0)
        self.cuboids = []
        self.odometry_error = IDENTITY
        self.filter_depth = self.filter_scan = lambda data: data  # may return None, for no message
        self.stop_reason = None
        self.transforms = RobotTransforms()
        self.guard = ObstacleGuard(self.transforms)
        self._has_tf = has_tf
        self._controller = FollowController(self.transforms, self.guard)
        self._history = TargetMotionHistory()
        self._now = START_TIME
        self._latency_steps = latency_steps
        self._captures = deque()
        self._grid_stamp = 0
        base_from_floor = RigidTransform(np.eye(3), np.array([0, 0, -base_height]))
        self._camera_mount = camera.mount if camera and has_tf else make_camera_mount()
        if has_tf:
            mounts = self.transforms.transforms
            mounts["base_link", "camera"] = base_from_floor.compose(self._camera_mount)
            if scanner:
                mounts["base_link", "laser"] = base_from_floor.compose(scanner.mount)

    def run_step(self):
        self._now += STEP_DURATION
        self._captures.append(self._capture_sensors())
        if len(self._captures) <= self._latency_steps:
            return
        time, observation, depth_mm, scan = self._captures.popleft()
        header = SensorHeader(observation.pose.stamp, "camera", self._now, self._now - time)
        if depth_mm is not None and header.stamp - self._grid_stamp >= MIN_GRID_INTERVAL_NS:
            self._grid_stamp = header.stamp
            grid = DEPTH_SAMPLER.sample_depth(DepthImage.from_array(depth_mm))
            self.guard.depth_sensor.add_measurement(self.settings, header, grid)
        if scan is not None:
            header = header._replace(frame_id="laser")
            self.guard.scan_sensor.add_measurement(self.settings, header, scan)
        observation = observation._replace(now=self._now)
        command, self.stop_reason = self._controller.run_step(
            self.settings, observation, self._history
        )
        self.base.apply_command(*command, STEP_DURATION)

    def run_for(self, duration):
        for _ in range(round(duration / STEP_DURATION)):
            self.run_step()

    def run_course(self, course, max_duration=14.0):
        """Drive until the base arrives, and return the `CourseRun`."""
        run = CourseRun(course, STEP_DURATION, self.settings.robot_height)
        for _ in range(round(max_duration / STEP_DURATION)):
            run.update_obstacles(self.base)
            self.cuboids = run.cuboids
            self.run_step()
            if has_arrived(self.base):
                break
        return run

    def _capture_sensors(self):
        base_pose = get_base_pose(self.base)
        camera_pose = base_pose.compose(self._camera_mount)
        position = camera_pose.inverse().transform_point((*self.target_xy, 0.6))
        observation = make_observation(self._now)
        observation = observation._replace(pose=observation.pose._replace(position=tuple(position)))
        if self._has_tf:
            stamp = observation.pose.stamp
            self.transforms.odometry[stamp] = self.odometry_error.compose(base_pose)
        cuboids = [*self.cuboids, *make_figure(self.target_xy[0] + 0.11, self.target_xy[1])]
        depth_mm = scan = None
        if self.camera:
            depth_mm = self.filter_depth(self.camera.render_depth(self.base, cuboids))
        if self.scanner:
            scan = self.filter_scan(self.scanner.render_scan(self.base, cuboids))
        return self._now, observation, depth_mm, scan
