"""A fitted linear model whose weights are stored by feature name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.errors import InputError


class LinearModel:
    """Maps a vector of features to a logit.

    Args:
        name: the model's key in `coefficients`.
        coefficients: `{model name: {"bias": bias, "weights": {feature name: weight}}}`.
        feature_names: in the order in which `compute_logit` receives their values.

    Raises:
        InputError: if the model is missing, or its weights are not those of `feature_names`.
    """

    def __init__(
        self, name: str, coefficients: Mapping[str, Any], feature_names: Sequence[str]
    ) -> None:
        try:
            entry = coefficients[name]
            self._bias = float(entry["bias"])
            weights = {feature: float(weight) for feature, weight in entry["weights"].items()}
        except (KeyError, TypeError, ValueError, AttributeError):
            raise InputError(
                f"model {name!r} is missing or malformed: expected "
                '{"bias": number, "weights": {feature name: number}}'
            ) from None

        missing_names = [feature for feature in feature_names if feature not in weights]
        unknown_names = [feature for feature in weights if feature not in feature_names]
        problems = []
        if missing_names:
            problems.append(f"no weight for {', '.join(missing_names)}")
        if unknown_names:
            problems.append(f"no feature named {', '.join(unknown_names)}")
        if problems:
            raise InputError(
                f"model {name!r} does not match the tracker's features: " + "; ".join(problems)
            )
        self._weights = np.array([weights[feature] for feature in feature_names])

    def compute_logit(self, features: np.ndarray | Sequence[float]) -> float:
        return float(self._bias + self._weights @ features)
