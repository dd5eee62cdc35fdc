"""The interface of an online appearance model, and helpers for sampling and scoring."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ...features.affine_box import AffineBox
from ...features.patch_batch import PatchBatch

# Standard deviations of the first five arguments of `AffineBox.perturb`.
_POSITIVE_JITTER_STD = (0.02, 0.02, 0.02, 0.01, 0.03)
_WRONG_SCALE_INTERVAL = 5  # every fifth negative sample is near the target, at a wrong scale
_WRONG_SCALE_OFFSET_FACTOR = 0.2
_MIN_HALF_BOX_ENERGY = 0.02  # regularizes the score of a flat half


class SampleCounts(NamedTuple):
    positive: int  # samples of the target
    negative: int  # samples of the background and of distractors


class AppearanceScores(NamedTuple):
    """The scores of N candidates. Each field is (N,), except for `half_box_scores`."""

    decision_score: np.ndarray  # ranks the particles of a particle filter; -inf discards one
    reconstruction_score: np.ndarray  # the fraction that the target's model explains; at most 1
    margin: np.ndarray  # the classifier's output: about 1 for the target, and -1 otherwise
    # (N, 4): `reconstruction_score` of the left, top, right and bottom halves of the box.
    half_box_scores: np.ndarray


class AppearanceModel(ABC):
    """A model of one target and its background, learned online.

    `copy.deepcopy` must give an independent model, so a model keeps no `PatchBatch`.

    Attributes:
        sample_counts: the number of samples that `initialize_model` expects.
    """

    def __init__(self, positive_count: int, negative_count: int) -> None:
        self.sample_counts = SampleCounts(positive_count, negative_count)

    @abstractmethod
    def initialize_model(self, samples: PatchBatch, positive_count: int) -> None:
        """Discard any earlier state, and fit the model to the first frame.

        The first `positive_count` samples show the target, and the very first is its exact box.
        """

    @abstractmethod
    def score(self, candidates: PatchBatch) -> AppearanceScores:
        """Score each candidate, without changing the model."""

    @abstractmethod
    def update_model(self, samples: PatchBatch, positive_count: int) -> None:
        """Add the samples of a later frame, positives first, without forgetting the first frame."""


class SampleBufferIndex:
    """Assigns indices in a buffer that holds positive samples followed by negative ones.

    Each class is a ring buffer. The first `fixed_count` positives are never overwritten.
    """

    def __init__(self, sample_counts: SampleCounts, fixed_count: int) -> None:
        self._positive_indices = np.arange(fixed_count, sample_counts.positive)
        self._negative_indices = sample_counts.positive + np.arange(sample_counts.negative)
        self._positive_cursor = 0
        self._negative_cursor = 0

    def allocate_indices(self, positive_count: int, negative_count: int) -> np.ndarray:
        """Return the indices of the oldest positives, followed by those of the oldest negatives."""
        positive_cursors = self._positive_cursor + np.arange(positive_count)
        negative_cursors = self._negative_cursor + np.arange(negative_count)
        self._positive_cursor += positive_count
        self._negative_cursor += negative_count
        return np.concatenate(
            [
                self._positive_indices.take(positive_cursors, mode="wrap"),
                self._negative_indices.take(negative_cursors, mode="wrap"),
            ]
        )


def sample_positives(box: AffineBox, count: int, rng: np.random.Generator) -> list[AffineBox]:
    """Return `box`, followed by `count - 1` slightly jittered copies."""
    perturbations = rng.normal(size=(count - 1, len(_POSITIVE_JITTER_STD))) * _POSITIVE_JITTER_STD
    return [box, *(box.perturb(*perturbation) for perturbation in perturbations.tolist())]


def sample_negatives(
    box: AffineBox, count: int, rng: np.random.Generator, min_offset: float
) -> list[AffineBox]:
    """Return `count` boxes around the target's `box`.

    Four in five are displaced by 1 to 3 times `min_offset`, in box widths and heights. The fifth is
    nearly centered, and its log scale is wrong by 1 to 1.5 times `min_offset`.
    """
    directions = rng.uniform(0, 2 * np.pi, count)
    distances = rng.uniform(min_offset, 3 * min_offset, count)
    offsets = np.stack([distances * np.cos(directions), distances * np.sin(directions)], 1)

    wrong_scale_indices = np.arange(_WRONG_SCALE_INTERVAL - 1, count, _WRONG_SCALE_INTERVAL)
    offsets[wrong_scale_indices] *= _WRONG_SCALE_OFFSET_FACTOR
    signs = rng.choice([-1, 1], len(wrong_scale_indices))
    magnitudes = rng.uniform(1, 1.5, len(wrong_scale_indices))
    log_scales = np.zeros(count)
    log_scales[wrong_scale_indices] = signs * magnitudes * min_offset
    return [
        box.perturb(offset_x, offset_y, log_scale)
        for (offset_x, offset_y), log_scale in zip(
            offsets.tolist(), log_scales.tolist(), strict=True
        )
    ]


def make_half_box_masks(dimension: int, rows: int, columns: int) -> np.ndarray:
    """Return (4, dimension) masks of the left, top, right and bottom halves of a descriptor.

    The descriptor is laid out as (channels, rows, columns).
    """
    y, x = np.mgrid[:rows, :columns].reshape(2, -1) + 0.5
    masks = [x <= columns / 2, y <= rows / 2, x >= columns / 2, y >= rows / 2]
    return np.tile(np.array(masks, np.float32), dimension // (rows * columns))


def compute_half_box_scores(
    masks: np.ndarray, descriptors: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """Return (N, 4): the fraction of each half's energy that is not in the residual.

    Args:
        masks: the result of `make_half_box_masks`.
        descriptors, residuals: (dimension, N).
    """
    energy = masks @ np.square(descriptors)
    return ((energy - masks @ np.square(residuals)) / (energy + _MIN_HALF_BOX_ENERGY)).T
