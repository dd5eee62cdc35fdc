"""Decides which target gets an object that several trackers have proposed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..core.estimate import Estimate, State

DUPLICATE_IOU = 0.6  # two boxes with a higher IoU are on the same object
INTENDED_DUPLICATE_IOU = DUPLICATE_IOU / 2  # a ROI that overlaps a target this much may share it


@dataclass(eq=False)
class TargetIdentity:
    """What association remembers about one target between frames."""

    instance_id: int
    detects_loss: bool  # a tracker that cannot detect loss is a baseline, and is never overruled
    was_tracked: bool  # in its previous frame
    # The targets that were already on this object when a user started this target on it.
    allowed_duplicate_ids: set[int] = field(default_factory=set)
    # The target that got the object the last time that this one proposed a box as tracked.
    suppressed_by: int | None = None

    def is_exclusive_with(self, other: TargetIdentity) -> bool:
        """Return whether the two targets must be on different objects."""
        return (
            other is not self
            and other.instance_id not in self.allowed_duplicate_ids
            and self.instance_id not in other.allowed_duplicate_ids
        )


def is_intended_duplicate(new_estimate: Estimate, existing_estimate: Estimate) -> bool:
    """Return whether a new target was started on the object of an existing one."""
    both_tracked = new_estimate.seen and existing_estimate.seen
    return both_tracked and existing_estimate.box.iou(new_estimate.box) > INTENDED_DUPLICATE_IOU


def suppress_duplicate_tracks(proposals: Mapping[TargetIdentity, Estimate]) -> set[TargetIdentity]:
    """Return the targets whose proposal is rejected, and update each `suppressed_by`.

    An object goes to the target that tracked it in the previous frame, or else to the proposal with
    the higher score.
    """

    def get_priority(target: TargetIdentity) -> tuple[bool, bool, float]:
        return not target.was_tracked, target.suppressed_by is not None, -proposals[target].score

    claimants = [
        target for target, estimate in proposals.items() if estimate.seen and target.detects_loss
    ]
    accepted: list[TargetIdentity] = []
    rejected = set()
    for target in sorted(claimants, key=get_priority):
        owners = [other for other in accepted if other.is_exclusive_with(target)]
        owners += _find_coasting_owners(target, proposals)
        box = proposals[target].box
        duplicates = [other for other in owners if box.iou(proposals[other].box) > DUPLICATE_IOU]
        if duplicates:
            target.suppressed_by = duplicates[0].instance_id
            rejected.add(target)
        else:
            target.suppressed_by = None
            accepted.append(target)
    return rejected


def _find_coasting_owners(
    target: TargetIdentity, proposals: Mapping[TargetIdentity, Estimate]
) -> list[TargetIdentity]:
    """An owner keeps its object while it coasts. Otherwise the suppressed target would get it."""
    if target.suppressed_by is None:
        return []
    return [
        other
        for other, estimate in proposals.items()
        if other.instance_id == target.suppressed_by
        and estimate.state is State.COASTING
        and other.suppressed_by is None
    ]
