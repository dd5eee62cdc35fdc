"""The frames that the report shows for each target: losses, reacquisitions and worst frames."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ...core.box import Box
from ...drawing.annotate import Color
from ..trace import MIN_MATCH_IOU, Trace, compute_row_ious

_WORST_FRAME_COUNT = 4  # for each target
_TRUTH_COLOR = (255, 255, 255)


@dataclass
class ReportEvent:
    frame_number: int
    title: str
    boxes: list[tuple[Box, Color]]
    caption: str
    thumbnail_jpeg: bytes = b""  # empty if the frame cannot be read, as with saved results alone


def list_transitions(trace: Trace, color: Color) -> list[ReportEvent]:
    """Return an event for each loss and reacquisition. A loss shows the last tracked box."""
    is_tracked, is_present, ious = trace.is_tracked, trace.is_present, trace.ious
    events = []
    for row, reason in zip(trace.transition_indices, trace.transition_reasons, strict=True):
        boxes: list[tuple[Box, Color]] = []
        caption_lines = [str(reason) or "the tracker reports no reason"]
        if is_present[row]:
            boxes.append((Box(*trace.truth_boxes[row]), _TRUTH_COLOR))
            if not is_tracked[row]:
                caption_lines.append("Ground truth: present")
            elif ious[row] > MIN_MATCH_IOU:
                caption_lines.append("Ground truth: the box is on the target")
            else:
                caption_lines.append("Ground truth: the box is off the target")
        elif trace.is_labeled[row]:
            caption_lines.append("Ground truth: absent")
        transition, box_row = ("Reacquired", row) if is_tracked[row] else ("Lost", row - 1)
        boxes.append((Box(*trace.boxes[box_row]), color))
        title = f"{transition} at {_format_time(trace, row)}"
        events.append(
            ReportEvent(int(trace.frame_numbers[row]), title, boxes, "\n".join(caption_lines))
        )
    return events


def list_worst_frames(
    traces: Mapping[str, Trace], colors: Mapping[str, Color]
) -> list[ReportEvent]:
    """Return the worst frames that all the traces have. Both arguments are by label.

    Frames are ranked by IoU with the ground truth. Without ground truth, they are ranked by the
    trackers' agreement, or for a single tracker, by its score.
    """
    frame_numbers = _find_common_frames(traces.values())
    rows_by_label = {
        label: np.flatnonzero(np.isin(trace.frame_numbers, frame_numbers))
        for label, trace in traces.items()
    }
    first_label, first_trace = next(iter(traces.items()))
    first_rows = rows_by_label[first_label]
    is_labeled = first_trace.is_labeled[first_rows]
    if is_labeled.any():
        qualities = [
            _compute_frame_quality(trace)[rows_by_label[label]] for label, trace in traces.items()
        ]
        # The first tracker has as much weight as the mean of all.
        quality = np.where(is_labeled, qualities[0] + np.mean(qualities, axis=0), np.inf)
    elif len(traces) > 1:
        _, quality = compute_agreement(traces.values())
    else:
        quality = first_trace.scores

    events = []
    for index in _select_separated_minima(quality):
        first_row = int(first_rows[index])
        boxes: list[tuple[Box, Color]] = []
        caption_lines = []
        if first_trace.is_present[first_row]:
            boxes.append((Box(*first_trace.truth_boxes[first_row]), _TRUTH_COLOR))
        elif is_labeled.any():
            caption_lines.append("target absent")
        for label, trace in traces.items():
            row = int(rows_by_label[label][index])
            boxes.append((Box(*trace.boxes[row]), colors[label]))
            caption_lines.append(f"{label} {_describe_estimate(trace, row)}")
        title = _format_time(first_trace, first_row)
        events.append(
            ReportEvent(int(frame_numbers[index]), title, boxes, "\n".join(caption_lines))
        )
    return events


def compute_agreement(traces: Collection[Trace]) -> tuple[np.ndarray, np.ndarray]:
    """Return the frame numbers common to two or more traces, and the minimum IoU in each."""
    frame_numbers = _find_common_frames(traces)
    boxes = [trace.boxes[np.isin(trace.frame_numbers, frame_numbers)] for trace in traces]
    pairwise_ious = [compute_row_ious(first, second) for first, second in combinations(boxes, 2)]
    return frame_numbers, np.min(pairwise_ious, axis=0)


def _format_time(trace: Trace, row: int) -> str:
    frame_text = f"frame {trace.frame_numbers[row]}"
    return (
        f"{trace.times[row]:.2f} s, {frame_text}" if np.isfinite(trace.times[row]) else frame_text
    )


def _describe_estimate(trace: Trace, row: int) -> str:
    if trace.is_present[row]:
        text = f"IoU {trace.ious[row]:.2f}"
    else:
        text = f"score {trace.scores[row]:.2f}"
    return text if trace.is_tracked[row] else f"{text}, not tracked"


def _compute_frame_quality(trace: Trace) -> np.ndarray:
    """Return the IoU; 1 for a true negative, and IoU - 1 for a false positive."""
    ious = trace.ious
    is_false_positive = trace.is_tracked & (ious <= MIN_MATCH_IOU)
    return np.where(is_false_positive, ious - 1, np.where(trace.is_present, ious, 1.0))


def _find_common_frames(traces: Collection[Trace]) -> np.ndarray:
    frame_sets = [set(trace.frame_numbers.tolist()) for trace in traces]
    return np.array(sorted(set.intersection(*frame_sets)))


def _select_separated_minima(values: np.ndarray) -> list[int]:
    """Return the indices of the lowest values in ascending order, with non-minimum suppression."""
    remaining_values = values.astype(float)
    suppression_radius = len(values) // (2 * _WORST_FRAME_COUNT)
    indices: list[int] = []
    while len(indices) < _WORST_FRAME_COUNT and np.isfinite(remaining_values).any():
        index = int(remaining_values.argmin())
        indices.append(index)
        start = max(index - suppression_radius, 0)
        remaining_values[start : index + suppression_radius + 1] = np.inf
    return sorted(indices)
