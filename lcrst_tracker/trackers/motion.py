"""Predicts the position of a box in the image."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

from ..features.affine_box import AffineBox

_MAX_CONTINUOUS_DISPLACEMENT = 2  # box sizes


class VelocitySmoothing(enum.Enum):
    """How `ConstantVelocityModel.update` estimates the velocity."""

    # An exponential moving average of the velocities between updates, starting at 0. It is reset
    # by a re-detection.
    MOVING_AVERAGE = enum.auto()
    # The ratio of exponentially weighted sums of displacement and time. It has no bias towards 0
    # after the first update, so it suits long time constants.
    WEIGHTED_DISPLACEMENT = enum.auto()


class MotionParameters(NamedTuple):
    smoothing: VelocitySmoothing = VelocitySmoothing.MOVING_AVERAGE
    smoothing_time_constant: float = 0.05  # seconds over which the velocity is averaged
    damping_time_constant: float = 0.4  # seconds in which the velocity decays without updates


class ConstantVelocityModel(NamedTuple):
    """A damped constant-velocity model of a box's center. Its methods return new models.

    The damping bounds the predicted displacement, however long the time between updates is.
    Vectors are complex numbers x + iy, in pixels.
    """

    box: AffineBox  # at the last update
    parameters: MotionParameters = MotionParameters()
    time_since_update: float = 0.0  # seconds
    velocity_at_update: complex = 0j  # per second
    displacement_sum: complex = 0j  # the two sums of WEIGHTED_DISPLACEMENT
    duration_sum: float = 0.0

    @property
    def velocity(self) -> tuple[float, float]:
        """The damped velocity (x, y) at the current time, in pixels per second."""
        decay = math.exp(-self.time_since_update / self.parameters.damping_time_constant)
        velocity = self.velocity_at_update * decay
        return velocity.real, velocity.imag

    def predict_box(self, velocity_gain: float = 1.0) -> AffineBox:
        """Return the box at the current time, with the velocity scaled by `velocity_gain`."""
        time_constant = self.parameters.damping_time_constant
        max_displacement = velocity_gain * self.velocity_at_update * time_constant
        displacement = max_displacement * -math.expm1(-self.time_since_update / time_constant)
        return self.box.with_center(self.box.x + displacement.real, self.box.y + displacement.imag)

    def advance(self, dt: float) -> ConstantVelocityModel:
        """Return the model `dt` seconds later."""
        return self._replace(time_since_update=self.time_since_update + dt)

    def with_box(self, box: AffineBox) -> ConstantVelocityModel:
        """Return the model with its last measurement replaced by `box`, and the same velocity."""
        return self._replace(box=box)

    def update(self, box: AffineBox) -> ConstantVelocityModel:
        """Return the model after measuring `box` at the current time."""
        displacement = complex(box.x - self.box.x, box.y - self.box.y)
        if self.parameters.smoothing is VelocitySmoothing.MOVING_AVERAGE:
            velocity = self._average_velocity(box, displacement)
            return ConstantVelocityModel(box, self.parameters, velocity_at_update=velocity)
        decay = math.exp(-self.time_since_update / self.parameters.smoothing_time_constant)
        displacement_sum = decay * self.displacement_sum + displacement
        duration_sum = decay * self.duration_sum + self.time_since_update
        return ConstantVelocityModel(
            box,
            self.parameters,
            velocity_at_update=displacement_sum / duration_sum if duration_sum else 0j,
            displacement_sum=displacement_sum,
            duration_sum=duration_sum,
        )

    def _average_velocity(self, box: AffineBox, displacement: complex) -> complex:
        parameters, dt, velocity = self.parameters, self.time_since_update, self.velocity_at_update
        is_long_gap = dt > parameters.damping_time_constant + parameters.smoothing_time_constant
        if is_long_gap and is_position_jump(self.box, box):
            return 0j
        if dt <= 0:
            return velocity
        weight = -math.expm1(-dt / parameters.smoothing_time_constant)
        return velocity + weight * (displacement / dt - velocity)


def is_position_jump(previous_box: AffineBox, box: AffineBox) -> bool:
    """Return whether `box` is too far from `previous_box` for the path between them to be known."""
    return previous_box.get_distance_to(box) > _MAX_CONTINUOUS_DISPLACEMENT * box.size
