"""The low-rank coder against independent solvers, and dictionary learning."""

import cv2
import numpy as np
import pytest
from scipy.optimize import minimize

from lcrst_tracker import create_tracker
from lcrst_tracker.sparse_coding.dictionary import update_dictionary
from lcrst_tracker.sparse_coding.low_rank import CodingObjective, LowRankCoder, SolverSchedule

CONVERGED_SCHEDULE = SolverSchedule(
    iterations=400, initial_mu=1.0, data_mu_ratio=8.0, mu_growth=1.02
)


def normalize_columns(matrix):
    return matrix / np.linalg.norm(matrix, axis=0)


def make_problem(seed):
    """Return 12 atoms, and 8 noisy samples from the span of the first three."""
    rng = np.random.default_rng(seed)
    atoms = normalize_columns(rng.normal(size=(30, 12)))
    samples = atoms[:, :3] @ rng.random((3, 8)) + 0.05 * rng.normal(size=(30, 8))
    return atoms, normalize_columns(samples)


def compute_locality_weights(atoms, samples):
    distances = np.linalg.norm(atoms[:, :, None] - samples[:, None], axis=0)
    return np.exp((distances - distances.max(0)) / CodingObjective.locality_sigma)


def compute_objective(atoms, samples, codes):
    """Evaluate the default `CodingObjective`, with the constraint met exactly."""
    return (
        2 * np.linalg.norm(codes, "nuc")
        + np.square(compute_locality_weights(atoms, samples) * codes).sum()
        + 0.1 * np.abs(codes).sum()
        + np.abs(samples - atoms @ codes).sum()
    )


def minimize_smoothed_objective(atoms, samples, initial_codes):
    """Minimize by L-BFGS, with each absolute value |v| replaced by hypot(v, 1e-4)."""
    weights = compute_locality_weights(atoms, samples)

    def compute_value_and_gradient(flat_codes):
        codes = flat_codes.reshape(initial_codes.shape)
        u, singular_values, vt = np.linalg.svd(codes, full_matrices=False)
        residual = samples - atoms @ codes
        abs_singular_values = np.hypot(singular_values, 1e-4)
        abs_codes = np.hypot(codes, 1e-4)
        abs_residual = np.hypot(residual, 1e-4)
        value = (
            2 * abs_singular_values.sum()
            + np.square(weights * codes).sum()
            + 0.1 * abs_codes.sum()
            + abs_residual.sum()
        )
        gradient = (
            2 * (u * singular_values / abs_singular_values) @ vt
            + 2 * weights**2 * codes
            + 0.1 * codes / abs_codes
            - atoms.T @ (residual / abs_residual)
        )
        return value, gradient.ravel()

    result = minimize(
        compute_value_and_gradient,
        initial_codes.ravel(),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 600},
    )
    return result.x.reshape(initial_codes.shape)


