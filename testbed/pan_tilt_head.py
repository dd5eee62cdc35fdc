"""A pan-tilt head under a joint trajectory controller. Arrays are (pan, tilt), in radians."""

from __future__ import annotations

import numpy as np

from lcrst_tracker.control.pan_tilt_control_law import COMMAND_HORIZON


class SimulatedHead:
    """Interpolates linearly from its position to each command's, and then holds that position."""

    def __init__(self, pan: float = 0.0, servo_time_constant: float = 0.0) -> None:
        """`servo_time_constant` is the seconds by which the joints lag behind their setpoints."""
        self.positions = np.array([pan, 0.0])
        self._servo_time_constant = servo_time_constant
        self._setpoints = self.positions.copy()
        self._goals = self.positions.copy()
        self._remaining_time = 0.0

    def set_command(self, positions: tuple[float, float]) -> None:
        self._goals = np.array(positions)
        self._remaining_time = COMMAND_HORIZON

    def advance_time(self, duration: float) -> None:
        fraction = duration / max(self._remaining_time, duration)
        self._setpoints = self._setpoints + fraction * (self._goals - self._setpoints)
        self._remaining_time -= duration
        gain = duration / (duration + self._servo_time_constant)
        self.positions = self.positions + gain * (self._setpoints - self.positions)
