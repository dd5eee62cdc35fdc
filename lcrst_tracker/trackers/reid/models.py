"""The two fitted models of `ReidTracker`. `training/fit_identity.py` fits their weights."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ...association.person_identity import PersonFeatures
from ...inference.linear_model import LinearModel
from .evidence import ScoreFeatures

WEIGHTS_PATH = Path(__file__).with_name("identity_models.json")


class IdentityModels(NamedTuple):
    person: LinearModel  # the logit that a detected person is the target, against none being it
    score: LinearModel  # the logit that the reported box is on the target

    @classmethod
    def from_coefficients(cls, coefficients: Mapping[str, Any]) -> IdentityModels:
        """See `LinearModel` for the format."""
        return cls(
            LinearModel("person", coefficients, PersonFeatures._fields),
            LinearModel("score", coefficients, ScoreFeatures._fields),
        )


@cache
def load_identity_models() -> IdentityModels:
    return IdentityModels.from_coefficients(json.loads(WEIGHTS_PATH.read_text()))
