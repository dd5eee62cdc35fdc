"""Joint learning of a dictionary D and a linear classifier A.

The labels H are stacked under the samples, [Y; g H] = [D; g A] X + E, so that one coding step and
one least-squares step update both.
"""

import numpy as np

from .low_rank import CodingObjective, LowRankCoder, SolverSchedule

_LABEL_WEIGHT = 2.0  # g
_RIDGE_PENALTY = 0.5  # X' X is singular when X has low rank
_MIN_ATOM_NORM = 0.5  # below this an atom is from a flat patch, and is not normalized


def update_dictionary(
    atoms: np.ndarray,
    classifier: np.ndarray,
    samples: np.ndarray,
    labels: np.ndarray,
    objective: CodingObjective,
    schedule: SolverSchedule,
    step_size: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return new D and A, after one step toward their least-squares fit to the samples.

    What the sparse error explains, such as an occluder, is not learned. Atoms keep unit length.

    Args:
        atoms, classifier: D, (d, K), and A, (2, K).
        samples, labels: Y, (d, N), and H, (2, N).
        step_size: from 0 to 1.
    """
    dimension = len(atoms)
    stacked_atoms = np.vstack([atoms, _LABEL_WEIGHT * classifier])
    stacked_samples = np.vstack([samples, _LABEL_WEIGHT * labels])
    solution = LowRankCoder(stacked_atoms, objective, schedule).solve(stacked_samples)
    codes = solution.codes
    gram = codes.T @ codes + _RIDGE_PENALTY * np.eye(codes.shape[1], dtype=codes.dtype)
    pseudoinverse = np.linalg.solve(gram, codes.T)
    stacked_atoms = stacked_atoms + solution.robust_residual @ (step_size * pseudoinverse)
    norms = np.linalg.norm(stacked_atoms[:dimension], axis=0)
    stacked_atoms /= np.where(norms > _MIN_ATOM_NORM, norms, 1)
    return stacked_atoms[:dimension], stacked_atoms[dimension:] / _LABEL_WEIGHT
