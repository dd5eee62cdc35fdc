"""One tracker's output for one target in each frame, together with the ground truth."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.box import Box, compute_iou
from ..core.estimate import Estimate, State
from .ground_truth.annotations import FrameTruth
from .ground_truth.scene_truth import SceneTruth

MIN_MATCH_IOU = 0.25  # a box matches the ground truth if its IoU is strictly above this
_NAN_BOX = Box(math.nan, math.nan, math.nan, math.nan)


@dataclass(frozen=True, eq=False)
class Trace:
    """N frames, beginning with the one in which the target was started."""

    frame_numbers: np.ndarray  # (N,) in the recording, from 1
    times: np.ndarray  # (N,) seconds since the first processed frame; NaN if unknown
    boxes: np.ndarray  # (N, 4) the best estimate, in every state
    states: np.ndarray  # (N,) values of `State`
    scores: np.ndarray  # (N,)
    ranges: np.ndarray  # (N,) meters; NaN where no range was measured
    update_seconds: np.ndarray  # (N,) NaN where there was no update, or its time is unknown
    is_labeled: np.ndarray  # (N,) whether the ground truth has an entry for the frame
    truth_boxes: np.ndarray  # (N, 4) NaN where the target is absent or unlabeled
    transition_reasons: np.ndarray  # `Estimate.reason` at each of `transition_indices`
    has_scene_truth: np.ndarray  # (N,) whether the target and the other objects are labeled
    other_object_indices: np.ndarray  # (N,) identifies the other object at the box; -1 for none

    @property
    def is_tracked(self) -> np.ndarray:
        return self.states == State.TRACKING.value

    @property
    def is_present(self) -> np.ndarray:
        return ~np.isnan(self.truth_boxes[:, 0])

    @property
    def is_absent(self) -> np.ndarray:
        """Whether the ground truth marks the target as absent. False in an unlabeled frame."""
        return self.is_labeled & ~self.is_present

    @property
    def is_true_positive(self) -> np.ndarray:
        """Whether the target is reported as tracked, with a box that matches the ground truth."""
        return self.is_tracked & (self.ious > MIN_MATCH_IOU)

    @property
    def is_on_other_object(self) -> np.ndarray:
        """Whether the box is reported as tracked, and is on another object and not the target."""
        return self.is_tracked & ~self.is_true_positive & (self.other_object_indices >= 0)

    @property
    def ious(self) -> np.ndarray:
        """IoU with the ground truth; 0 where there is no ground-truth box."""
        return compute_row_ious(self.boxes, self.truth_boxes)

    @property
    def transition_indices(self) -> np.ndarray:
        """The rows in which the target is lost or reacquired."""
        return np.flatnonzero(np.diff(self.is_tracked)) + 1

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Return the constructor's arguments, by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


class _TraceRow(NamedTuple):
    frame_number: int
    time: float
    estimate: Estimate
    range_meters: float
    update_seconds: float
    is_labeled: bool
    truth_box: Box
    has_scene_truth: bool
    other_object_index: int


class TraceBuilder:
    """Collects the `Trace` of the target that has `target_id` in the ground truth."""

    def __init__(self, target_id: str) -> None:
        self._target_id = target_id
        self._rows: list[_TraceRow] = []
        self._transition_reasons: list[str] = []
        self._object_indices: dict[str, int] = {}  # by object id, in order of first overlap

    def add_frame(
        self,
        frame_number: int,
        estimate: Estimate | None,
        truth_boxes: FrameTruth,
        scene_truth: SceneTruth | None = None,
        *,
        time: float = math.nan,
        range_meters: float = math.nan,
        update_seconds: float = math.nan,
    ) -> None:
        """Append a row. Without an `estimate`, the target is LOST at its previous box."""
        if estimate is None:
            estimate = Estimate(self._rows[-1].estimate.box, 0.0, State.LOST)
        if self._rows and estimate.seen != self._rows[-1].estimate.seen:
            self._transition_reasons.append(estimate.reason)
        is_labeled = self._target_id in truth_boxes
        has_scene_truth, other_object_index = False, -1
        if is_labeled and scene_truth and self._target_id in scene_truth.object_ids:
            has_scene_truth = True
            object_id = scene_truth.find_other_object(self._target_id, estimate.box)
            if object_id is not None:
                indices = self._object_indices
                other_object_index = indices.setdefault(object_id, len(indices))
        self._rows.append(
            _TraceRow(
                frame_number,
                time,
                estimate,
                range_meters,
                update_seconds,
                is_labeled=is_labeled,
                truth_box=truth_boxes.get(self._target_id) or _NAN_BOX,
                has_scene_truth=has_scene_truth,
                other_object_index=other_object_index,
            )
        )

    def build_trace(self) -> Trace:
        rows = self._rows
        is_labeled = np.array([row.is_labeled for row in rows])
        truth_boxes = np.array([row.truth_box for row in rows], float)
        if not is_labeled[1:].any():  # the initial box alone does not measure the tracker
            is_labeled[0] = False
            truth_boxes[0] = _NAN_BOX
        return Trace(
            frame_numbers=np.array([row.frame_number for row in rows]),
            times=np.array([row.time for row in rows]),
            boxes=np.array([row.estimate.box for row in rows], float),
            states=np.array([row.estimate.state.value for row in rows]),
            scores=np.array([row.estimate.score for row in rows]),
            ranges=np.array([row.range_meters for row in rows]),
            update_seconds=np.array([row.update_seconds for row in rows]),
            is_labeled=is_labeled,
            truth_boxes=truth_boxes,
            transition_reasons=np.array(self._transition_reasons, str),
            has_scene_truth=is_labeled & [row.has_scene_truth for row in rows],
            other_object_indices=np.array([row.other_object_index for row in rows]),
        )


def compute_row_ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (N,) IoUs of two (N, 4) arrays of x, y, width, height; 0 for a row with NaN."""
    ious = compute_iou(first.T, second.T, minimum=np.minimum, maximum=np.maximum)
    # Rounding can put the IoU of equal boxes above 1, where it would pass the last threshold.
    return np.minimum(np.nan_to_num(ious), 1.0)
