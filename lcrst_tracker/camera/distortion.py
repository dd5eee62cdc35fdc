"""The lens distortion models of `sensor_msgs/CameraInfo`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.errors import InputError, ProjectionError, make_unknown_name_error

_COEFFICIENT_COUNTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}
_MAX_NEWTON_ITERATIONS = 20
_NEWTON_TOLERANCE = 1e-8  # normalized image coordinates
_FINITE_DIFFERENCE_STEP = 1e-7  # normalized image coordinates


@dataclass(frozen=True)
class DistortionModel:
    """Lens distortion in normalized image coordinates, that is, on the plane z = 1.

    The point (x, y) is represented as the complex number w = x + iy, and is distorted to

        w (1 + a1 r^2 + a2 r^4 + ...) / (1 + b1 r^2 + ...) + 2 p r^2 + conj(p) w^2,   r = |w|.

    For a fisheye lens, r is the angle from the optical axis instead of its tangent.
    """

    numerator: tuple[float, ...]  # a1, a2, ...
    denominator: tuple[float, ...] = ()  # b1, b2, ...
    tangential: complex = 0j  # p, which is p2 + i p1 in OpenCV's notation
    is_fisheye: bool = False

    @classmethod
    def from_coefficients(
        cls, model_name: str, coefficients: Sequence[float]
    ) -> DistortionModel | None:
        """Create the model from a `CameraInfo`'s `distortion_model` and `d`.

        Args:
            model_name: "plumb_bob", "rational_polynomial" or "equidistant".
            coefficients: in OpenCV's order.

        Returns:
            None if the lens has no distortion.

        Raises:
            InputError: if the model is unknown or has too many coefficients.
        """
        is_fisheye = model_name == "equidistant"
        if not is_fisheye and not any(coefficients):
            return None
        if model_name not in _COEFFICIENT_COUNTS:
            raise make_unknown_name_error("distortion model", model_name, _COEFFICIENT_COUNTS)
        # Drivers pad with zeros, and some publish the rational coefficients as plumb_bob.
        max_count = _COEFFICIENT_COUNTS["equidistant" if is_fisheye else "rational_polynomial"]
        if any(coefficients[max_count:]):
            raise InputError(
                f"the distortion model {model_name} has {_COEFFICIENT_COUNTS[model_name]} "
                f"coefficients, not {len(coefficients)}"
            )
        padded_coefficients = (*coefficients, *[0.0] * max_count)[:max_count]
        if is_fisheye:
            return cls(padded_coefficients, is_fisheye=True)
        k1, k2, p1, p2, k3, k4, k5, k6 = padded_coefficients
        denominator = (k4, k5, k6) if any((k4, k5, k6)) else ()
        return cls((k1, k2, k3), denominator, tangential=complex(p2, p1))

    def distort(self, point: complex) -> complex:
        """Return the distorted position of `point`. Both are normalized image coordinates."""
        if self.is_fisheye and point:
            point = point * (math.atan(abs(point)) / abs(point))
        return self._apply_polynomial(point)

    def undistort(self, distorted_point: complex) -> complex:
        """Invert `distort` by Newton's method, which converges where OpenCV's iteration may not.

        Raises:
            ProjectionError: if no ray in front of the camera is distorted to `distorted_point`.
        """
        step = _FINITE_DIFFERENCE_STEP
        point = distorted_point
        for _ in range(_MAX_NEWTON_ITERATIONS):
            value = self._apply_polynomial(point)
            residual = value - distorted_point
            if abs(residual) < _NEWTON_TOLERANCE:
                break
            difference_x = self._apply_polynomial(point + step) - value
            difference_y = self._apply_polynomial(point + step * 1j) - value
            determinant = _cross_product(difference_x, difference_y)
            if not determinant > 0:  # the polynomial is not monotonic at this radius
                break
            cramer_numerator = complex(
                _cross_product(residual, difference_y), _cross_product(difference_x, residual)
            )
            point -= cramer_numerator * (step / determinant)

        radius = abs(point)
        has_converged = abs(residual) < _NEWTON_TOLERANCE
        is_mirrored = (point * distorted_point.conjugate()).real < -step
        is_behind_camera = self.is_fisheye and radius >= math.pi / 2
        if not has_converged or is_mirrored or is_behind_camera:
            raise ProjectionError(
                f"the normalized image point ({distorted_point.real:.2f}, "
                f"{distorted_point.imag:.2f}) is outside the field of view of the distortion model"
            )
        if self.is_fisheye and radius:
            return point * (math.tan(radius) / radius)
        return point

    def _apply_polynomial(self, point: complex) -> complex:
        squared_radius = point.real * point.real + point.imag * point.imag
        numerator = _evaluate_radial_series(self.numerator, squared_radius)
        denominator = _evaluate_radial_series(self.denominator, squared_radius)
        return (
            point * (numerator / denominator)
            + 2 * self.tangential * squared_radius
            + self.tangential.conjugate() * point * point
        )


def _evaluate_radial_series(coefficients: Sequence[float], squared_radius: float) -> float:
    """Return 1 + c1 r^2 + c2 r^4 + ... by Horner's method."""
    total = 0.0
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * squared_radius
    return 1 + total


def _cross_product(first: complex, second: complex) -> float:
    return first.real * second.imag - first.imag * second.real
