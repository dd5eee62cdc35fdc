"""The interface of a single-target tracker."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..camera.frame import validate_image
from ..core.box import Box, validate_roi
from ..core.errors import InputError
from ..core.estimate import Estimate
from ..core.priors import NO_PRIORS, TrackingPriors
from ..features.patches import ensure_packed_layout
from ..inference.batching import InferenceTask, run_task
from .memory import Memory

NOMINAL_PERIOD = 1 / 30  # seconds between frames whose stamps are missing or do not advance


class TrackerInputs(NamedTuple):
    """The validated inputs of one frame."""

    image: np.ndarray
    dt: float  # seconds since the previous frame; always positive
    other_target_boxes: Sequence[Box]
    priors: TrackingPriors


@dataclass(frozen=True)
class Proposal:
    """The result of `Tracker.propose`. A subclass adds the data that its `_commit` needs."""

    estimate: Estimate  # what is reported if association accepts the proposal


class Tracker(ABC):
    """Tracks one target.

    Call `init` once, and `update` for each later frame. For several targets, `Pipeline` splits
    `update` into `propose` and `commit`, and assigns boxes to targets between the two.

    Images are uint8 arrays, (H, W) gray or (H, W, 3) BGR. An image may be a view with padded rows
    or reversed channels. It is never modified, and not referenced after the frame is committed.
    Stamps are in seconds; without them, frames are `NOMINAL_PERIOD` apart.

    Attributes:
        detects_loss: whether the tracker leaves state TRACKING when it loses the target.
        caveat: after `init`, why the ROI may be hard to track; otherwise empty.
        network_description: the third-party network and its runtime; empty if there is none.
    """

    def __init__(self, detects_loss: bool = False, network_description: str = "") -> None:
        self.detects_loss = detects_loss
        self.network_description = network_description
        self.caveat = ""
        self._image_size: tuple[int, int] | None = None  # width, height
        self._previous_stamp: float | None = None

    def init(self, image: np.ndarray, box: Iterable[float], stamp: float | None = None) -> None:
        """Start or restart on `box` (x, y, width, height in pixels), clipped to the image."""
        image_size = validate_image(image)
        self._initialize(ensure_packed_layout(image), validate_roi(box, *image_size))
        self._image_size, self._previous_stamp = image_size, stamp

    def update(
        self,
        image: np.ndarray,
        stamp: float | None = None,
        others: Sequence[Box] = (),
        hints: TrackingPriors = NO_PRIORS,
    ) -> Estimate:
        """Track the target in the next frame: `propose`, then `commit` the proposal as accepted."""
        proposal = run_task(self.propose(image, stamp, other_target_boxes=others, priors=hints))
        self.commit(proposal, accepted=True)
        return proposal.estimate

    def propose(
        self,
        image: np.ndarray,
        stamp: float | None = None,
        other_target_boxes: Sequence[Box] = (),
        priors: TrackingPriors = NO_PRIORS,
    ) -> InferenceTask[Proposal]:
        """Locate the target in the next frame, without updating any appearance model.

        Run the returned task with `run_task` or `run_batched`, and pass its result to `commit`.

        Args:
            other_target_boxes: the boxes of the other tracked targets in the previous frame.
            priors: camera motion, depth and detections for this target.
        """
        self._validate_next_image(image)
        previous_stamp, self._previous_stamp = self._previous_stamp, stamp
        dt = 0.0 if stamp is None or previous_stamp is None else stamp - previous_stamp
        if not 0 < dt < math.inf:
            dt = NOMINAL_PERIOD
        inputs = TrackerInputs(ensure_packed_layout(image), dt, other_target_boxes, priors)
        return self._propose(inputs)

    def commit(self, proposal: Proposal, accepted: bool) -> None:
        """Finish the frame of `proposal`.

        Args:
            accepted: False if association gave the box to another target. The appearance models
                are updated only if it is True.
        """
        self._commit(proposal, accepted)

    def correct(self, image: np.ndarray, box: Iterable[float]) -> None:
        """Replace the estimate for `image`, the last committed frame, with `box`."""
        image_size = self._validate_next_image(image)
        self._correct(ensure_packed_layout(image), validate_roi(box, *image_size))

    def get_scene_interval(self) -> float:
        """Return the seconds between the scene updates that this tracker needs now, or infinity."""
        return math.inf

    def use_shared_scene(self) -> None:  # noqa: B027
        """Take scene updates from the priors from now on, instead of running a detector."""

    def remember(self) -> Memory:
        """Export the target's appearance. Any thread may call this, at any time after `init`."""
        raise InputError("this tracker cannot re-detect a lost target, so it cannot save one")

    def recall(self, image: np.ndarray, memory: Memory, stamp: float | None = None) -> Estimate:
        """Start in state LOST instead of calling `init`, and search later frames for `memory`."""
        image_size = validate_image(image)
        estimate = self._initialize_from_memory(ensure_packed_layout(image), memory)
        self._image_size, self._previous_stamp = image_size, stamp
        return estimate

    @abstractmethod
    def _initialize(self, image: np.ndarray, box: Box) -> None:
        """Build the target's models from `box`, which is inside `image`."""

    @abstractmethod
    def _propose(self, inputs: TrackerInputs) -> InferenceTask[Proposal]:
        """Implement `propose`. Without network calls, return `make_completed_task(proposal)`."""

    @abstractmethod
    def _commit(self, proposal: Any, accepted: bool) -> None:
        """Implement `commit`. `proposal` is the result of the last `_propose`."""

    def _correct(self, image: np.ndarray, box: Box) -> None:
        self._initialize(image, box)

    def _initialize_from_memory(self, image: np.ndarray, memory: Memory) -> Estimate:
        raise InputError("this tracker cannot re-detect a lost target, so it cannot load one")

    def _validate_next_image(self, image: np.ndarray) -> tuple[int, int]:
        if self._image_size is None:
            raise InputError("call init before update or correct")
        width, height = validate_image(image)
        if (width, height) != self._image_size:
            initial_width, initial_height = self._image_size
            raise InputError(
                f"the image size changed from {initial_width} x {initial_height} "
                f"to {width} x {height}; start the target again"
            )
        return width, height
