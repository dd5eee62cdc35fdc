"""OpenCV's trackers behind the `Tracker` interface."""

from collections.abc import Callable, Mapping
from typing import Any

import cv2
import numpy as np

from ...core.box import Box
from ...core.errors import InputError
from ...core.estimate import Estimate, State
from ...inference.batching import InferenceTask, make_completed_task
from ...inference.weights import NANOTRACK_PATTERNS, VIT_PATTERNS, find_weight_files
from ..base import Proposal, Tracker, TrackerInputs
from ..settings import TrackerSettings

_CONTRIB_REQUIREMENT = "the contrib modules (opencv-contrib-python)"


class OpenCvTracker(Tracker):
    """The state is TRACKING whenever OpenCV's `update` succeeds. Otherwise the last box is kept.

    OpenCV locates the target and updates its model in that one call. So, unlike the other trackers,
    these learn in `propose`, even from a box that association then rejects.
    """

    def __init__(self, create_backend: Callable[[], Any], uses_network: bool = False) -> None:
        """`create_backend` returns a `cv2.Tracker`; one that `uses_network` also has a score."""
        super().__init__()
        self._create_backend = create_backend
        self._uses_network = uses_network
        self._backend = create_backend()
        self._box: Box | None = None

    def _initialize(self, image: np.ndarray, box: Box) -> None:
        if self._box is not None and not self._uses_network:
            self._backend = self._create_backend()  # KCF keeps state from its previous target
        self._backend.init(_convert_to_contiguous_bgr(image), tuple(round(value) for value in box))
        self._box = box

    def _propose(self, inputs: TrackerInputs) -> InferenceTask[Proposal]:
        assert self._box is not None
        is_found, values = self._backend.update(_convert_to_contiguous_bgr(inputs.image))
        if not is_found:
            return make_completed_task(Proposal(Estimate(self._box, 0.0, State.LOST)))
        box = Box(*map(float, values))
        score = 1.0
        if self._uses_network:
            score = float(np.clip(self._backend.getTrackingScore(), 0, 1))
        (x, y), (previous_x, previous_y) = box.center, self._box.center
        velocity = (x - previous_x) / inputs.dt, (y - previous_y) / inputs.dt
        return make_completed_task(Proposal(Estimate(box, score, State.TRACKING, velocity)))

    def _commit(self, proposal: Proposal, accepted: bool) -> None:
        self._box = proposal.estimate.box


def create_csrt_tracker(settings: TrackerSettings) -> Tracker:
    return OpenCvTracker(_find_backend_factory("CSRT", _CONTRIB_REQUIREMENT))


def create_kcf_tracker(settings: TrackerSettings) -> Tracker:
    return OpenCvTracker(_find_backend_factory("KCF", _CONTRIB_REQUIREMENT))


def create_nano_tracker(settings: TrackerSettings) -> Tracker:
    return _create_network_tracker(
        "Nano", "version 4.7 or later", settings.weights, NANOTRACK_PATTERNS
    )


def create_vit_tracker(settings: TrackerSettings) -> Tracker:
    return _create_network_tracker("Vit", "version 4.9 or later", settings.weights, VIT_PATTERNS)


def _find_backend_factory(name: str, requirement: str) -> Callable[..., Any]:
    factory = getattr(cv2, f"Tracker{name}_create", None)
    if factory is None:
        raise InputError(
            f"this OpenCV ({cv2.__version__}) has no Tracker{name}: it needs {requirement}"
        )
    return factory


def _create_network_tracker(
    name: str, requirement: str, weights_directory: str, patterns: Mapping[str, str]
) -> Tracker:
    factory = _find_backend_factory(name, requirement)
    parameters = getattr(cv2, f"Tracker{name}_Params")()
    for parameter_name, path in find_weight_files(weights_directory, patterns).items():
        setattr(parameters, parameter_name, str(path))
    try:
        return OpenCvTracker(lambda: factory(parameters), uses_network=True)
    except cv2.error as error:
        raise InputError(
            f"weights: OpenCV {cv2.__version__} cannot load the networks in {weights_directory}: "
            f"{error}"
        ) from error


def _convert_to_contiguous_bgr(image: np.ndarray) -> np.ndarray:
    if image.ndim == 3:
        return np.ascontiguousarray(image)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
