"""Simulates a robot that approaches a stationary target at up to 1.2 m/s, with at most one fault.

The camera has a field of view of 69 x 42 degrees and runs at 15 Hz.
"""

import enum
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from closed_loop import ControllerLoop
from fault_injection import CameraSample, freeze_camera
from rgbd_harness import CAMERA_FRAME
from ros_harness import wait_until

# isort: split
import cv2
import numpy as np

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.core.box import Box
from lcrst_tracker.io.recordings.source import open_source
from lcrst_tracker.pipeline.roi import Roi
from lcrst_tracker.simulation.textures import make_object_texture
from testbed.robot import Billboard, MobileBase, RgbdCamera
from testbed.textures import make_person_texture

STEP_DURATION = 1 / 15  # seconds
CAMERA_MODEL = CameraModel.from_fov(424, 240, np.radians(69))
FOLLOW_DISTANCE = 1.0  # meters; the controller's default
PERSON_HEIGHT = 1.75  # meters
TARGET_Y = 0.3  # meters to the left of the base, so that the controller turns at first
# Regions of the target, in fractions of its box.
WHOLE_TARGET = Box(0, 0, 1, 1)
TORSO = Box(0.2, 0.2, 0.6, 0.3)


class TargetType(enum.Enum):
    OBJECT = "object"
    DRAWN_PERSON = "drawn person"
    FILMED_PERSON = "filmed person"


@dataclass(frozen=True)
class ApproachScenario:
    target_type: TargetType = TargetType.OBJECT
    roi_region: Box = WHOLE_TARGET
    start_distance: float = 4.0  # meters
    duration: float = 6.0  # seconds
    has_depth: bool = True
    has_noise: bool = True
    focal_length_factor: float = 1.0  # the error of the published `camera_info`
    tracker_parameters: dict = field(default_factory=dict)
    # Seconds from the capture at a given time until the sample is published.
    get_delay: Callable[[float], float] = lambda time: 0.0

    # See `fault_injection`. By the default `fault_time`, the robot is at full speed.
    camera_fault: Callable[[CameraSample, CameraSample], CameraSample] | None = None
    process_fault: Callable[[ControllerLoop], None] | None = None
    fault_time: float = 1.2

    # The expected outcome.
    must_stop: bool = False  # the fault is detectable at once, and persists
    must_arrive: bool = True
    expected_log: str = ""  # in either node's log


class ApproachResult(NamedTuple):
    distances: np.ndarray  # meters from the base to the target, after each step
    speeds: np.ndarray  # m/s, after each step
    log: str  # of both nodes


def create_target(scenario, get_data_directory):
    """Return the target's `Billboard`. `get_data_directory` is called only for a filmed person."""
    x = scenario.start_distance
    if scenario.target_type is TargetType.OBJECT:
        return Billboard(make_object_texture(0), x, TARGET_Y)
    if scenario.target_type is TargetType.DRAWN_PERSON:
        texture = make_person_texture()
    else:
        texture = _load_filmed_person(get_data_directory())
    height, width = texture.shape[:2]
    return Billboard(texture, x, TARGET_Y, height=PERSON_HEIGHT, aspect_ratio=width / height)


def _load_filmed_person(data_directory):
    """Return a BGRA texture of a man in a plain dark shirt, from frame 400 of MOT16-11."""
    frames = enumerate(open_source(data_directory / "crowds" / "mot16_11"), 1)
    image = next(frame for number, frame in frames if number == 400).image
    crop = image[39:444, 193:359].copy()
    labels = np.zeros(crop.shape[:2], np.uint8)
    cv2.setRNGSeed(0)
    cv2.grabCut(crop, labels, (15, 8, 136, 389), None, None, 3, cv2.GC_INIT_WITH_RECT)
    alpha = 255 * (labels % 2)  # the odd labels are foreground and probable foreground
    return np.dstack([crop, alpha])[8:-8, 15:-15]


