"""A Kalman filter for a target's 3D position and velocity."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..camera.rigid_transform import RigidTransform

PROCESS_NOISE_DENSITY = 0.6  # m^2/s^3: growth rate of the velocity's variance, for a walking person
INITIAL_VELOCITY_STD = 0.7  # m/s
RESET_TIMEOUT = 1.0  # seconds without a measurement after which the velocity is unknown again
_UNKNOWN_POSITION_STD = 100.0  # meters

# The two blocks of the state vector.
_POSITION = slice(0, 3)
_VELOCITY = slice(3, 6)
_IDENTITY_3 = np.eye(3)


class TargetState(NamedTuple):
    """A snapshot of the filter. Its arrays are read-only, and later updates do not change them."""

    position: np.ndarray  # (3,) meters
    velocity: np.ndarray  # (3,) meters per second
    covariance: np.ndarray  # (6, 6) of the position and then the velocity


class ConstantVelocityKalmanFilter:
    """Times are in seconds, positions are (3,) in meters, and their covariances are (3, 3).

    Attributes:
        time: of the last measurement.
        covariance: (6, 6) of the position and then the velocity.
    """

    def __init__(self, time: float, position: np.ndarray, covariance: np.ndarray) -> None:
        """Start from a first measurement, with zero velocity."""
        self.time = time
        self._mean, self.covariance = _make_initial_state(position, covariance)

    @property
    def position(self) -> np.ndarray:
        return self._mean[_POSITION]

    @property
    def velocity(self) -> np.ndarray:
        return self._mean[_VELOCITY]

    def get_state(self) -> TargetState:
        """Return the estimate at the time of the last measurement."""
        mean, covariance = self._mean.copy(), self.covariance.copy()
        mean.flags.writeable = covariance.flags.writeable = False
        return TargetState(mean[_POSITION], mean[_VELOCITY], covariance)

    def predict_position(self, time: float) -> np.ndarray:
        """Extrapolate the position to `time`: never backwards, and by at most `RESET_TIMEOUT`."""
        return self.position + self.velocity * min(max(time - self.time, 0.0), RESET_TIMEOUT)

    def change_frame(self, new_from_old: RigidTransform) -> None:
        """Move the state to another frame, which is known only approximately.

        The next measurement then replaces the position, and does not change the velocity.
        """
        rotation = new_from_old.rotation
        covariance = np.zeros((6, 6))
        covariance[_POSITION, _POSITION] = _UNKNOWN_POSITION_STD**2 * _IDENTITY_3
        covariance[_VELOCITY, _VELOCITY] = (
            rotation @ self.covariance[_VELOCITY, _VELOCITY] @ rotation.T
        )
        position = new_from_old.transform_point(self.position)
        self._mean = np.concatenate([position, rotation @ self.velocity])
        self.covariance = covariance

    def update(self, time: float, position: np.ndarray, covariance: np.ndarray) -> None:
        """Add a measurement. One from the past, or after `RESET_TIMEOUT`, restarts the filter."""
        dt = time - self.time
        self.time = time
        if not 0 <= dt <= RESET_TIMEOUT:
            self._mean, self.covariance = _make_initial_state(position, covariance)
            return

        transition = np.eye(6)
        transition[_POSITION, _VELOCITY] = dt * _IDENTITY_3
        prior_mean = transition @ self._mean
        prior_covariance = transition @ self.covariance @ transition.T + _make_process_noise(dt)

        innovation = position - prior_mean[_POSITION]
        innovation_covariance = prior_covariance[_POSITION, _POSITION] + covariance
        gain = np.linalg.solve(innovation_covariance, prior_covariance[_POSITION]).T
        self._mean = prior_mean + gain @ innovation
        self.covariance = prior_covariance - gain @ prior_covariance[_POSITION]


def _make_initial_state(
    position: np.ndarray, position_covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    covariance = np.zeros((6, 6))
    covariance[_POSITION, _POSITION] = position_covariance
    covariance[_VELOCITY, _VELOCITY] = INITIAL_VELOCITY_STD**2 * _IDENTITY_3
    return np.concatenate([position, np.zeros(3)]), covariance


def _make_process_noise(dt: float) -> np.ndarray:
    """Return the (6, 6) covariance that a white-noise acceleration adds in `dt` seconds."""
    noise = np.empty((6, 6))
    noise[_POSITION, _POSITION] = dt**3 / 3 * _IDENTITY_3
    noise[_POSITION, _VELOCITY] = noise[_VELOCITY, _POSITION] = dt**2 / 2 * _IDENTITY_3
    noise[_VELOCITY, _VELOCITY] = dt * _IDENTITY_3
    return PROCESS_NOISE_DENSITY * noise
