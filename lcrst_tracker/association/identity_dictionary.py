"""LCRST's dictionary for a person: embeddings of the target, and of the people seen beside it."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..sparse_coding.low_rank import CodingObjective, LowRankCoder, SolverSchedule
from ..sparse_coding.ridge import RidgeRegression

MAX_OBJECT_ATOMS, FIXED_OBJECT_ATOMS = 24, 4
MAX_BACKGROUND_ATOMS = 48
STRANGER_SIMILARITY = 0.5  # the usual cosine between the embeddings of two different people
_NEAREST_ATOM_COUNT = 3
_RIDGE_PENALTY = 0.1
_OBJECTIVE = CodingObjective(
    low_rank_weight=0.5, locality_weight=2.0, sparsity_weight=0.1, error_weight=0.0
)
_SCHEDULE = SolverSchedule(iterations=5, data_mu_ratio=20.0)


class IdentityCoder(enum.Enum):
    """The values are those of the `identity_coder` setting."""

    LCRST = "lcrst"  # a person's embeddings together, so that the low-rank term couples them
    LCRST_SEPARATE = "lcrst_separate"
    RIDGE = "ridge"


class IdentityScores(NamedTuple):
    """How one person's recent embeddings relate to the dictionary."""

    mean_object_code: float  # the sum of the codes on the object atoms, averaged over embeddings
    latest_object_code: float
    object_similarity: float  # of the latest embedding: its mean cosine to the nearest atoms
    background_similarity: float  # its cosine to the nearest background atom


class IdentityDictionary:
    """Holds a bounded, diverse set of atoms of each kind. The first object atoms never change."""

    def __init__(self, coder_type: IdentityCoder = IdentityCoder.LCRST) -> None:
        self.object_atoms: list[np.ndarray] = []
        self.background_atoms: list[np.ndarray] = []
        self._coder_type = coder_type
        self._atoms: np.ndarray | None = None  # (K, d), with the object's first; None if outdated
        self._coder: LowRankCoder | RidgeRegression | None = None

    def add_object_atom(self, embedding: np.ndarray) -> None:
        _add_atom(self.object_atoms, embedding, MAX_OBJECT_ATOMS, FIXED_OBJECT_ATOMS)
        self._atoms = None

    def add_background_atom(self, embedding: np.ndarray) -> None:
        _add_atom(self.background_atoms, embedding, MAX_BACKGROUND_ATOMS, fixed_count=0)
        self._atoms = None

    def copy(self) -> IdentityDictionary:
        dictionary = IdentityDictionary(self._coder_type)
        dictionary.object_atoms = list(self.object_atoms)
        dictionary.background_atoms = list(self.background_atoms)
        return dictionary

    def score_embeddings(self, embeddings: Sequence[np.ndarray]) -> IdentityScores:
        """Score one person's unit `embeddings`, latest last. There must be an object atom."""
        if self._atoms is None:
            self._atoms = np.array([*self.object_atoms, *self.background_atoms])
            if self._coder_type is IdentityCoder.RIDGE:
                self._coder = RidgeRegression(self._atoms, _RIDGE_PENALTY)
            else:
                self._coder = LowRankCoder(self._atoms.T, _OBJECTIVE, _SCHEDULE)
        object_count = len(self.object_atoms)
        object_codes = self._encode_samples(np.array(embeddings))[:, :object_count].sum(axis=1)
        similarities = self._atoms @ embeddings[-1]
        return IdentityScores(
            mean_object_code=float(object_codes.mean()),
            latest_object_code=float(object_codes[-1]),
            object_similarity=float(
                np.sort(similarities[:object_count])[-_NEAREST_ATOM_COUNT:].mean()
            ),
            background_similarity=float(
                similarities[object_count:].max(initial=STRANGER_SIMILARITY)
            ),
        )

    def _encode_samples(self, samples: np.ndarray) -> np.ndarray:
        """Return the (N, K) codes of (N, d) `samples`."""
        assert self._coder
        if isinstance(self._coder, RidgeRegression):
            return self._coder.compute_coefficients(samples)
        groups = [samples] if self._coder_type is IdentityCoder.LCRST else samples[:, None]
        return np.vstack([self._coder.solve(group.T).codes.T for group in groups])


def _add_atom(
    atoms: list[np.ndarray], embedding: np.ndarray, max_count: int, fixed_count: int
) -> None:
    """Append `embedding`. If there are then too many, drop the older of the two most similar."""
    atoms.append(embedding)
    if len(atoms) > max_count:
        matrix = np.array(atoms)
        similarity_to_later = np.triu(matrix @ matrix.T, k=1).max(axis=1)
        del atoms[fixed_count + int(similarity_to_later[fixed_count:].argmax())]
