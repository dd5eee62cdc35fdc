"""The pan-tilt control law in a closed loop with an ideal tracker, in simulated time."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np
from control_inputs import START_TIME, STEP_DURATION

from lcrst_tracker.control.joint_history import JointPositions
from lcrst_tracker.control.observation import TargetBearing, TargetStatusReport
from lcrst_tracker.control.pan_tilt_control_law import PanTiltControlLaw
from lcrst_tracker.control.settings import PanTiltSettings
from lcrst_tracker.control.target_monitor import TargetMonitor
from testbed.pan_tilt_head import SimulatedHead

TICK_DURATION = 0.01  # seconds
HALF_FIELD_OF_VIEW = 35.0  # degrees
SETTINGS = PanTiltSettings(min_pan=-20.0, max_pan=20.0)


@dataclass
class HeadSimulation:
    """Times are seconds since the start. A test may change the fields between calls of `run`."""

    get_target_angles: object  # from a time to (pan, tilt) in degrees
    stamp_offset: float = 0.0  # by which the stamps are early
    latency: float = 0.0  # from an exposure to the arrival of its bearing
    latency_jitter: float = 0.0  # the largest addition to `latency`
    frame_rate: float = 30.0
    joint_state_rate: float = 50.0
    bearing_noise: float = 0.002  # standard deviation in radians; 0: a static image repeats
    is_frozen: bool = False
    executes_commands: bool = True
    settings: PanTiltSettings = SETTINGS
    head: SimulatedHead = field(default_factory=SimulatedHead)
    seed: int = 0

    def __post_init__(self):
        self.law = PanTiltControlLaw()
        self.time = 0.0
        self.output = None  # of the latest control step
        self.stop_causes = set()  # of all control steps in the latest call of `run`
        self._tick_count = 0
        self._monitor = TargetMonitor(lambda: self.time)
        self._rng = np.random.default_rng(self.seed)
        self._direction = None  # of the target in the latest image
        self._frames_in_transit = deque()

    def run(self, duration):
        """Return the angle in degrees between the target and the optical axis, at each tick."""
        errors = []
        self.stop_causes = set()
        for _ in range(round(duration / TICK_DURATION)):
            self._tick_count += 1
            self.time = self._tick_count * TICK_DURATION
            self.head.advance_time(TICK_DURATION)
            now, direction = START_TIME + self.time, self._compute_target_direction()
            errors.append(math.degrees(math.acos(min(direction[2], 1.0))))
            if self._is_due(self.joint_state_rate):
                positions = JointPositions(*self.head.positions)
                self.law.add_joint_state(self.settings, now, positions, now)
            if self._is_due(self.frame_rate):
                self._capture_frame(now, direction, is_visible=errors[-1] < HALF_FIELD_OF_VIEW)
            self._deliver_frames(now)
            if self._is_due(1 / STEP_DURATION):
                self._run_control_step(now)
        return np.array(errors)

    def _is_due(self, rate):
        cycles_per_tick = rate * TICK_DURATION + 1e-9
        count = self._tick_count
        return int(count * cycles_per_tick) > int((count - 1) * cycles_per_tick)

    def _compute_target_direction(self):
        """Return a unit vector in the optical frame."""
        target_pan, target_tilt = map(math.radians, self.get_target_angles(self.time))
        pan, tilt = self.head.positions
        forward = math.cos(target_tilt) * math.cos(target_pan - pan)
        left, down = math.cos(target_tilt) * math.sin(target_pan - pan), math.sin(target_tilt)
        cos, sin = math.cos(tilt), math.sin(tilt)
        return np.array([-left, down * cos - forward * sin, forward * cos + down * sin])

    def _capture_frame(self, now, direction, is_visible):
        previous = self._direction
        if not (self.is_frozen and previous is not None):
            self._direction = direction + self._rng.normal(0, self.bearing_noise, 3)
        is_static = previous is not None and np.abs(self._direction - previous).max() < 1e-5
        stamp = round((now - self.stamp_offset) * 1e9)
        bearing = TargetBearing(stamp, "camera", tuple(self._direction))
        arrival_time = now + self.latency + self._rng.uniform(0, self.latency_jitter)
        self._frames_in_transit.append(
            (arrival_time, bearing, is_visible or self.is_frozen, is_static)
        )

    def _deliver_frames(self, now):
        while self._frames_in_transit and self._frames_in_transit[0][0] <= now + 1e-9:
            _, bearing, is_visible, is_static = self._frames_in_transit.popleft()
            status = TargetStatusReport(bearing.stamp, "camera", "1", unchanged=is_static)
            self._monitor.add_status(status, now)
            self._monitor.add_visibility(is_visible)
            if is_visible:
                self._monitor.add_bearing(self.settings, bearing, now, now - bearing.stamp * 1e-9)

    def _run_control_step(self, now):
        observation = self._monitor.get_observation(self.settings, now)
        self.output = self.law.run_step(self.settings, observation, now)
        self.stop_causes.add(self.output.stop_reason and self.output.stop_reason.cause)
        if self.output.command and self.executes_commands:
            self.head.set_command(self.output.command)
