"""Measures a target's scale change by image alignment, independently of the tracker's box size."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from ..core.box import Box
from .affine_box import AffineBox
from .patches import ensure_packed_layout, extract_patches

_PATCH_SIZE = 48  # pixels per side of the patch that is aligned
_WINDOW_SPANS = (1.5, 2.5, 4.0)  # box sizes per window; the first with enough texture is used
_MIN_GRADIENT_ENERGY = 12.0  # weighted mean of the squared gradient, in gray levels per pixel
_MAX_ITERATIONS = 5
_MAX_STEP = 0.06  # per iteration: in window sizes for translation, and as a logarithm for scale
_CONVERGED_STEP = 0.002
_ASPECT_PENALTY = 0.1  # ties horizontal to vertical scale, relative to the weight of the data
_DAMPING = 1e-4  # relative to the trace of the normal matrix
_RESIDUAL_NOISE = 4  # squared gray levels; the minimum scale of the Cauchy weights
_MIN_VALID_CORRELATION = 0.55  # at or below this, there is no estimate
_MIN_KEYFRAME_CORRELATION = 0.85  # below this, the keyframe is replaced
_MAX_KEYFRAME_LOG_SCALE = 0.1  # beyond this, it is replaced regardless of the correlation
_BORDER_WIDTH = 2  # pixels of a patch that are ignored, because the blur reads beyond its edge
_COLOR_BIN_COUNT = 8**3  # 3 bits of each channel
_EPSILON = 1e-3

# The coordinates of each pixel of a patch, from -0.5 to 0.5.
_PATCH_Y, _PATCH_X = (
    np.mgrid[:_PATCH_SIZE, :_PATCH_SIZE].astype(np.float32) + 0.5
) / _PATCH_SIZE - 0.5


class _Keyframe(NamedTuple):
    """The reference patch, flattened to P pixels."""

    window: Box  # in the image from which it was taken
    weights: np.ndarray  # (P,), with a sum of 1
    template: np.ndarray  # (P,) gray levels, minus their weighted mean
    variance: float  # of `template`, weighted
    jacobian: np.ndarray  # (4, P): with respect to x, y, log width and log height


class ScaleChangeEstimator:
    """Aligns a keyframe with each later image, in translation and scale, by Gauss-Newton steps.

    The window extends beyond the box, because an untextured target shows its scale only at its
    contour. A pixel's weight is high if it has the target's colors, or is next to one that does.
    No error accumulates while the keyframe is kept.

    Attributes:
        keyframe_count: the number of keyframes taken so far.
        log_aspect_change: the last change of log width, minus that of log height.
    """

    def __init__(self, image: np.ndarray, box: Box) -> None:
        self.keyframe_count = 1
        self.log_aspect_change = 0.0
        self._keyframe = _make_keyframe(image, box)
        self._window = self._keyframe.window  # aligned to the last image
        self._box_center = box.center

    def estimate_log_scale(self, image: np.ndarray, box: Box) -> float | None:
        """Return the change of the target's log height since the last image, or None on failure.

        Args:
            image: uint8 gray or BGR.
            box: the tracker's box in `image`. Its displacement initializes the alignment.
        """
        previous_window = self._window
        dx, dy = np.subtract(box.center, self._box_center).tolist()
        self._box_center = box.center
        window = previous_window._replace(x=previous_window.x + dx, y=previous_window.y + dy)
        window, correlation = _align_window(self._keyframe, image, window)
        log_scale = math.log(window.height / previous_window.height)
        self.log_aspect_change = math.log(window.width / previous_window.width) - log_scale

        log_scale_since_keyframe = math.log(window.height / self._keyframe.window.height)
        if (
            correlation < _MIN_KEYFRAME_CORRELATION
            or abs(log_scale_since_keyframe) > _MAX_KEYFRAME_LOG_SCALE
        ):
            self.keyframe_count += 1
            self._keyframe = _make_keyframe(image, box)
            window = self._keyframe.window
        self._window = window
        return log_scale if correlation > _MIN_VALID_CORRELATION else None


def _make_keyframe(image: np.ndarray, box: Box) -> _Keyframe:
    image_height, image_width = image.shape[:2]
    for span in _WINDOW_SPANS:
        window = Box.from_center(*box.center, span * box.width, span * box.height)
        window = window.clip_to_image(image_width, image_height)
        patch = _extract_window(image, window)
        gray = _convert_to_smoothed_gray(patch)
        weights = _compute_target_weights(patch, window, box)
        dx = cv2.Sobel(gray, -1, 1, 0, ksize=1, scale=0.5)
        dy = cv2.Sobel(gray, -1, 0, 1, ksize=1, scale=0.5)
        if weights @ (dx * dx + dy * dy).ravel() > _MIN_GRADIENT_ENERGY:
            break
    template = gray.ravel() - weights @ gray.ravel()
    variance = float(weights @ np.square(template))
    jacobian = _PATCH_SIZE * np.array([dx, dy, dx * _PATCH_X, dy * _PATCH_Y]).reshape(4, -1)
    return _Keyframe(window, weights, template, variance, jacobian)


def _align_window(keyframe: _Keyframe, image: np.ndarray, window: Box) -> tuple[Box, float]:
    """Return the aligned window, and its correlation with the keyframe before the last step."""
    for _ in range(_MAX_ITERATIONS):
        gray = _convert_to_smoothed_gray(_extract_window(image, window))
        step, correlation = _compute_gauss_newton_step(keyframe, gray.ravel())
        offset_x, offset_y, log_width, log_height = step.tolist()
        center_x, center_y = window.center
        window = Box.from_center(
            center_x - offset_x * window.width,
            center_y - offset_y * window.height,
            window.width * math.exp(-log_width),
            window.height * math.exp(-log_height),
        )
        if np.abs(step).max() < _CONVERGED_STEP:
            break
    return window, correlation


def _compute_gauss_newton_step(keyframe: _Keyframe, gray: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a robust step in (x, y, log width, log height), and the correlation before it."""
    weights = keyframe.weights
    values = gray - weights @ gray
    values *= math.sqrt((keyframe.variance + _EPSILON) / (weights @ np.square(values) + _EPSILON))
    residuals = values - keyframe.template
    squared_residuals = np.square(residuals)
    mean_squared_residual = float(weights @ squared_residuals)
    cauchy_scale = 2 * mean_squared_residual + _RESIDUAL_NOISE
    weighted_jacobian = keyframe.jacobian * (weights / (1 + squared_residuals / cauchy_scale))
    normal_matrix = weighted_jacobian @ keyframe.jacobian.T
    aspect_weight = _ASPECT_PENALTY * (normal_matrix[2, 2] + normal_matrix[3, 3])
    normal_matrix[2:, 2:] += aspect_weight * np.array([[1, -1], [-1, 1]])
    normal_matrix += _DAMPING * (normal_matrix.trace() + 1) * np.eye(4)
    step = np.linalg.solve(normal_matrix, weighted_jacobian @ residuals)
    correlation = 1 - mean_squared_residual / (2 * keyframe.variance + _EPSILON)
    return np.clip(step, -_MAX_STEP, _MAX_STEP), correlation


