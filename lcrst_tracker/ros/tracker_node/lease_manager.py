"""The tracker's side of the protocol in `control.lease`. This module does not import ROS."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from ...association.settings import DETECTOR_ID_PREFIX
from ...control.lease import LEASE_TIMEOUT, RENEWAL_TIMEOUT, LeaseEnd, LeaseOperation, LeaseState
from ...core.errors import InputError
from ...core.track import TrackEndedEvent
from ...pipeline.pipeline import Pipeline

_END_REPORT_DURATION = 1.0  # seconds after a token's last request for which its end is reported
_MAX_STORED_LEASE_COUNT = 64
_MAX_QUOTED_ID_LENGTH = 80


@dataclass
class Lease:
    token: str
    request_time: float  # of the latest request, on the steady clock
    renewal_time: float = -math.inf
    target_id: str = ""  # empty until the lease is granted
    started_instance_id: int | None = None  # of the target, if it was started for this lease
    end: LeaseEnd | None = None


class LeaseManager:
    """Grants one lease at a time. When that ends, so do its following and a target that it started.

    Any thread may call any method, but not with the pipeline's lock held.

    Args:
        on_end: called when a granted lease ends. It must not call this object.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        get_steady_time: Callable[[], float],
        on_end: Callable[[LeaseEnd], object] = lambda lease_end: None,
    ) -> None:
        self._pipeline = pipeline
        self._get_steady_time = get_steady_time
        self._on_end = on_end
        self._lock = threading.Lock()
        self._current: Lease | None = None
        self._leases: dict[str, Lease] = {}  # by token, oldest first, including ended ones

    def process_request(self, token: str, operation: LeaseOperation) -> Lease | None:
        """Return a new lease, which the caller must pass to `grant_lease` or `refuse_lease`."""
        if not token:
            raise InputError("a lease request's token is empty, which would mean no owner")
        with self._lock:
            self._update_current_lease()  # a request that was queued must not revive a lease
            now = self._get_steady_time()
            lease = self._leases.get(token)
            if lease is None:
                return self._add_lease(Lease(token, now), operation)
            lease.request_time = now
            if operation is LeaseOperation.RENEW:
                lease.renewal_time = now
            elif operation is not LeaseOperation.ACQUIRE:
                self._end_lease(lease, "the goal has ended")
            return None

    def grant_lease(self, lease: Lease, target_id: str, was_started: bool) -> None:
        """Follow `target_id` unless `lease` has ended. `was_started`: the target ends with it."""
        with self._lock:
            instance_id = self._get_instance_id(target_id)
            if was_started:
                lease.started_instance_id = instance_id
            if lease.end is None:
                try:
                    if instance_id is None and not target_id.startswith(DETECTOR_ID_PREFIX):
                        quoted_id = repr(target_id[:_MAX_QUOTED_ID_LENGTH])
                        raise InputError(f"no target has the id {quoted_id}")
                    self._pipeline.set_follow_id(target_id)
                    lease.target_id = target_id
                    return
                except InputError as error:
                    self._end_lease(lease, str(error))
            if was_started:
                self._stop_target(target_id)

    def refuse_lease(self, lease: Lease, reason: str) -> None:
        with self._lock:
            self._end_lease(lease, reason)

    def end_current_lease(self, reason: str) -> None:
        with self._lock:
            if self._current:
                self._end_lease(self._current, reason)

    def record_events(self, events: Iterable[TrackEndedEvent]) -> None:
        """End the lease of a target that has ended, with the event's reason."""
        for event in events:
            with self._lock:
                self._update_current_lease()
                lease = self._current
                # The event may be that of an earlier target with the same id.
                if lease and event.id == lease.target_id != self._pipeline.follow_id:
                    self._end_lease(lease, f"the tracker ended target {event.id}: {event.reason}")

    def get_state(self) -> LeaseState:
        """End the lease if it has expired, and return the contents of `target_lease`."""
        with self._lock:
            follow_id = self._update_current_lease()
            now = self._get_steady_time()
            ended = tuple(
                lease.end
                for lease in self._leases.values()
                if lease.end and now - lease.request_time <= _END_REPORT_DURATION
            )
            lease = self._current
            if not (lease and follow_id and follow_id == lease.target_id):
                return LeaseState(follow_id, ended=ended)
            is_renewed = now - lease.renewal_time <= RENEWAL_TIMEOUT
            return LeaseState(follow_id, lease.token, is_renewed, ended)

    def _add_lease(self, lease: Lease, operation: LeaseOperation) -> Lease | None:
        self._leases[lease.token] = lease
        if len(self._leases) > _MAX_STORED_LEASE_COUNT:
            del self._leases[next(iter(self._leases))]
        if operation in (LeaseOperation.RENEW, LeaseOperation.RELEASE):
            lease.end = LeaseEnd(lease.token, True, "the tracker was restarted")
            return None

        if self._current:
            self._end_lease(self._current, "the tracker received a newer goal")
        # Otherwise the previously followed target would move the robot when this goal ends.
        self._pipeline.set_follow_id("")
        if operation is LeaseOperation.WITHDRAW:
            self._end_lease(lease, "the goal has ended")
            return None
        self._current = lease
        return lease

    def _update_current_lease(self) -> str:
        """Apply the timeout and other clients' changes. Return the `follow_id` that was checked."""
        lease, follow_id = self._current, self._pipeline.follow_id
        if lease is None:
            return follow_id
        if follow_id and lease.target_id.startswith(DETECTOR_ID_PREFIX):
            lease.target_id = follow_id  # the detector's id has been resolved to a target's

        if self._get_steady_time() - lease.request_time > LEASE_TIMEOUT:
            reason = (
                f"the tracker received no message from the goal's server in {LEASE_TIMEOUT:g} s"
            )
        elif lease.target_id in ("", follow_id) or self._is_end_event_pending(lease, follow_id):
            return follow_id
        else:
            reason = f"the tracker no longer follows target {lease.target_id}"
        self._end_lease(lease, reason)
        return self._pipeline.follow_id

    def _is_end_event_pending(self, lease: Lease, follow_id: str) -> bool:
        """Return whether the target has ended, so that `record_events` will receive the reason."""
        if follow_id or lease.target_id.startswith(DETECTOR_ID_PREFIX):
            return False
        return self._get_instance_id(lease.target_id) is None

    def _end_lease(self, lease: Lease, reason: str) -> None:
        if lease.end:
            return
        target_id = lease.target_id
        lease.end = LeaseEnd(lease.token, bool(target_id), reason)
        if lease is self._current:
            self._current = None
        if not target_id:
            return
        # A detector's id may be resolved at any time, so any followed target may be the lease's.
        is_followed = self._pipeline.follow_id == target_id
        if is_followed or target_id.startswith(DETECTOR_ID_PREFIX):
            self._pipeline.set_follow_id("")
        # Another client may have restarted the id without `follow`, on an object of its own.
        if lease.started_instance_id is not None and (
            is_followed or self._get_instance_id(target_id) == lease.started_instance_id
        ):
            self._stop_target(target_id)
        self._on_end(lease.end)

    def _stop_target(self, target_id: str) -> None:
        with suppress(InputError):  # it has already ended
            self._pipeline.stop_targets([target_id])

    def _get_instance_id(self, target_id: str) -> int | None:
        tracks = self._pipeline.get_tracks_at(0)
        return next((track.instance_id for track in tracks if track.id == target_id), None)
