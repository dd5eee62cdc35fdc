"""Logistic models of the probability that a box is on the target.

`training/fit_verifier.py` fits their weights on the tracker's own runs.
"""

from __future__ import annotations

import enum
import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ...core.box import Box
from ...core.errors import InputError, make_unknown_name_error
from ...inference.linear_model import LinearModel
from .verifier_features import CANDIDATE_INPUT_NAMES, CalibrationFeatures, PredictionFeatures

WEIGHTS_PATH = Path(__file__).with_name("verifiers.json")


class VerifierModel(enum.Enum):
    """The values are keys in `verifiers.json`."""

    CONTINUATION = "continuation"  # a candidate that continues the track without a break
    DETECTION = "detection"  # any other candidate
    PREDICTION = "prediction"  # the predicted box of a lost target
    CALIBRATION = "calibration"  # maps any of those logits to that of the reported score


INPUT_NAMES = MappingProxyType(
    {
        VerifierModel.CONTINUATION: CANDIDATE_INPUT_NAMES,
        VerifierModel.DETECTION: CANDIDATE_INPUT_NAMES,
        VerifierModel.PREDICTION: PredictionFeatures._fields,
        VerifierModel.CALIBRATION: CalibrationFeatures._fields,
    }
)


class VerifierSample(NamedTuple):
    """One evaluation of a model. Labeled by the ground truth at `box`, it is a training sample."""

    model: VerifierModel
    box: Box  # clipped to the image
    inputs: np.ndarray | Sequence[float]  # in the order of `INPUT_NAMES[model]`


class Verifier:
    """Holds one linear model for each `VerifierModel`.

    Args:
        coefficients: `{model name: {"bias": bias, "weights": {feature name: weight}}}`.

    Raises:
        InputError: if a model is missing, or its weights are not those of `INPUT_NAMES`.
    """

    def __init__(self, coefficients: Mapping[str, Any]) -> None:
        self._models = {
            model: LinearModel(model.value, coefficients, INPUT_NAMES[model])
            for model in VerifierModel
        }

    def compute_logit(self, sample: VerifierSample) -> float:
        """Return the logit of the probability that `sample.box` is on the target."""
        return self._models[sample.model].compute_logit(sample.inputs)


@cache
def load_verifier(name: str) -> Verifier:
    """Return the verifier that `verifiers.json` stores under `name`."""
    coefficients_by_name = json.loads(WEIGHTS_PATH.read_text())
    if name not in coefficients_by_name:
        raise make_unknown_name_error("verifier", name, coefficients_by_name)
    try:
        return Verifier(coefficients_by_name[name])
    except InputError as error:
        raise InputError(f"{WEIGHTS_PATH}, entry {name!r}: {error}") from None
