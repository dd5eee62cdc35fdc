"""The proportional control law of a differential-drive base, with velocity feedforward."""

from __future__ import annotations

import math
from typing import NamedTuple

from .command_history import CommandHistory, Displacement, VelocityCommand
from .settings import ControllerSettings

DEADBAND = 0.03  # meters and radians; a smaller error commands no motion
MAX_FULL_SPEED_RANGE_ERROR = 0.25  # relative range error above which `max_speed` is reduced
MAX_LATENCY_DISTANCE = 0.5  # meters that the base may travel during the latency allowance
FEEDFORWARD_GAIN = 0.72  # below 1, to leave a margin for a target that stops abruptly
MIN_FEEDFORWARD_SPEED = 0.2  # m/s; a slower target is treated as stationary


class ControlTarget(NamedTuple):
    """The target in the base's frame. Positions are (x, y) in meters: forward and left."""

    position: tuple[float, float]
    camera_position: tuple[float, float] = (0.0, 0.0)
    range_error: float | None = 0.0  # relative; None if `position` is only a direction
    radial_speed: float = 0.0  # m/s at which the target moves away, in the fixed frame


def compute_follow_command(
    settings: ControllerSettings,
    target: ControlTarget,
    commands: CommandHistory,
    now: float,
    distance: float,
    latency: float = 0.0,
) -> VelocityCommand:
    """Return the command that turns to `target` and, if it has a range, approaches it.

    Args:
        settings: the gains and limits.
        target: the latest measurement.
        commands: the commands sent so far, for latency compensation and the acceleration limit.
        now: seconds on the control clock.
        distance: meters to keep between the camera and the target.
        latency: seconds of the base's latest motion that the measurement may not include.
    """
    unobserved_motion = commands.compute_displacement(now - latency)
    heading_error = compute_heading_error(target, unobserved_motion)
    angular_speed = _compute_angular_speed(settings, heading_error)
    if target.range_error is None:
        return VelocityCommand(0.0, angular_speed)

    distance_error = compute_distance_error(target, distance) - unobserved_motion.distance
    linear_speed = 0.0
    if distance_error > DEADBAND:
        linear_speed = settings.speed_gain * distance_error
        if abs(target.radial_speed) > MIN_FEEDFORWARD_SPEED:
            linear_speed += FEEDFORWARD_GAIN * target.radial_speed
        linear_speed *= max(math.cos(heading_error), 0.0)

    uncertainty_limit = settings.max_speed / max(
        target.range_error / MAX_FULL_SPEED_RANGE_ERROR, 1.0
    )
    latency_limit = MAX_LATENCY_DISTANCE / latency if latency else math.inf
    max_speed_increase = settings.max_acceleration * commands.get_step_duration(now)
    acceleration_limit = commands.last_command.linear + max_speed_increase
    linear_speed = min(linear_speed, uncertainty_limit, latency_limit, acceleration_limit)
    return VelocityCommand(max(linear_speed, 0.0), angular_speed)


def compute_heading_error(target: ControlTarget, unobserved_motion: Displacement) -> float:
    """Return the radians counterclockwise to `target`, after motion that it does not include."""
    target_x, target_y = target.position
    return math.atan2(target_y, target_x) - unobserved_motion.rotation


def compute_distance_error(target: ControlTarget, distance: float) -> float:
    """Return the meters by which `target` is at least beyond `distance`, or 0 without a range."""
    if target.range_error is None:
        return 0.0
    measured_range = math.dist(target.position, target.camera_position)
    return measured_range / (1 + target.range_error) - distance


def compute_turn_command(settings: ControllerSettings, heading_error: float) -> VelocityCommand:
    """Return the command that turns in place by `heading_error` radians counterclockwise."""
    return VelocityCommand(0.0, _compute_angular_speed(settings, heading_error))


def _compute_angular_speed(settings: ControllerSettings, heading_error: float) -> float:
    speed = settings.turn_gain * heading_error if abs(heading_error) > DEADBAND else 0.0
    return math.copysign(min(abs(speed), settings.max_turn), speed)
