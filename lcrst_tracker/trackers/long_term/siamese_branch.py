"""A Siamese network's contribution: a box, scores for the verifier, and re-detection."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...core.box import compute_iou
from ...features.affine_box import AffineBox
from ...features.frame_sampler import FrameSampler
from ...inference.batching import InferenceTask, run_task
from ...inference.siamese_network import FULL_WINDOW_CELLS, ScoredBoxes, SiameseNetwork
from ...inference.template import SiameseTemplate
from .numerics import compute_box_iou, sigmoid
from .parameters import LongTermParameters

_SEARCH_SPAN = 1.5  # template context sizes across the region in which a window finds a target
_MIN_VOTING_IOU = 0.5  # with the best cell's box, to be averaged with it
_VOTING_EXPONENT = 4  # of the scores that weight that average
_MAX_RUNNER_UP_IOU = 0.2  # with the best cell's box, to be on another object
_MAX_LOGIT_MARGIN = 4.0


class SiamesePrediction(NamedTuple):
    """The network's output for one candidate."""

    box: AffineBox
    logit: float  # that `box` is on the target
    iou: float  # of `box` and the candidate's box
    logit_margin: float  # over the runner-up
    runner_up_box: AffineBox  # the best box on another object in the window


class SiameseBranch:
    """Its only template is from the first frame, so it cannot drift with the tracker's box.

    Args:
        sampler, box: the first frame, and the target in it.

    Attributes:
        initial_prediction: the prediction for the first frame, with `box` unchanged.
        refiner_weight: scales the refiner's process noise when it runs after this network.
    """

    def __init__(
        self,
        network: SiameseNetwork,
        sampler: FrameSampler,
        box: AffineBox,
        parameters: LongTermParameters,
    ) -> None:
        self.refiner_weight = network.refiner_weight
        self._network = network
        self._parameters = parameters
        self._template = SiameseTemplate(network, sampler, box)

        # The network and the user can disagree on an object's extent. The difference in the first
        # frame corrects all later boxes.
        self._center_correction = np.zeros((2, 1))  # in box widths and heights
        self._size_correction = np.ones((2, 1))
        prediction = run_task(self.predict_near_box(sampler, box, use_full_window=True))
        if prediction.iou > parameters.min_calibration_iou:
            self._center_correction[:, 0] = prediction.box.get_offset_to(box)
            self._size_correction[:, 0] = (
                box.width / prediction.box.width,
                box.height / prediction.box.height,
            )
        self.initial_prediction = prediction._replace(box=box, iou=1.0)

    def predict_near_box(
        self, sampler: FrameSampler, box: AffineBox, use_full_window: bool
    ) -> InferenceTask[SiamesePrediction]:
        """Return the prediction for the object at `box`.

        The small window is faster than the full one, but its boxes lag behind a change of shape.
        """
        parameters = self._parameters
        cell_count = FULL_WINDOW_CELLS if use_full_window else parameters.small_window_cell_count
        cells = yield from self._search_window(sampler, box, cell_count)
        x, y, width, height = cells.boxes
        squared_distances = np.square((x - box.x) / (width + box.width))
        squared_distances += np.square((y - box.y) / (height + box.height))
        ranking = cells.scores * np.exp(-parameters.distance_penalty * squared_distances)
        return self._make_prediction(cells, int(ranking.argmax()), candidate_box=box)

    def search_region(
        self, sampler: FrameSampler, window: AffineBox
    ) -> InferenceTask[SiamesePrediction]:
        """Return the prediction for the best object anywhere in the full window around `window`."""
        cells = yield from self._search_window(sampler, window, FULL_WINDOW_CELLS)
        return self._make_prediction(cells, int(cells.scores.argmax()), candidate_box=None)

    def blend_box(self, box: AffineBox, prediction: SiamesePrediction, dt: float) -> AffineBox:
        """Move `box` towards the predicted one, `dt` seconds after the previous prediction.

        The gain falls with the score, since at a low score one box often covers two people.
        """
        score = min(sigmoid(prediction.logit) / self._network.saturation_score, 1.0)
        confidence = score**self._parameters.confidence_exponent
        gain = confidence * dt / (dt + self._parameters.box_time_constant)
        return box.interpolate_to(prediction.box.box, center_gain=gain, size_gain=gain)

    def get_search_size(self, box: AffineBox) -> tuple[float, float]:
        """Return the (width, height) in pixels within which `search_region` finds a target."""
        size = _SEARCH_SPAN * self._network.get_context_size(box)
        return size, size

    def _search_window(
        self, sampler: FrameSampler, box: AffineBox, cell_count: int
    ) -> InferenceTask[ScoredBoxes]:
        """Return the scores (N,) and the corrected boxes (4, N) of the window's cells."""
        cells = yield from self._template.search_window(sampler, box, cell_count)
        boxes = cells.boxes.reshape(4, -1)
        centers, sizes = boxes[:2], boxes[2:]  # views
        centers += self._center_correction * sizes
        sizes *= self._size_correction
        return ScoredBoxes(cells.scores.ravel(), boxes)

    def _make_prediction(
        self, cells: ScoredBoxes, best_index: int, candidate_box: AffineBox | None
    ) -> SiamesePrediction:
        """Average the boxes that overlap that of `best_index`, and find the runner-up."""
        scores, boxes = cells
        x, y, width, height = boxes
        corner_boxes = np.array([x - width / 2, y - height / 2, width, height])
        ious = compute_iou(corner_boxes, corner_boxes[:, best_index], np.minimum, np.maximum)
        weights = (scores * (ious > _MIN_VOTING_IOU) + 1e-6) ** _VOTING_EXPONENT
        box = AffineBox(*(boxes @ weights / weights.sum()).tolist())
        iou = self._parameters.self_proposed_iou
        if candidate_box is not None:
            iou = compute_box_iou(box, candidate_box)

        other_object_scores = scores * (ious < _MAX_RUNNER_UP_IOU)
        runner_up_index = int(other_object_scores.argmax())
        logit = _compute_score_logit(scores[best_index])
        runner_up_logit = _compute_score_logit(other_object_scores[runner_up_index])
        return SiamesePrediction(
            box,
            logit,
            iou,
            logit_margin=min(logit - runner_up_logit, _MAX_LOGIT_MARGIN),
            runner_up_box=AffineBox(*boxes[:, runner_up_index].tolist()),
        )


def _compute_score_logit(score: float) -> float:
    """Return the logit of `score`, smoothed so that it is finite at 0 and 1."""
    return math.log((score + 1e-3) / (1 - score + 1e-3))
