"""Scalar functions that several parts of the long-term tracker use."""

import math

from ...features.affine_box import AffineBox


def clamp(value: float, minimum: float, maximum: float) -> float:
    return min(max(value, minimum), maximum)


def sigmoid(logit: float) -> float:
    """Return the probability for `logit`. This form cannot overflow."""
    return 0.5 + 0.5 * math.tanh(logit / 2)


def compute_ema_weight(dt: float, time_constant: float) -> float:
    """Return the weight of a new sample in an exponential moving average. Both are in seconds."""
    return -math.expm1(-dt / time_constant)


def compute_box_iou(first: AffineBox, second: AffineBox) -> float:
    """Return `Box.iou` of the two axis-aligned bounding boxes."""
    return first.box.iou(second.box)
