"""The existing targets by id, and the followed one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence

from ..association.duplicate_suppression import is_intended_duplicate
from ..core.errors import InputError
from ..core.limits import check_text_length
from ..core.track import TrackEndedEvent
from .roi import Roi
from .target import Target

_MAX_QUOTED_ID_LENGTH = 80


class TargetRegistry:
    """The only place that stores which target is followed.

    `follow_id` may name a target that does not exist yet. Only a start request that gives a target
    that id makes it the followed one, so a restarted node never follows an initial ROI by accident.
    """

    def __init__(self, on_follow_change: Callable[[str], None]) -> None:
        self.follow_id = ""
        self._followed_target: Target | None = None
        self._on_follow_change = on_follow_change
        self._targets: dict[str, Target] = {}
        self._events: list[TrackEndedEvent] = []
        self._last_assigned_id = 0

    def __iter__(self) -> Iterator[Target]:
        """Iterate over a copy, in start order, so that targets can be ended meanwhile."""
        return iter(list(self._targets.values()))

    def __contains__(self, target_id: str) -> bool:
        return target_id in self._targets

    def __getitem__(self, target_id: str) -> Target:
        if target_id not in self._targets:
            raise InputError(f"no target has the id {target_id[:_MAX_QUOTED_ID_LENGTH]!r}")
        return self._targets[target_id]

    def is_followed(self, target: Target) -> bool:
        return target is self._followed_target

    def set_follow_id(self, target_id: str) -> None:
        check_text_length("id", target_id)
        target = self._targets.get(target_id)
        if target:
            _check_can_follow(target)
        self._followed_target = target
        if target_id != self.follow_id:
            self.follow_id = target_id
            self._on_follow_change(target_id)

    def check_capacity(self, rois: Sequence[Roi], max_targets: int) -> None:
        target_count = len(self._targets) + sum(roi.id not in self._targets for roi in rois)
        if target_count > max_targets:
            raise InputError(
                f"too many targets: there would be {target_count}, and max_targets is {max_targets}"
            )

    def add_targets(
        self, targets: Sequence[Target], *, stamp: int, follow: bool, is_initial: bool
    ) -> None:
        """Add all targets, assigning missing ids, or raise `InputError` and add none.

        Args:
            stamp: of the frame that the targets were started on, in nanoseconds.
            follow: follow the single target.
            is_initial: they are initial ROIs, which never match a pending `follow_id`.
        """
        is_follow_pending = (
            bool(self.follow_id) and self._followed_target is None and not is_initial
        )
        new_followed_target = None
        for target in targets:
            if follow or (is_follow_pending and target.id == self.follow_id):
                _check_can_follow(target)
                new_followed_target = target

        requested_ids = {target.id for target in targets}
        for target in targets:
            target.id = target.id or self._assign_id(requested_ids)
            replaced_target = self._targets.pop(target.id, None)
            if replaced_target and self.is_followed(replaced_target) and not new_followed_target:
                self.set_follow_id("")  # the new ROI may be on another object
            target.identity.allowed_duplicate_ids = {
                other.identity.instance_id
                for other in self
                if is_intended_duplicate(target.estimate, other.get_estimate_at(stamp))
            }
            self._targets[target.id] = target
        if new_followed_target:
            self.set_follow_id(new_followed_target.id)

    def end_target(self, target: Target, reason: str, failed: bool = False) -> None:
        """Remove `target` and record the event, unless it has already ended or been replaced."""
        if self._targets.get(target.id) is not target:
            return
        del self._targets[target.id]
        self._events.append(TrackEndedEvent(target.id, reason, failed))
        if self.is_followed(target):
            self.set_follow_id("")

    def take_events(self) -> list[TrackEndedEvent]:
        events, self._events = self._events, []
        return events

    def _assign_id(self, reserved_ids: Collection[str]) -> str:
        while True:
            self._last_assigned_id += 1
            target_id = str(self._last_assigned_id)
            is_taken = target_id in self._targets or target_id in reserved_ids
            if not is_taken and target_id != self.follow_id:
                return target_id


def _check_can_follow(target: Target) -> None:
    if not target.identity.detects_loss:
        raise InputError(
            f"the tracker {target.tracker_name} cannot detect the loss of its target, "
            "so the target cannot be followed"
        )
