"""The appearance model of PSC: product sparse coding (Huang et al.)."""

from typing import NamedTuple

import numpy as np

from ...features.patch_batch import GRAY_PATCH_SIZE, PatchBatch
from ...features.patches import l2_normalize
from ...features.sift import compute_dense_sift, compute_sift_cells
from ...sparse_coding.lasso import PositiveLasso
from ...sparse_coding.product import normalize_factors
from ...sparse_coding.ridge import RidgeRegression
from ...sparse_coding.svm import ProductSvm
from ..settings import PscSettings
from .base import (
    AppearanceModel,
    AppearanceScores,
    SampleBufferIndex,
    compute_half_box_scores,
    make_half_box_masks,
)

# The codebook is built from the target's box and its eight neighbors at two patch pixels.
_CODEBOOK_OFFSETS = (-2 / GRAY_PATCH_SIZE, 0.0, 2 / GRAY_PATCH_SIZE)
_RIDGE_PENALTY = 0.1
# The SVM is retrained on few samples, so its margin varies more than LCRST's. These bring it to
# the same scale.
_MAX_SVM_MARGIN, _MARGIN_SCALE = 1.5, 0.4


class _PscState(NamedTuple):
    lasso: PositiveLasso  # holds the codebook
    svm: ProductSvm
    templates: np.ndarray  # (positives, d) ridge features of the target
    regression: RidgeRegression  # on `templates`
    buffer_index: SampleBufferIndex
    half_box_masks: np.ndarray


class PscAppearanceModel(AppearanceModel):
    """An SVM on the product codes of dense SIFT, after pruning by ridge regression.

    The codebook is built once, from the first frame, so that stored codes stay comparable.
    """

    def __init__(self, settings: PscSettings, retained_particle_count: int | None = None) -> None:
        """`retained_particle_count` candidates are scored by the SVM; by default, all are."""
        super().__init__(settings.positives, settings.negatives)
        self._settings = settings
        self._retained_particle_count = retained_particle_count
        self._part_count = 2 if settings.product else 1
        self._state: _PscState | None = None

    def initialize_model(self, samples: PatchBatch, positive_count: int) -> None:
        lasso = self._build_lasso(samples)
        cells = compute_sift_cells(samples.gray_patches)
        templates = _compute_ridge_features(cells[:positive_count])
        cells_per_side = round(cells.shape[1] ** 0.5)
        self._state = _PscState(
            lasso=lasso,
            svm=ProductSvm(self._encode_cells(lasso, cells), positive_count, self._settings.cost),
            templates=templates,
            regression=RidgeRegression(templates, _RIDGE_PENALTY),
            buffer_index=SampleBufferIndex(self.sample_counts, max(positive_count // 4, 1)),
            half_box_masks=make_half_box_masks(templates.shape[1], cells_per_side, cells_per_side),
        )

    def score(self, candidates: PatchBatch) -> AppearanceScores:
        state = self._state
        assert state is not None
        cells = compute_sift_cells(candidates.gray_patches)
        features = _compute_ridge_features(cells)
        residuals = state.regression.compute_residuals(features)
        reconstruction_score = np.square(features).sum(1) - np.square(residuals).sum(1)
        retained_indices = np.argsort(-reconstruction_score)[: self._retained_particle_count]
        codes = self._encode_cells(state.lasso, cells[retained_indices])
        svm_margin = np.full(len(candidates), -np.inf)
        svm_margin[retained_indices] = state.svm.compute_margins(codes)
        return AppearanceScores(
            decision_score=svm_margin,
            reconstruction_score=reconstruction_score,
            margin=_MARGIN_SCALE * np.clip(svm_margin, -_MAX_SVM_MARGIN, _MAX_SVM_MARGIN),
            half_box_scores=compute_half_box_scores(state.half_box_masks, features.T, residuals.T),
        )

    def update_model(self, samples: PatchBatch, positive_count: int) -> None:
        state = self._state
        assert state is not None
        cells = compute_sift_cells(samples.gray_patches)
        indices = state.buffer_index.allocate_indices(positive_count, len(samples) - positive_count)
        state.svm.replace_samples(indices, self._encode_cells(state.lasso, cells))
        state.templates[indices[:positive_count]] = _compute_ridge_features(cells[:positive_count])
        self._state = state._replace(regression=RidgeRegression(state.templates, _RIDGE_PENALTY))

    def _build_lasso(self, samples: PatchBatch) -> PositiveLasso:
        target_box = samples.boxes[0]
        boxes = [target_box.perturb(x, y) for y in _CODEBOOK_OFFSETS for x in _CODEBOOK_OFFSETS]
        cells = compute_sift_cells(PatchBatch(samples.sampler, boxes).gray_patches)
        parts = self._compute_descriptor_parts(cells)
        codewords = parts.reshape(self._part_count, 1, -1, parts.shape[-1])  # shared by all windows
        penalty = self._settings.penalty / self._part_count
        return PositiveLasso(codewords, penalty, self._settings.coupled)

    def _compute_descriptor_parts(self, cells: np.ndarray) -> np.ndarray:
        """Return (parts, windows, N, 128 / parts): the split descriptors, each of unit length."""
        descriptors = compute_dense_sift(cells)
        patch_count, window_count, _ = descriptors.shape
        parts = descriptors.reshape(patch_count, window_count, self._part_count, -1)
        return l2_normalize(np.ascontiguousarray(parts.transpose(2, 1, 0, 3)))

    def _encode_cells(self, lasso: PositiveLasso, cells: np.ndarray) -> np.ndarray:
        """Return the factors of the product codes, (parts, windows, N, codewords)."""
        parts = self._compute_descriptor_parts(cells)
        return normalize_factors(lasso.solve(parts, self._settings.iterations))


def _compute_ridge_features(cells: np.ndarray) -> np.ndarray:
    """Return (N, 8 x cells) unit vectors: the histograms' square roots, with zero-mean channels."""
    roots = np.sqrt(cells.transpose(0, 2, 1))
    return l2_normalize((roots - roots.mean(2, keepdims=True)).reshape(len(cells), -1))
