"""Accuracy, calibration and speed, computed from traces. An undefined metric is NaN."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .trace import MIN_MATCH_IOU, Trace

IOU_THRESHOLDS = np.linspace(0, 1, 21)
DISTANCE_THRESHOLDS = np.arange(51)  # pixels; each is equal to its index
_PRECISION_DISTANCE = 20  # pixels
_SUCCESS_IOU = 0.5
_CALIBRATION_BIN_COUNT = 10

Metrics = dict[str, float]  # by the keys of results.json


class ScoreCalibration(NamedTuple):
    """A reliability diagram: one element for each non-empty bin of the score."""

    mean_scores: np.ndarray
    match_fractions: np.ndarray  # fraction of the frames whose box matches the ground truth
    frame_counts: np.ndarray

    @property
    def expected_error(self) -> float:
        """The expected calibration error: the mean of |score - match fraction| over frames."""
        errors = np.abs(self.mean_scores - self.match_fractions)
        return float(np.average(errors, weights=self.frame_counts)) if errors.size else math.nan


def compute_metrics(trace: Trace) -> Metrics:
    """Return every metric of one trace.

    The first five use the best estimate in any state. `precision`, `recall` and `f` use only the
    boxes that are reported as tracked.
    """
    is_tracked, is_present = trace.is_tracked, trace.is_present
    is_true_positive = trace.is_true_positive
    ious = trace.ious[is_present]
    recall = compute_nanmean(is_true_positive[is_present])
    precision = compute_nanmean(is_true_positive[is_tracked & trace.is_labeled])
    if math.isnan(precision) and is_present.any():
        precision = 0.0  # the target was never reported as tracked
    update_ms = 1e3 * trace.update_seconds[~np.isnan(trace.update_seconds)]
    return {
        "auc": float(compute_success_curve(trace).mean()),
        "precision_20px": float(compute_precision_curve(trace)[_PRECISION_DISTANCE]),
        "success": compute_nanmean(ious > _SUCCESS_IOU),
        "overlap": compute_nanmean(ious),
        "centre_error": compute_nanmean(compute_center_errors(trace)),
        "precision": precision,
        "recall": recall,
        "f": _compute_f_score(precision, recall),
        "seen": compute_nanmean(is_tracked),
        "seen_while_absent": compute_nanmean(is_tracked[trace.is_absent]),
        "on_other_object": compute_nanmean(
            trace.is_on_other_object[is_tracked & trace.has_scene_truth]
        ),
        "identity_switches": count_identity_switches(trace),
        "losses": float(np.count_nonzero(is_tracked[:-1] & ~is_tracked[1:])),
        "update_ms": compute_nanmean(update_ms),
        "update_p99_ms": float(np.percentile(update_ms, 99)) if update_ms.size else math.nan,
    }


def count_identity_switches(trace: Trace) -> float:
    """Return how often the reported box moves to another object, or NaN if those are unlabeled.

    Each box on another object is compared with the last reported box that was on any labeled
    object. A return to the target is not a switch.
    """
    if not trace.has_scene_truth.any():
        return math.nan
    target_index = -1
    is_on_other_object = trace.is_on_other_object
    object_indices = np.where(is_on_other_object, trace.other_object_indices, target_index)
    object_indices = object_indices[is_on_other_object | trace.is_true_positive]
    has_changed = np.diff(object_indices, prepend=target_index) != 0
    return float(np.count_nonzero(has_changed & (object_indices != target_index)))


def compute_success_curve(trace: Trace) -> np.ndarray:
    """Return, for each of `IOU_THRESHOLDS`, the fraction of present frames with a higher IoU."""
    return _compute_column_means(trace.ious[trace.is_present, None] > IOU_THRESHOLDS)


def compute_precision_curve(trace: Trace) -> np.ndarray:
    """Return, for each of `DISTANCE_THRESHOLDS`, the fraction of present frames within it."""
    return _compute_column_means(compute_center_errors(trace)[:, None] <= DISTANCE_THRESHOLDS)


def compute_center_errors(trace: Trace) -> np.ndarray:
    """Return the distance in pixels to the ground-truth center, for each present frame."""
    differences = (trace.boxes - trace.truth_boxes)[trace.is_present]
    offset_x, offset_y = (differences[:, :2] + differences[:, 2:] / 2).T
    return np.hypot(offset_x, offset_y)


def compute_calibration(traces: Sequence[Trace]) -> ScoreCalibration:
    """Bin the scores of all labeled frames except each trace's first, whose box was given."""
    is_labeled = np.concatenate([trace.is_labeled[1:] for trace in traces])
    scores = np.concatenate([trace.scores[1:] for trace in traces])[is_labeled]
    is_match = np.concatenate([trace.ious[1:] for trace in traces])[is_labeled] > MIN_MATCH_IOU
    bins = np.clip(scores * _CALIBRATION_BIN_COUNT, 0, _CALIBRATION_BIN_COUNT - 1).astype(int)
    frame_counts = np.bincount(bins)
    is_used = frame_counts > 0
    return ScoreCalibration(
        mean_scores=np.bincount(bins, scores)[is_used] / frame_counts[is_used],
        match_fractions=np.bincount(bins, is_match)[is_used] / frame_counts[is_used],
        frame_counts=frame_counts[is_used],
    )


def average_metrics(samples: Sequence[Metrics]) -> Metrics:
    """Return the mean of each metric over the `samples` in which it is defined."""
    return {key: compute_nanmean([sample[key] for sample in samples]) for key in samples[0]}


def compute_nanmean(values: Iterable[float] | np.ndarray) -> float:
    """Return the mean of the values that are not NaN. With none, return NaN without a warning."""
    array = np.asarray(values, float)
    defined_values = array[~np.isnan(array)]
    return float(defined_values.mean()) if defined_values.size else math.nan


def _compute_f_score(precision: float, recall: float) -> float:
    if precision + recall == 0:
        return 0.0
    return 2 * precision * recall / (precision + recall)


def _compute_column_means(matrix: np.ndarray) -> np.ndarray:
    return matrix.mean(axis=0) if len(matrix) else np.full(matrix.shape[1], math.nan)
