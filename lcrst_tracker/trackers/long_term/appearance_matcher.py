"""Compares candidates with the target's appearance model and its first-frame descriptors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...features.affine_box import AffineBox
from ...features.frame_sampler import FrameSampler
from ...features.patch_batch import PatchBatch
from ...features.stripe_histograms import STRIPE_COUNT
from ...inference.batching import InferenceTask
from ...inference.embeddings import fetch_embeddings
from ..appearance.base import AppearanceModel, sample_negatives, sample_positives

_MIN_NEGATIVE_OFFSET = 0.5  # box sides between a negative sample and the target
_MAX_HARD_NEGATIVE_COUNT = 2  # in one update


class AppearanceSimilarity(NamedTuple):
    """See the `CandidateFeatures` of the same names."""

    reconstruction_score: float
    classifier_margin: float
    min_half_box_score: float
    histogram_similarity: float
    embedding_similarity: float


class AppearanceMatcher:
    """Initializes `model` on the target at `box`. `seed` is for the training samples' positions."""

    def __init__(
        self, model: AppearanceModel, sampler: FrameSampler, box: AffineBox, seed: int
    ) -> None:
        self._model = model
        self._rng = np.random.default_rng(seed)
        positive_count, negative_count = model.sample_counts
        boxes = sample_positives(box, positive_count, self._rng)
        boxes += sample_negatives(box, negative_count, self._rng, _MIN_NEGATIVE_OFFSET)
        model.initialize_model(PatchBatch(sampler, boxes), positive_count)

        patch = PatchBatch(sampler, [box])
        self._initial_histograms = _get_stripe_histograms(patch)
        self._initial_embedding = patch.embeddings[0] if sampler.extract_embeddings else None

    def compute_scores(
        self, sampler: FrameSampler, box: AffineBox
    ) -> InferenceTask[AppearanceSimilarity]:
        """Score the candidate at `box`."""
        patch = PatchBatch(sampler, [box])
        yield from fetch_embeddings(patch)
        scores = self._model.score(patch)
        stripe_similarities = (_get_stripe_histograms(patch) * self._initial_histograms).sum(axis=1)
        return AppearanceSimilarity(
            reconstruction_score=scores.reconstruction_score.item(),
            classifier_margin=scores.margin.item(),
            min_half_box_score=float(scores.half_box_scores.min()),
            histogram_similarity=float(stripe_similarities.sum()),
            embedding_similarity=self._compare_embedding(patch),
        )

    def compute_embedding_similarity(
        self, sampler: FrameSampler, box: AffineBox
    ) -> InferenceTask[float]:
        """Return only the `embedding_similarity` of `compute_scores`, which is faster."""
        patch = PatchBatch(sampler, [box])
        yield from fetch_embeddings(patch)
        return self._compare_embedding(patch)

    def sample_training_patches(
        self, sampler: FrameSampler, box: AffineBox, hard_negatives: Sequence[AffineBox] = ()
    ) -> PatchBatch:
        """Return the input of `update_model`: the target at `box`, and then negative samples.

        Args:
            hard_negatives: other objects in the same frame, the most similar first.
        """
        background_boxes = sample_negatives(box, 1, self._rng, _MIN_NEGATIVE_OFFSET)
        boxes = [box, *hard_negatives[:_MAX_HARD_NEGATIVE_COUNT], *background_boxes]
        return PatchBatch(sampler, boxes)

    def update_model(self, patches: PatchBatch) -> None:
        """Train on the result of `sample_training_patches`."""
        self._model.update_model(patches, 1)

    def _compare_embedding(self, patch: PatchBatch) -> float:
        if self._initial_embedding is None:
            return 0.0
        return float(patch.embeddings[0] @ self._initial_embedding)


def _get_stripe_histograms(patch: PatchBatch) -> np.ndarray:
    return patch.stripe_histograms[0].reshape(STRIPE_COUNT, -1)