def _extract_window(image: np.ndarray, window: Box) -> np.ndarray:
    boxes = [AffineBox.from_box(window)]
    return extract_patches(ensure_packed_layout(image), boxes, (_PATCH_SIZE, _PATCH_SIZE))[0]


def _convert_to_smoothed_gray(patch: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY).astype(np.float32), (5, 5), 0)


def _compute_target_weights(patch: np.ndarray, window: Box, box: Box) -> np.ndarray:
    """Return flat pixel weights with a sum of 1, from the likelihood of each pixel's color."""
    # In half sides of the box, from its center.
    x = (_PATCH_X * window.width + window.center[0] - box.center[0]) * 2 / box.width
    y = (_PATCH_Y * window.height + window.center[1] - box.center[1]) * 2 / box.height
    target_kernel = np.maximum(1 - x**2 - y**2, 0).ravel()
    background_mask = (np.maximum(np.abs(x), np.abs(y)) > 1).ravel()
    bins = (patch >> 5).reshape(-1, 3) @ (64, 8, 1)
    target_histogram = _compute_normalized_histogram(bins, target_kernel)
    background_histogram = _compute_normalized_histogram(bins, background_mask)
    likelihood_by_bin = target_histogram / (target_histogram + background_histogram + _EPSILON)
    likelihood = likelihood_by_bin[bins].reshape(_PATCH_SIZE, _PATCH_SIZE).astype(np.float32)
    weights = np.square(cv2.dilate(cv2.blur(likelihood, (3, 3)), None)) + _EPSILON
    weights[:_BORDER_WIDTH] = weights[-_BORDER_WIDTH:] = 0
    weights[:, :_BORDER_WIDTH] = weights[:, -_BORDER_WIDTH:] = 0
    return (weights / weights.sum()).ravel()


def _compute_normalized_histogram(bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.bincount(bins, weights, _COLOR_BIN_COUNT) / (weights.sum() + _EPSILON)
