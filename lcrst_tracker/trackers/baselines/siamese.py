"""Siamese networks with their authors' post-processing. The state is always TRACKING."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ...core.box import Box
from ...core.errors import InputError
from ...core.estimate import Estimate, State
from ...features.affine_box import AffineBox
from ...features.frame_sampler import FrameSampler
from ...inference.batching import InferenceTask
from ...inference.loading import load_lightfc, load_nanotrack
from ...inference.siamese_network import ScoredBoxes, SiameseNetwork
from ...inference.template import SiameseTemplate
from ..base import Proposal, Tracker, TrackerInputs
from ..settings import NetworkSettings

# NanoTrack v3's published settings.
_WINDOW_INFLUENCE = 0.455
_SHAPE_CHANGE_PENALTY = 0.138
_SIZE_LEARNING_RATE = 0.348

_MIN_BOX_SIDE = 10.0  # pixels


@dataclass(frozen=True)
class _SiameseProposal(Proposal):
    box: AffineBox  # converting `estimate.box` back would round the center


class SiameseBaselineTracker(Tracker):
    """Searches one window around the previous box, for the template of the first frame."""

    def __init__(self, network: SiameseNetwork) -> None:
        super().__init__(network_description=network.description)
        self._network = network
        self._template: SiameseTemplate | None = None
        self._box: AffineBox | None = None

    @abstractmethod
    def _select_box(
        self, predictions: ScoredBoxes, previous_box: AffineBox
    ) -> tuple[np.ndarray, float]:
        """Return the next box as (center x, center y, width, height), and its score."""

    def _initialize(self, image: np.ndarray, box: Box) -> None:
        self._box = AffineBox.from_box(box)
        self._template = SiameseTemplate(self._network, FrameSampler(image), self._box)

    def _propose(self, inputs: TrackerInputs) -> InferenceTask[Proposal]:
        template, previous_box = self._template, self._box
        assert template is not None and previous_box is not None
        predictions = yield from template.search_window(FrameSampler(inputs.image), previous_box)
        values, score = self._select_box(predictions, previous_box)
        x, y, width, height = values.tolist()
        image_height, image_width = inputs.image.shape[:2]
        box = AffineBox(x, y, max(width, _MIN_BOX_SIDE), max(height, _MIN_BOX_SIDE))
        box = box.clamp_to_image(image_width, image_height)
        velocity = (box.x - previous_box.x) / inputs.dt, (box.y - previous_box.y) / inputs.dt
        return _SiameseProposal(Estimate(box.box, score, State.TRACKING, velocity), box)

    def _commit(self, proposal: _SiameseProposal, accepted: bool) -> None:
        self._box = proposal.box  # even if rejected: the tracker has no other hypothesis


class NanoTrackBaselineTracker(SiameseBaselineTracker):
    def __init__(self, settings: NetworkSettings) -> None:
        network = load_nanotrack(settings.weights, settings.runtime)
        if network.version != 3:
            raise InputError(f"weights: {settings.weights} is not NanoTrack v3; for v2, use `nano`")
        super().__init__(network)

    def _select_box(
        self, predictions: ScoredBoxes, previous_box: AffineBox
    ) -> tuple[np.ndarray, float]:
        scores, boxes = predictions
        candidates = AffineBox(*boxes)  # each field is a map of (rows, columns)
        get_context_size = self._network.get_context_size
        scale_ratios = get_context_size(candidates) / get_context_size(previous_box)
        aspects = candidates.width / candidates.height
        aspect_ratios = aspects * previous_box.height / previous_box.width
        log_change = np.abs(np.log(scale_ratios)) + np.abs(np.log(aspect_ratios))
        penalized_scores = scores * np.exp(-_SHAPE_CHANGE_PENALTY * np.expm1(log_change))

        hann = np.hanning(len(scores))
        window = np.outer(hann, hann)
        ranking = (1 - _WINDOW_INFLUENCE) * penalized_scores + _WINDOW_INFLUENCE * window
        best_index = int(ranking.argmax())
        box = boxes.reshape(4, -1)[:, best_index]
        previous_size = np.array([previous_box.width, previous_box.height])
        learning_rate = _SIZE_LEARNING_RATE * penalized_scores.flat[best_index]
        box[2:] = previous_size + learning_rate * (box[2:] - previous_size)
        return box, float(scores.flat[best_index])


class LightFCBaselineTracker(SiameseBaselineTracker):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(load_lightfc(settings.weights, settings.runtime))

    def _select_box(
        self, predictions: ScoredBoxes, previous_box: AffineBox
    ) -> tuple[np.ndarray, float]:
        scores, boxes = predictions
        hann = np.hanning(len(scores) + 2)[1:-1]
        best_index = int((scores * np.outer(hann, hann)).argmax())
        return boxes.reshape(4, -1)[:, best_index], float(scores.flat[best_index])