class ApproachSimulation:
    """One run of a scenario with the real tracker and controller."""

    def __init__(self, harness, scenario, target, **tracker_parameters):
        self._scenario = scenario
        self._target = target
        self._loop = ControllerLoop(
            harness,
            STEP_DURATION,
            scenario.tracker_parameters | tracker_parameters,
            require_obstacle_sensor=scenario.has_depth,
        )
        self._camera = RgbdCamera(CAMERA_MODEL, noisy=scenario.has_noise)
        self._base = MobileBase()
        self._last_valid_sample = self._capture_sample(0.0)
        self._delayed_samples = deque()

    def run_scenario(self):
        """Start following, drive for the scenario's duration, and return an `ApproachResult`."""
        scenario, loop = self._scenario, self._loop
        self._start_following()
        distances, speeds = [], []
        for time in np.arange(0, scenario.duration, STEP_DURATION):
            is_fault_step = abs(time - scenario.fault_time) < STEP_DURATION / 2
            self._delayed_samples.append(self._capture_with_fault(time))
            if is_fault_step and scenario.process_fault:
                scenario.process_fault(loop)
            self._publish_due_samples(time)
            if is_fault_step and scenario.must_stop and scenario.camera_fault:
                # Keep simulated time paused until the tracker's report has reached the controller.
                for _ in range(3):
                    loop.commands.wait_for_next_message()
            loop.drive_base(self._base)
            distances.append(np.hypot(*self._base.to_optical_xz(self._target.x, self._target.y)))
            speeds.append(self._base.linear_speed)
        log = loop.rgbd.tracker.process.read_log() + loop.controller.process.read_log()
        return ApproachResult(np.array(distances), np.array(speeds), log)

    def _start_following(self):
        scenario, loop = self._scenario, self._loop
        factor = scenario.focal_length_factor
        calibration = replace(
            CAMERA_MODEL, fx=factor * CAMERA_MODEL.fx, fy=factor * CAMERA_MODEL.fy
        )
        loop.rgbd.calibrate_camera(calibration, _make_frame(self._last_valid_sample))
        assert loop.rgbd.tracker.start_tracking(self._make_roi(), follow=True).success

        has_initial_fault = scenario.fault_time == 0
        starts_frozen = has_initial_fault and scenario.camera_fault is freeze_camera

        def is_controller_following():
            sample = self._last_valid_sample if starts_frozen else self._capture_sample(0.0)
            self._publish_sample(sample)
            # While time is paused, the acceleration limit allows only turning.
            return loop.rgbd.poses and any(command.twist.angular.z for command in loop.commands)

        wait_until(is_controller_following, "the controller to respond to the target")
        if (has_initial_fault or scenario.get_delay(0)) and not starts_frozen:
            # Let that valid pose expire before the base starts to move.
            for _ in range(10):
                loop.run_step()

    def _make_roi(self):
        scenario, region = self._scenario, self._scenario.roi_region
        whole = self._camera.project_billboard(self._base, self._target)
        box = Box(
            x=whole.x + region.x * whole.width,
            y=whole.y + region.y * whole.height,
            width=region.width * whole.width,
            height=region.height * whole.height,
        )
        if scenario.has_depth and scenario.target_type is TargetType.OBJECT:
            return Roi(box)
        return Roi(box, real_height=region.height * self._target.height)

    def _capture_sample(self, time):
        image, depth_mm = self._camera.render_images(self._base, [self._target])
        return CameraSample(
            time, self._loop.clock.now, image, depth_mm if self._scenario.has_depth else None
        )

    def _capture_with_fault(self, time):
        scenario, sample = self._scenario, self._capture_sample(time)
        if time < scenario.fault_time - STEP_DURATION / 2:
            self._last_valid_sample = sample
        elif scenario.camera_fault:
            return scenario.camera_fault(sample, self._last_valid_sample)
        return sample

    def _publish_due_samples(self, time):
        samples = self._delayed_samples
        while samples and samples[0].time + self._scenario.get_delay(samples[0].time) <= time:
            self._publish_sample(samples.popleft())

    def _publish_sample(self, sample):
        self._loop.rgbd.publish_in_any_order(_make_frame(sample), sample.depth_mm)


def _make_frame(sample):
    return Frame.from_image(sample.image, sample.stamp, CAMERA_FRAME)