def record_coding_problems(tracker, images, monkeypatch):
    """Return (coder, samples) for each call of `LowRankCoder.solve` while tracking `images`."""
    problems, original_solve = [], LowRankCoder.solve

    def record_and_solve(coder, samples):
        problems.append((coder, samples))
        return original_solve(coder, samples)

    with monkeypatch.context() as patch:
        patch.setattr(LowRankCoder, "solve", record_and_solve)
        for image in images:
            tracker.update(image)
    return problems


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("schedule", [CONVERGED_SCHEDULE, SolverSchedule(iterations=200)])
def test_solver_reaches_the_optimum_of_cvxpy(seed, schedule):
    cp = pytest.importorskip("cvxpy")
    atoms, samples = make_problem(seed)
    weights = compute_locality_weights(atoms, samples)
    codes = cp.Variable((12, 8))
    cost = 2 * cp.normNuc(codes) + cp.sum_squares(cp.multiply(weights, codes))
    cost += 0.1 * cp.sum(cp.abs(codes)) + cp.sum(cp.abs(samples - atoms @ codes))
    optimum = cp.Problem(cp.Minimize(cost)).solve(solver="CLARABEL")

    codes.value = LowRankCoder(atoms, CodingObjective(), schedule).solve(samples).codes
    assert cost.value == pytest.approx(optimum, rel=1e-3)
    assert compute_objective(atoms, samples, codes.value) == pytest.approx(cost.value)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("lcrst", {"refine_every": 0}), ("lcrst-fast", {"refine_every": 0}), ("lcrst-paper", {})],
)
def test_default_iterations_nearly_converge_on_real_frames(name, settings, data, monkeypatch):
    image_paths = sorted((data / "short/David/img").iterdir())[:21]
    first_image, *later_images = (cv2.imread(str(path)) for path in image_paths)
    tracker = create_tracker(name, **settings)
    tracker.init(first_image, (128, 79, 64, 78))
    problems = record_coding_problems(tracker, later_images, monkeypatch)
    assert len(problems) >= 20

    no_iterations = SolverSchedule(iterations=0, initial_mu=2.0, data_mu_ratio=16.0)
    initial_gaps, final_gaps = [], []
    for coder, all_samples in problems[:: len(problems) // 3]:
        atoms, samples = coder.atoms.astype(float), all_samples[:, :4].astype(float)
        initial_coder = LowRankCoder(coder.atoms, CodingObjective(), no_iterations)
        initial_codes = initial_coder.solve(samples.astype(np.float32)).codes
        final_codes = coder.solve(samples.astype(np.float32)).codes
        optimal_codes = minimize_smoothed_objective(atoms, samples, initial_codes)
        optimum = compute_objective(atoms, samples, optimal_codes)
        initial_gaps.append(compute_objective(atoms, samples, initial_codes) / optimum - 1)
        final_gaps.append(compute_objective(atoms, samples, final_codes) / optimum - 1)
    initial_gap, final_gap = np.mean(initial_gaps), np.mean(final_gaps)
    print(f"\n{name}: above the optimum by {final_gap:.2%}; with no iterations, {initial_gap:.2%}")
    assert -1e-3 < final_gap < 0.05
    assert final_gap < 0.6 * initial_gap


@pytest.mark.parametrize("power", [0.7, 1.0])
def test_sparse_error_absorbs_an_occlusion(power):
    atoms = normalize_columns(np.random.default_rng(0).normal(size=(200, 12)))
    samples = atoms[:, :1].repeat(4, axis=1)
    samples[:20] += 0.5
    solution = LowRankCoder(atoms, CodingObjective(power=power), CONVERGED_SCHEDULE).solve(samples)
    np.testing.assert_allclose(solution.codes[0], 1, atol=0.05)
    np.testing.assert_allclose(solution.error[:20], 0.5, atol=0.05)
    assert np.abs(solution.error[20:]).max() < 0.02


def test_dictionary_learning_reduces_reconstruction_and_classification_errors():
    rng = np.random.default_rng(0)
    labels = np.eye(2).repeat(10, axis=1)
    class_means = rng.normal(size=(100, 2))
    train_samples = normalize_columns(class_means @ labels + 0.5 * rng.normal(size=(100, 20)))
    test_samples = normalize_columns(class_means @ labels + 0.5 * rng.normal(size=(100, 20)))
    classifier = labels[:, ::2]
    atoms = normalize_columns(class_means @ classifier + 2 * rng.normal(size=(100, 10)))

    def compute_test_errors(atoms, classifier):
        solution = LowRankCoder(atoms, CodingObjective(), CONVERGED_SCHEDULE).solve(test_samples)
        reconstruction_error = np.square(solution.residual).mean()
        classification_error = np.square(labels - classifier @ solution.codes).mean()
        return np.array([reconstruction_error, classification_error])

    initial_errors = compute_test_errors(atoms, classifier)
    schedule = SolverSchedule(iterations=10, initial_mu=2.0, data_mu_ratio=16.0)
    for _ in range(20):
        atoms, classifier = update_dictionary(
            atoms, classifier, train_samples, labels, CodingObjective(), schedule, step_size=0.5
        )
    assert (compute_test_errors(atoms, classifier) < 0.7 * initial_errors).all()
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=0), 1)
