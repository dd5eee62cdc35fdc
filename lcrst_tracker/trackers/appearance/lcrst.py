"""The appearance model of LCRST: locality-constrained low-rank sparse learning (Fan and Tang)."""

from typing import NamedTuple

import numpy as np

from ...features.patch_batch import DESCRIPTORS_BY_SETTING, GRAY_PATCH_SIZE, Descriptor, PatchBatch
from ...features.stripe_histograms import STRIPE_COUNT
from ...inference.siamese_network import EMBEDDING_STRIPE_COUNT
from ...sparse_coding.dictionary import update_dictionary
from ...sparse_coding.low_rank import CodingObjective, LowRankCoder, SolverSchedule
from ..settings import LcrstSettings
from .base import (
    AppearanceModel,
    AppearanceScores,
    SampleBufferIndex,
    compute_half_box_scores,
    make_half_box_masks,
)

_CLASSIFIER_WEIGHT = 0.5  # delta in the paper's equation 14
_INITIAL_TRAINING_STRIDE = 4  # the first dictionary update uses every fourth sample


class _LcrstState(NamedTuple):
    coder: LowRankCoder  # holds the dictionary D, (d, K)
    classifier: np.ndarray  # A, (2, K): maps codes to a target score and a background score
    buffer_index: SampleBufferIndex
    half_box_masks: np.ndarray


class LcrstAppearanceModel(AppearanceModel):
    """The dictionary's first `object_atoms` represent the target, and the rest the background."""

    def __init__(self, settings: LcrstSettings, object_only: bool = True) -> None:
        """With `object_only`, the decision score reconstructs from the target's atoms only."""
        super().__init__(settings.object_atoms, settings.background_atoms)
        self._settings = settings
        self._object_only = object_only
        self._fixed_atom_count = max(int(settings.object_atoms * settings.anchored), 1)
        self._objective = CodingObjective(
            low_rank_weight=settings.low_rank,
            locality_weight=settings.locality,
            sparsity_weight=settings.sparsity,
            error_weight=settings.sparse_error,
            power=settings.power,
        )
        self._schedule = SolverSchedule(settings.iterations, initial_mu=2.0, data_mu_ratio=16.0)
        self._state: _LcrstState | None = None

    def initialize_model(self, samples: PatchBatch, positive_count: int) -> None:
        features = self._get_feature_columns(samples)
        labels = _make_labels(positive_count, len(samples))
        atoms, classifier = self._train_dictionary(
            atoms=features,
            classifier=labels,
            features=features[:, ::_INITIAL_TRAINING_STRIDE],
            labels=labels[:, ::_INITIAL_TRAINING_STRIDE],
        )
        descriptors = DESCRIPTORS_BY_SETTING[self._settings.features]
        masks = [_make_descriptor_masks(samples, descriptor) for descriptor in descriptors]
        self._state = _LcrstState(
            coder=LowRankCoder(atoms, self._objective, self._schedule),
            classifier=classifier,
            buffer_index=SampleBufferIndex(self.sample_counts, self._fixed_atom_count),
            half_box_masks=np.hstack(masks),
        )

    def score(self, candidates: PatchBatch) -> AppearanceScores:
        state = self._state
        assert state is not None
        features = self._get_feature_columns(candidates)
        solution = state.coder.solve(features)
        background = state.coder.reconstruct(solution.codes, first_atom=self.sample_counts.positive)
        target_residual_energy = np.square(solution.residual + background).sum(0)
        if self._object_only:
            reconstruction_loss = target_residual_energy
        else:
            reconstruction_loss = np.square(solution.residual).sum(0)
        target_score, background_score = state.classifier @ solution.codes
        classification_loss = (1 - target_score) ** 2 + background_score**2
        # What the sparse error or the background atoms explain does not belong to the target.
        non_target = solution.error + background
        return AppearanceScores(
            decision_score=-reconstruction_loss - _CLASSIFIER_WEIGHT * classification_loss,
            reconstruction_score=np.square(features).sum(0) - target_residual_energy,
            margin=target_score - background_score,
            half_box_scores=compute_half_box_scores(state.half_box_masks, features, non_target),
        )

    def update_model(self, samples: PatchBatch, positive_count: int) -> None:
        state = self._state
        assert state is not None
        features = self._get_feature_columns(samples)
        labels = _make_labels(positive_count, len(samples))
        atoms, classifier = self._train_dictionary(
            state.coder.atoms, state.classifier, features, labels
        )
        indices = state.buffer_index.allocate_indices(positive_count, len(samples) - positive_count)
        atoms[:, indices] = features
        classifier[:, indices] = labels
        coder = LowRankCoder(atoms, self._objective, self._schedule)
        self._state = state._replace(coder=coder, classifier=classifier)

    def _get_feature_columns(self, batch: PatchBatch) -> np.ndarray:
        """Return the paper's Y, (d, N)."""
        return batch.get_features(self._settings.features).T

    def _train_dictionary(
        self, atoms: np.ndarray, classifier: np.ndarray, features: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return new arrays of atoms and classifier, in which the fixed atoms are unchanged."""
        step_size = self._settings.dictionary_step
        if not step_size:
            return atoms.copy(), classifier.copy()
        new_atoms, new_classifier = update_dictionary(
            atoms, classifier, features, labels, self._objective, self._schedule, step_size
        )
        fixed = slice(self._fixed_atom_count)
        new_atoms[:, fixed] = atoms[:, fixed]
        new_classifier[:, fixed] = classifier[:, fixed]
        return new_atoms, new_classifier


def _make_descriptor_masks(batch: PatchBatch, descriptor: Descriptor) -> np.ndarray:
    """Return the half-box masks for the layout of `descriptor`."""
    dimension = batch.get_descriptor(descriptor).shape[1]
    match descriptor:
        case Descriptor.HOG_COLOR_FEATURES:
            grid = batch.sampler.grid
            return make_half_box_masks(dimension, grid.rows, grid.columns)
        case Descriptor.INTENSITIES:
            return make_half_box_masks(dimension, GRAY_PATCH_SIZE, GRAY_PATCH_SIZE)
        case Descriptor.EMBEDDINGS:
            return make_half_box_masks(dimension, rows=EMBEDDING_STRIPE_COUNT, columns=1)
        case Descriptor.STRIPE_HISTOGRAMS:  # laid out as (stripes, bins)
            stripe_masks = make_half_box_masks(STRIPE_COUNT, rows=STRIPE_COUNT, columns=1)
            return stripe_masks.repeat(dimension // STRIPE_COUNT, axis=1)


def _make_labels(positive_count: int, sample_count: int) -> np.ndarray:
    """Return the paper's one-hot H, (2, sample_count)."""
    is_target = np.arange(sample_count) < positive_count
    return np.array([is_target, ~is_target], np.float32)
