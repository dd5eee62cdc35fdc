import math
from types import SimpleNamespace

import numpy as np
import pytest

from lcrst_tracker import Box, State
from lcrst_tracker.evaluation import metrics
from lcrst_tracker.evaluation.trace import Trace, compute_row_ious


def make_trace(boxes, truth_boxes, states=State.TRACKING.value, scores=1.0, is_labeled=True):
    """Each of the last three arguments is one value for all frames, or a value for each."""
    frame_count = len(boxes)
    return Trace(
        frame_numbers=np.arange(frame_count) + 1,
        times=np.full(frame_count, math.nan),
        boxes=np.array(boxes, float),
        states=np.full(frame_count, states),
        scores=np.full(frame_count, scores),
        ranges=np.full(frame_count, math.nan),
        update_seconds=np.full(frame_count, 0.002),
        is_labeled=np.full(frame_count, is_labeled),
        truth_boxes=np.array(truth_boxes, float),
        transition_reasons=np.zeros(0, str),
        has_scene_truth=np.full(frame_count, False),
        other_object_indices=np.full(frame_count, -1),
    )


def make_random_boxes(seed, count=500):
    """Return noisy boxes, and their ground truth."""
    rng = np.random.default_rng(seed)
    truth_boxes = rng.uniform([0, 0, 20, 20], [300, 200, 90, 90], (count, 4))
    noise = rng.normal(0, 1, (count, 4)) * rng.uniform(0, 30, (count, 1))
    return np.abs(truth_boxes + noise), truth_boxes


def rasterize_boxes(boxes, size):
    masks = np.zeros((len(boxes), size, size), bool)
    for mask, (x, y, width, height) in zip(masks, boxes, strict=True):
        mask[y : y + height, x : x + width] = True
    return masks


@pytest.mark.parametrize("seed", range(3))
def test_metrics_agree_with_got10k(seed):
    pytest.importorskip("got10k")
    from got10k.experiments.otb import ExperimentOTB

    boxes, truth_boxes = make_random_boxes(seed)
    ious, center_errors = ExperimentOTB._calc_metrics(None, boxes, truth_boxes)
    experiment = SimpleNamespace(nbins_iou=21, nbins_ce=51)
    success_curve, precision_curve = ExperimentOTB._calc_curves(experiment, ious, center_errors)
    expected = {
        "auc": success_curve.mean(),
        "precision_20px": precision_curve[20],
        "success": success_curve[10],
        "overlap": ious.mean(),
        "centre_error": center_errors.mean(),
    }

    trace = make_trace(boxes, truth_boxes)
    assert metrics.compute_success_curve(trace) == pytest.approx(success_curve)
    assert metrics.compute_precision_curve(trace) == pytest.approx(precision_curve)
    actual = metrics.compute_metrics(trace)
    assert {key: actual[key] for key in expected} == pytest.approx(expected)


def test_iou_equals_the_ratio_of_pixel_counts():
    first, second = np.random.default_rng(0).integers(0, 12, (2, 300, 4))
    first_masks, second_masks = rasterize_boxes(first, 24), rasterize_boxes(second, 24)
    intersections = (first_masks & second_masks).sum(axis=(1, 2))
    unions = (first_masks | second_masks).sum(axis=(1, 2))
    expected = pytest.approx(intersections / unions.clip(1))

    assert compute_row_ious(first, second) == expected
    offset = [7, 7, 0, 0]
    assert compute_row_ious(second * 0.3 - offset, first * 0.3 - offset) == expected
    assert [Box(*a).iou(Box(*b)) for a, b in zip(first, second, strict=True)] == expected


def test_iou_is_at_most_1_despite_rounding_and_0_for_nan():
    boxes, _ = make_random_boxes(seed=0)
    assert compute_row_ious(boxes, boxes).max() == 1
    assert not compute_row_ious(boxes, np.full_like(boxes, math.nan)).any()


def test_long_term_metrics_count_only_tracked_boxes_in_labeled_frames():
    correct, wrong, absent = [0, 0, 10, 10], [50, 0, 10, 10], [math.nan] * 4
    tracking, coasting, lost = State.TRACKING.value, State.COASTING.value, State.LOST.value
    actual = metrics.compute_metrics(
        make_trace(
            boxes=[correct, correct, wrong, correct, correct, correct, wrong],
            truth_boxes=[correct] * 3 + [absent] * 4,
            states=[tracking, coasting, tracking, tracking, tracking, lost, tracking],
            is_labeled=[True] * 6 + [False],
        )
    )
    assert (actual["precision"], actual["recall"], actual["losses"]) == (1 / 4, 1 / 3, 2)
    assert actual["f"] == pytest.approx(2 / 7)
    assert actual["success"] == 2 / 3  # the coasting box counts as the best estimate


def test_without_ground_truth_only_timing_and_state_metrics_are_defined():
    trace = make_trace([[0, 0, 9, 9]] * 3, np.full((3, 4), np.nan), is_labeled=False)
    actual = metrics.compute_metrics(trace)
    defined = {key: value for key, value in actual.items() if not math.isnan(value)}
    assert defined == {"seen": 1, "losses": 0, "update_ms": 2, "update_p99_ms": 2}


def test_calibration_error_is_low_for_calibrated_and_high_for_overconfident_scores():
    rng = np.random.default_rng(0)
    match_probabilities = rng.random(20000)
    is_miss = rng.random(len(match_probabilities)) > match_probabilities
    truth_boxes = np.tile([0, 0, 10, 10], (len(is_miss), 1))
    boxes = truth_boxes + np.outer(is_miss, [50, 0, 0, 0])

    calibrated = make_trace(boxes, truth_boxes, scores=match_probabilities)
    overconfident = make_trace(boxes, truth_boxes, scores=1.0)
    assert metrics.compute_calibration([calibrated]).expected_error < 0.02
    assert metrics.compute_calibration([overconfident]).expected_error == pytest.approx(
        0.5, abs=0.02
    )
