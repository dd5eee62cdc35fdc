"""The slower closed-loop scenarios run only if `LCRST_ALL_SCENARIOS` is set."""

import os

import pytest

RUN_ALL_SCENARIOS = bool(os.environ.get("LCRST_ALL_SCENARIOS"))
requires_all_scenarios = pytest.mark.skipif(
    not RUN_ALL_SCENARIOS, reason="set LCRST_ALL_SCENARIOS=1"
)
