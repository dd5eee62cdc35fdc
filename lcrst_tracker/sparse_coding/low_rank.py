"""Locality-constrained low-rank sparse coding, by the inexact augmented Lagrangian method.

    minimize over X, E   a ||X||_*  +  (b/2) ||W o X||_F^2  +  c ||X||_1  +  e ||E||_1
    subject to           Y = D X + E

Y is (d, N), with a sample in each column. D is (d, K), with an atom in each column. X is (K, N).
The locality weights W are (K, N): exp((distance from atom to sample - that sample's largest such
distance) / sigma). Each of the three penalties on X acts on its own auxiliary copy of X.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .shrinkage import prox_lp, prox_schatten, prox_weighted_l2

_MAX_MU = 1e6
_COPY_COUNT = 3


@dataclass(frozen=True)
class CodingObjective:
    low_rank_weight: float = 2.0  # a
    locality_weight: float = 2.0  # b
    sparsity_weight: float = 0.1  # c
    error_weight: float = 1.0  # e; 0 selects a squared error instead of the sparse one
    power: float = 1.0  # p of the generalized shrinkage
    locality_sigma: float = 0.5


@dataclass(frozen=True)
class SolverSchedule:
    iterations: int = 20
    initial_mu: float = 0.5  # the penalty parameter of the constraints between X and its copies
    data_mu_ratio: float = 1.0  # that of the constraint Y = D X + E, as a multiple of mu
    mu_growth: float = 1.1  # factor per iteration


class CodingSolution(NamedTuple):
    codes: np.ndarray  # X, (K, N)
    error: np.ndarray  # E, (d, N)
    residual: np.ndarray  # Y - D X, (d, N)
    # Y - D X - E + M / mu, for the data constraint's multiplier M: the residual with its outliers
    # clipped. (d, N).
    robust_residual: np.ndarray


class LowRankCoder:
    """Encodes samples against fixed `atoms` D. Terms that depend only on D are precomputed."""

    def __init__(
        self, atoms: np.ndarray, objective: CodingObjective, schedule: SolverSchedule
    ) -> None:
        self.atoms = atoms
        self._objective = objective
        self._schedule = schedule
        gram = atoms.T @ atoms
        self._squared_atom_norms = gram.diagonal()[:, None]
        regularizer = np.eye(len(gram), dtype=gram.dtype) * (_COPY_COUNT / schedule.data_mu_ratio)
        self._inverse_gram = np.linalg.inv(gram + regularizer)

    def reconstruct(self, codes: np.ndarray, first_atom: int = 0) -> np.ndarray:
        """Return D X over the atoms from index `first_atom`: (d, N), column-major as Y is."""
        return (codes[first_atom:].T @ self.atoms.T[first_atom:]).T

    def solve(self, samples: np.ndarray) -> CodingSolution:
        """Run the schedule's iterations for the `samples` Y, starting from the ridge solution."""
        objective, schedule, atoms = self._objective, self._schedule, self.atoms
        inner_products = atoms.T @ samples
        squared_weights = np.square(self._compute_locality_weights(samples, inner_products))
        codes = self._inverse_gram @ inner_products
        residual = error = samples - self.reconstruct(codes)
        # Each Lagrange multiplier is stored divided by its mu.
        data_multiplier = np.zeros_like(samples)
        copy_multipliers = np.zeros((_COPY_COUNT, *codes.shape), codes.dtype)
        copies = np.empty_like(copy_multipliers)
        mu = schedule.initial_mu
        for _ in range(schedule.iterations):
            rank_input, sparse_input, local_input = codes + copy_multipliers
            copies[0] = prox_schatten(rank_input, objective.low_rank_weight / mu, objective.power)
            copies[1] = prox_lp(sparse_input, objective.sparsity_weight / mu, objective.power)
            copies[2] = prox_weighted_l2(
                local_input, objective.locality_weight / mu, squared_weights
            )
            error = self._apply_error_prox(residual + data_multiplier, mu * schedule.data_mu_ratio)

            data_term = atoms.T @ (samples - error + data_multiplier)
            copy_term = (copies - copy_multipliers).sum(0) / schedule.data_mu_ratio
            codes = self._inverse_gram @ (data_term + copy_term)
            residual = samples - self.reconstruct(codes)

            growth = min(schedule.mu_growth, _MAX_MU / mu)
            data_multiplier = (data_multiplier + residual - error) / growth
            copy_multipliers = (copy_multipliers + codes - copies) / growth
            mu *= growth
        return CodingSolution(codes, error, residual, robust_residual=data_multiplier)

    def _compute_locality_weights(
        self, samples: np.ndarray, inner_products: np.ndarray
    ) -> np.ndarray:
        squared_sample_norms = np.square(samples).sum(0)
        squared_distances = self._squared_atom_norms - 2 * inner_products + squared_sample_norms
        distances = np.sqrt(np.maximum(squared_distances, 0))
        return np.exp((distances - distances.max(0)) / self._objective.locality_sigma)

    def _apply_error_prox(self, residual: np.ndarray, mu: float) -> np.ndarray:
        objective = self._objective
        if objective.error_weight:
            return prox_lp(residual, objective.error_weight / mu, objective.power)
        # The penalty (sqrt(d) / 2) ||E||^2 has the scale of ||E||_1 for a uniform error.
        dimension = len(residual)
        return residual / (1 + dimension**0.5 / mu)
