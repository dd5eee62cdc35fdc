"""One frame for several targets: propose, associate, commit."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..association.duplicate_suppression import suppress_duplicate_tracks
from ..core.estimate import Estimate
from ..core.priors import NO_PRIORS, TrackingPriors
from ..core.scene import SceneUpdate
from ..inference.batching import run_batched
from .frame_buffer import BufferedFrame
from .target import Target, TargetProposal


@dataclass
class TrackingStepResult:
    """Each target is in either `estimates` or `errors`."""

    estimates: dict[Target, Estimate] = field(default_factory=dict)
    errors: dict[Target, Exception] = field(default_factory=dict)  # that its tracker raised
    update_seconds: dict[Target, float] = field(default_factory=dict)


def run_tracking_step(
    targets: Sequence[Target],
    tracked_targets: Sequence[Target],
    entry: BufferedFrame,
    image: np.ndarray,
    priors: Mapping[int, TrackingPriors],
    scene_update: SceneUpdate | None,
) -> TrackingStepResult:
    """Update `targets` with `image`, the decoded pixels of `entry`.

    No tracker updates a model before association has seen the proposals of all of them.

    Args:
        tracked_targets: those in state TRACKING before this frame. A lost target is not reacquired
            on one of their boxes.
        priors: by instance id.
        scene_update: the built-in detector's new output, which all targets share.
    """
    result = TrackingStepResult()

    tasks = []
    for target in targets:
        other_target_boxes = [
            other.estimate.box
            for other in tracked_targets
            if target.identity.is_exclusive_with(other.identity)
        ]
        target_priors = priors.get(target.identity.instance_id, NO_PRIORS)
        if scene_update:
            target_priors = target_priors._replace(scene_update=scene_update)
        tasks.append(target.propose(image, entry, other_target_boxes, target_priors))
    proposals: dict[Target, TargetProposal] = {}
    for target, outcome in zip(targets, run_batched(tasks), strict=True):
        result.update_seconds[target] = outcome.seconds
        if outcome.error:
            result.errors[target] = outcome.error
        elif outcome.result:
            proposals[target] = outcome.result

    rejected = suppress_duplicate_tracks(
        {target.identity: proposal.estimate for target, proposal in proposals.items()}
    )

    for target, proposal in proposals.items():
        start_time = time.perf_counter()
        try:
            accepted = target.identity not in rejected
            result.estimates[target] = target.commit(proposal, accepted, image, entry)
        except Exception as error:  # one tracker's failure must not stop the other targets
            result.errors[target] = error
        result.update_seconds[target] += time.perf_counter() - start_time
    return result
