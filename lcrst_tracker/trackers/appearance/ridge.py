"""A ridge classifier: the baseline against which the papers' appearance models are compared."""

from typing import NamedTuple

import numpy as np

from ...features.patch_batch import PatchBatch
from ...sparse_coding.ridge import RidgeRegression
from ..settings import LcrstSettings
from .base import AppearanceModel, AppearanceScores, SampleBufferIndex

_PENALTY = 0.5


class _RidgeState(NamedTuple):
    samples: np.ndarray  # (M, d), positives first
    buffer_index: SampleBufferIndex
    regression: RidgeRegression


class RidgeAppearanceModel(AppearanceModel):
    """Regresses 1 for the target and 0 for anything else, on the features that LCRST encodes."""

    def __init__(self, settings: LcrstSettings) -> None:
        super().__init__(settings.object_atoms, settings.background_atoms)
        self._features = settings.features
        self._state: _RidgeState | None = None

    def initialize_model(self, samples: PatchBatch, positive_count: int) -> None:
        features = samples.get_features(self._features).copy()
        buffer_index = SampleBufferIndex(self.sample_counts, fixed_count=positive_count // 4)
        self._state = _RidgeState(features, buffer_index, RidgeRegression(features, _PENALTY))

    def score(self, candidates: PatchBatch) -> AppearanceScores:
        assert self._state is not None
        features = candidates.get_features(self._features)
        coefficients = self._state.regression.compute_coefficients(features)
        target_score = coefficients[:, : self.sample_counts.positive].sum(1)
        background_score = coefficients[:, self.sample_counts.positive :].sum(1)
        return AppearanceScores(
            decision_score=target_score,
            reconstruction_score=target_score,
            margin=target_score - background_score,
            half_box_scores=np.tile(target_score[:, None], 4),
        )

    def update_model(self, samples: PatchBatch, positive_count: int) -> None:
        state = self._state
        assert state is not None
        indices = state.buffer_index.allocate_indices(positive_count, len(samples) - positive_count)
        state.samples[indices] = samples.get_features(self._features)
        self._state = state._replace(regression=RidgeRegression(state.samples, _PENALTY))
