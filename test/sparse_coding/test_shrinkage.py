"""Each proximal operator against its definition: no nearby point has a lower cost."""

import numpy as np
import pytest

from lcrst_tracker.sparse_coding.shrinkage import (
    prox_lp,
    prox_nonnegative_l1,
    prox_nonnegative_l21,
    prox_schatten,
    prox_weighted_l2,
)

WEIGHT = 0.6
SHAPE = (6, 4)
LOCALITY_WEIGHTS = np.random.default_rng(9).random(SHAPE)


def constrain_to_nonnegative(penalty):
    return lambda x: penalty(x) if (x >= 0).all() else np.inf


# (operator, penalty)
CONVEX_OPERATORS = {
    "l1": (lambda y: prox_lp(y, WEIGHT), lambda x: np.abs(x).sum()),
    "nuclear": (lambda y: prox_schatten(y, WEIGHT), lambda x: np.linalg.norm(x, "nuc")),
    "weighted l2": (
        lambda y: prox_weighted_l2(y, WEIGHT, LOCALITY_WEIGHTS**2),
        lambda x: 0.5 * np.square(LOCALITY_WEIGHTS * x).sum(),
    ),
    "nonnegative l1": (lambda y: prox_nonnegative_l1(y, WEIGHT), constrain_to_nonnegative(np.sum)),
    "nonnegative l2,1": (
        lambda y: prox_nonnegative_l21(y, WEIGHT, axis=0),
        constrain_to_nonnegative(lambda x: np.linalg.norm(x, axis=0).sum()),
    ),
}


@pytest.mark.parametrize("name", CONVEX_OPERATORS)
def test_operator_minimizes_its_convex_cost(name):
    operator, penalty = CONVEX_OPERATORS[name]
    rng = np.random.default_rng(0)
    y = rng.normal(size=SHAPE)
    minimizer = operator(y)

    def compute_cost(x):
        return 0.5 * np.square(x - y).sum() + WEIGHT * penalty(x)

    axes = np.eye(y.size).reshape(-1, *SHAPE)
    random_directions = rng.normal(size=(100, *SHAPE))
    for direction in (*axes, *-axes, *random_directions, minimizer, -minimizer):
        assert compute_cost(minimizer) <= compute_cost(minimizer + 1e-3 * direction) + 1e-12


@pytest.mark.parametrize("p", [0.3, 0.5, 0.8, 1.0])
def test_prox_lp_finds_the_global_minimum(p):
    y = np.linspace(-3, 3, 121)
    search_grid = np.linspace(-3, 3, 6001)[:, None]

    def compute_cost(x):
        return 0.5 * (x - y) ** 2 + WEIGHT * np.abs(x) ** p

    assert (compute_cost(prox_lp(y, WEIGHT, p)) <= compute_cost(search_grid).min(0) + 1e-3).all()


@pytest.mark.parametrize("shape", [(7, 3), (3, 7), (5, 1)])
@pytest.mark.parametrize("p", [0.5, 1.0])
def test_prox_schatten_equals_shrinkage_of_the_svd(shape, p):
    y = np.random.default_rng(1).normal(size=shape)
    u, singular_values, vt = np.linalg.svd(y, full_matrices=False)
    expected = u * prox_lp(singular_values, WEIGHT, p) @ vt
    np.testing.assert_allclose(prox_schatten(y, WEIGHT, p), expected, atol=1e-9)


@pytest.mark.parametrize("name", CONVEX_OPERATORS)
def test_zero_is_a_fixed_point(name):
    operator, _ = CONVEX_OPERATORS[name]
    assert not operator(np.zeros(SHAPE, np.float32)).any()
