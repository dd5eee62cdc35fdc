"""Velocity commands, and dead reckoning from the commands that were sent."""

import math
from collections import deque
from typing import NamedTuple

_MAX_STEP_DURATION = 0.1  # seconds; a longer interval between commands counts as this
_HISTORY_DURATION = 12.0  # seconds; more than the largest `max_stamp_offset`


class VelocityCommand(NamedTuple):
    linear: float = 0.0  # m/s, forward
    angular: float = 0.0  # rad/s, counterclockwise

    def exceeds_speed(self, limit: float) -> bool:
        """Return whether the magnitude of either component is above `limit`."""
        return max(abs(self.linear), abs(self.angular)) > limit

    def clamp_speed(self, limit: float) -> "VelocityCommand":
        """Return the command with the magnitude of each component at most `limit`."""
        return VelocityCommand(
            linear=min(max(self.linear, -limit), limit),
            angular=min(max(self.angular, -limit), limit),
        )


STOP_COMMAND = VelocityCommand()


class Displacement(NamedTuple):
    distance: float  # meters, forward
    rotation: float  # radians, counterclockwise


class _MotionStep(NamedTuple):
    end_time: float
    distance: float
    rotation: float


class CommandHistory:
    """The motion that was commanded recently, assuming that the base follows each command."""

    def __init__(self) -> None:
        self.last_command = STOP_COMMAND
        self.heading = 0.0  # radians; the sum of all commanded rotations
        self._last_command_time = -math.inf
        self._steps: deque[_MotionStep] = deque()

    def add_command(self, command: VelocityCommand, now: float) -> None:
        """Record that `command` replaces `last_command` at `now`."""
        previous, duration = self.last_command, self.get_step_duration(now)
        if previous != STOP_COMMAND and duration:
            step = _MotionStep(now, previous.linear * duration, previous.angular * duration)
            self._steps.append(step)
            self.heading += step.rotation
        while self._steps and not 0 <= now - self._steps[0].end_time < _HISTORY_DURATION:
            self._steps.popleft()
        self.last_command = command
        self._last_command_time = now

    def get_step_duration(self, now: float) -> float:
        """Return the seconds for which `last_command` has applied, at most 0.1."""
        return min(max(now - self._last_command_time, 0.0), _MAX_STEP_DURATION)

    def compute_displacement(self, start_time: float) -> Displacement:
        """Return the motion from `start_time` until the last command."""
        steps = [step for step in self._steps if step.end_time > start_time]
        return Displacement(
            distance=sum(step.distance for step in steps),
            rotation=sum(step.rotation for step in steps),
        )

    def compute_heading(self, time: float) -> float:
        """Return the value that `heading` had at `time`."""
        return self.heading - self.compute_displacement(time).rotation
