"""The tracker, `pan_tilt` and a simulated head in a closed loop over DDS, in simulated time."""

import math
from collections import deque
from dataclasses import dataclass

from closed_loop import SimulatedClock
from follower_harness import FollowerClient
from rgbd_harness import CAMERA_FRAME, SECOND, RgbdTrackerClient, poll_until
from ros_harness import wait_until

# isort: split
import numpy as np
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.io.messages.header import make_header_msg
from lcrst_tracker.ros.types import get_message_class
from lcrst_tracker.simulation.textures import make_object_texture
from testbed.pan_tilt_head import SimulatedHead
from testbed.robot import Billboard, MobileBase, RgbdCamera

STEP_DURATION = 1 / 30
CAMERA_MODEL = CameraModel.from_fov(256, 192, np.radians(70))
TARGET_DISTANCE = 2.5  # meters
_COMMAND_TIMEOUT = 0.5  # seconds after which the inputs of a step are repeated


@dataclass
class HeadFaults:
    stamp_offset: float = 0.0  # seconds by which the stamps are early
    latency: float = 0.0  # seconds by which the images are late
    is_camera_frozen: bool = False
    has_nan_joint_state: bool = False
    ignores_commands: bool = False


class PanTiltLoop:
    """Angles are in radians. The camera is level, and the tilt joint is reported as zero.

    Attributes:
        faults: a test may change them between steps.
        commands: every `JointTrajectory`, after `subscribe_to_commands`.
    """

    def __init__(self, harness, faults=None, start_pan=0.0, noisy=True, **head_parameters):
        self.faults = faults or HeadFaults()
        self.commands = []
        self.follower = FollowerClient(harness, "pan_tilt", use_sim_time=True, **head_parameters)
        self._harness = harness
        self._noisy = noisy
        self._rgbd = RgbdTrackerClient(harness, use_sim_time=True)
        self._joint_publisher = harness.create_publisher(JointState, "joint_states")
        self._clock = SimulatedClock(harness, STEP_DURATION)
        self._head = SimulatedHead(start_pan)
        self._camera = RgbdCamera(CAMERA_MODEL, noisy=noisy)
        self._texture = make_object_texture(0)
        self._images_in_transit = deque()
        self._image = None  # the latest one that was captured

    @property
    def pan(self):
        return float(self._head.positions[0])

    def subscribe_to_commands(self):
        self.commands = self._harness.record_topic(JointTrajectory, "joint_trajectory")

    def start_following(self, target_angle):
        """Select the target, and return when the follower receives the tracker's heartbeat."""
        self._clock.advance_time()
        self._publish_joint_state()
        self.follower.wait_for_status(lambda status: "silent" not in status.message, 0)
        frame = self._capture_frame(target_angle)
        box = self._camera.project_billboard(*self._make_scene(target_angle))
        self._rgbd.calibrate_camera(CAMERA_MODEL, frame)
        assert self._rgbd.tracker.start_tracking(box, follow=True).success

    def run_steps(self, duration, get_target_angle, expects_command=True):
        """Return the pan error at each step. `get_target_angle` takes the time since this call."""
        errors = []
        for index in range(round(duration / STEP_DURATION)):
            target_angle = get_target_angle(index * STEP_DURATION)
            errors.append(abs(target_angle - self.pan))
            self._run_step(target_angle, expects_command)
        return np.array(errors)

    def run_until_command(self, target_angle):
        """Run steps with a still target until the follower has sent a command."""

        def has_command():
            self._run_step(target_angle, expects_command=False)
            return self.commands

        wait_until(has_command, "the first joint trajectory")

    def wait_for_status(self, text):
        """Return the follower's next diagnostic status whose message starts with `text`."""
        return self.follower.wait_for_status(lambda status: status.message.startswith(text))

    def _run_step(self, target_angle, expects_command):
        """Without `expects_command`, the step applies the commands that have arrived, if any."""
        start_index = len(self.commands)
        self._clock.advance_time()
        frame = self._capture_frame(target_angle)
        frames = self._generate_retries(frame)

        def publish_inputs():
            self._publish_joint_state()
            self._rgbd.tracker.publish_and_wait(next(frames))
            self.follower.wait_for_callbacks()

        def request_command():
            # Repeated if discovery is incomplete, or the heartbeat timed out on a loaded machine.
            publish_inputs()
            index = len(self.commands)
            return poll_until(lambda: len(self.commands) > index, _COMMAND_TIMEOUT)

        if expects_command:
            wait_until(request_command, "a joint trajectory")
        else:
            publish_inputs()
        if len(self.commands) > start_index and not self.faults.ignores_commands:
            (point,) = self.commands[-1].points
            pan, _ = point.positions
            self._head.set_command((pan, 0.0))
        self._head.advance_time(STEP_DURATION)

    def _generate_retries(self, frame):
        """Yield `frame`, and then copies with new noise, as equal ones would be a frozen stream."""
        yield frame
        is_live = self._noisy and not self.faults.is_camera_frozen
        rng = np.random.default_rng(0)
        while True:
            noise = rng.integers(2, size=frame.image.shape, dtype=np.uint8) if is_live else 0
            yield Frame.from_image(frame.image ^ noise, frame.stamp, CAMERA_FRAME)

    def _make_scene(self, target_angle):
        x, y = TARGET_DISTANCE * math.cos(target_angle), TARGET_DISTANCE * math.sin(target_angle)
        return MobileBase(heading=self.pan), Billboard(self._texture, x, y, elevation=0.1)

    def _capture_frame(self, target_angle):
        """Capture an image, and return the frame that is delivered now."""
        faults, images = self.faults, self._images_in_transit
        if self._image is None or not faults.is_camera_frozen:
            base, target = self._make_scene(target_angle)
            self._image, _ = self._camera.render_images(base, [target])
        delay_count = round(faults.latency / STEP_DURATION)
        images.append(self._image)
        while len(images) <= delay_count:
            # The scene was at rest before the first step.
            base, target = self._make_scene(target_angle)
            images.append(self._camera.render_images(base, [target])[0])
        age = delay_count * self._clock.step_nanoseconds + round(faults.stamp_offset * SECOND)
        return Frame.from_image(images.popleft(), self._clock.now - age, CAMERA_FRAME)

    def _publish_joint_state(self):
        """Publish the joints in another order than the commands have, and with an unrelated one."""
        message = JointState(
            header=make_header_msg(get_message_class, self._clock.now, ""),
            name=["tilt", "wheel", "pan"],
            position=[0.0, math.nan, math.nan if self.faults.has_nan_joint_state else self.pan],
        )
        self._joint_publisher.publish(message)
