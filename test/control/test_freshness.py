"""`timeout`, and its extension for a constant latency."""

import numpy as np
import pytest
from control_inputs import make_step_times

from lcrst_tracker.control.freshness import FreshnessChecker
from lcrst_tracker.control.settings import FollowerSettings

SETTINGS = FollowerSettings(timeout=0.4, max_stamp_offset=1.0)


def make_checker(ages):
    checker = FreshnessChecker()
    for now, age in zip(make_step_times(len(ages)), ages, strict=True):
        checker.add_age(now, age)
    return checker


@pytest.mark.parametrize(
    ("age", "expected"), [(-0.5, False), (-0.3, True), (0.4, True), (0.5, False)]
)
def test_timeout_limits_past_and_future_stamps(age, expected):
    assert FreshnessChecker().is_fresh(SETTINGS, age) == expected


@pytest.mark.parametrize(
    ("ages", "expected_allowance"),
    [
        ([0.9] * 30, 0.7),
        ([0.9, 1.1, 1.0] * 10, 0.7),
        ([0.9] * 15, 0.0),
        ([0.1] * 30, 0.0),
        ([5.0] * 30, 1.0),
        (np.linspace(0, 1.5, 60), 0.0),
    ],
    ids=["constant", "jitter", "under a second", "small", "over max_stamp_offset", "growing"],
)
def test_only_a_constant_latency_extends_the_timeout(ages, expected_allowance):
    checker = make_checker(ages)
    assert checker.compute_allowance(SETTINGS) == pytest.approx(expected_allowance)
    assert checker.is_fresh(SETTINGS, 0.39 + expected_allowance)
    assert not checker.is_fresh(SETTINGS, 0.41 + expected_allowance)
