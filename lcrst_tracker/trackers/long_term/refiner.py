"""Refines a candidate's box with a small network, which also scores its identity and visibility."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from ...features.affine_box import AffineBox
from ...features.frame_sampler import FrameSampler
from ...inference.batching import InferenceTask, request_inference, run_task
from ...inference.refiner_model import (
    CROP_SIZE,
    CROP_SPAN,
    INPUT_BOX_EDGES,
    CropEncoding,
    RefinerInput,
    RefinerNetwork,
    RefinerOutput,
    RefinerPrediction,
    RefinerTemplate,
    make_refiner_template,
)
from .numerics import clamp

NEW_CANDIDATE_DT = 0.15  # seconds of process noise that a new candidate's box is assumed to have
_MAX_EDGE_STEP = 0.7  # half box sides, in one refinement
_MAX_LOG_ASPECT = 2.0


class Refinement(NamedTuple):
    box: AffineBox
    prediction: RefinerPrediction
    encoding: CropEncoding
    edges: np.ndarray  # left, top, right and bottom of `box`, in the crop's coordinates
    contrast: float  # the largest standard deviation of the crop's channels
    is_rejected: bool = False  # association gave the box to another target


class Refiner:
    """Compares a crop with the initial template, which never changes, and a recent one.

    The recent template is delayed on purpose: against the previous frame, any drift would match.

    Args:
        sampler, box: the first frame, and the target in it.
        process_noise: the standard deviation of a box edge after 1 s, in half box sides.

    Attributes:
        initial_refinement: the network's output for the first frame, with `box` unchanged.
    """

    def __init__(
        self, network: RefinerNetwork, sampler: FrameSampler, box: AffineBox, process_noise: float
    ) -> None:
        self._network = network
        self._process_noise = process_noise
        crop, log_aspect = _extract_crop(sampler, box)
        encoding = network.encode_crop(crop, log_aspect)
        template = run_task(self._make_masked_template(crop, encoding))
        self._initial_template = self._recent_template = self._queued_template = template
        prediction = network.predict_box(encoding, template, template)
        self.initial_refinement = Refinement(
            box, prediction, encoding, INPUT_BOX_EDGES, _compute_contrast(crop)
        )

    def refine_box(
        self, sampler: FrameSampler, box: AffineBox, dt: float
    ) -> InferenceTask[Refinement]:
        """Move each edge of `box` towards the network's prediction, with a Kalman gain.

        Args:
            dt: seconds since the box was last refined. The network's errors are correlated
                between frames, so the gain depends on time and not on the number of calls.
        """
        crop, log_aspect = _extract_crop(sampler, box)
        encoding, prediction = yield from self._run_network(
            crop, log_aspect, self._initial_template, self._recent_template
        )
        variance = self._process_noise**2 * dt
        innovation = prediction.edges - INPUT_BOX_EDGES
        step = innovation * variance / (variance + np.square(prediction.edge_errors))
        edges = INPUT_BOX_EDGES + np.clip(step, -_MAX_EDGE_STEP, _MAX_EDGE_STEP)
        left, top, right, bottom = edges.tolist()
        refined_box = AffineBox(
            x=box.x + box.width * (left + right) / 4,
            y=box.y + box.height * (top + bottom) / 4,
            width=box.width * (right - left) / 2,
            height=box.height * (bottom - top) / 2,
        )
        return Refinement(refined_box, prediction, encoding, edges, _compute_contrast(crop))

    def queue_template(self, refinement: Refinement) -> None:
        """Make the queued template the recent one, and queue one from `refinement`."""
        self._recent_template = self._queued_template
        self._queued_template = make_refiner_template(
            refinement.encoding, refinement.edges, refinement.prediction.mask
        )

    def discard_queued_template(self) -> None:
        self._queued_template = self._recent_template

    def set_recent_template(self, sampler: FrameSampler, box: AffineBox) -> InferenceTask[None]:
        """Make `box` the recent template without a delay, and independently of the others."""
        crop, log_aspect = _extract_crop(sampler, box)
        output = yield from self._run_network(  # for the encoding only
            crop, log_aspect, self._initial_template, self._recent_template
        )
        template = yield from self._make_masked_template(crop, output.encoding)
        self._recent_template = self._queued_template = template

    def reset_recent_template(self) -> None:
        """Replace the recent template with the initial one, since its box was wrong."""
        self._recent_template = self._queued_template = self._initial_template

    def _make_masked_template(
        self, crop: np.ndarray, encoding: CropEncoding
    ) -> InferenceTask[RefinerTemplate]:
        """Predict the target's mask by matching the crop with itself."""
        unmasked = make_refiner_template(encoding, INPUT_BOX_EDGES)
        output = yield from self._run_network(crop, encoding.log_aspect, unmasked, unmasked)
        return make_refiner_template(encoding, INPUT_BOX_EDGES, output.prediction.mask)

    def _run_network(
        self,
        crop: np.ndarray,
        log_aspect: float,
        initial_template: RefinerTemplate,
        recent_template: RefinerTemplate,
    ) -> InferenceTask[RefinerOutput]:
        network_input = RefinerInput(crop, log_aspect, initial_template, recent_template)
        return request_inference(self._network.refine_crops, network_input)


def _extract_crop(sampler: FrameSampler, box: AffineBox) -> tuple[np.ndarray, float]:
    """Return the network's input: the crop around `box`, and the log of its aspect ratio."""
    crop = sampler.extract_patches([box], (CROP_SIZE, CROP_SIZE), (CROP_SPAN, CROP_SPAN))[0]
    return crop, clamp(math.log(box.width / box.height), -_MAX_LOG_ASPECT, _MAX_LOG_ASPECT)


def _compute_contrast(crop: np.ndarray) -> float:
    _, standard_deviations = cv2.meanStdDev(crop)
    return float(standard_deviations.max())
