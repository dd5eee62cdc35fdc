"""Decides which start requests a stop request cancels. This module does not import ROS.

The two services have separate queues, and a start is slow, so a stop can overtake it.
"""

import time
from collections import deque
from collections.abc import Collection
from typing import NamedTuple

_ARRIVAL_JITTER = 0.05  # seconds within which the order of arrival is not the order of sending
_MAX_TRANSIT_TIME = 3.0  # seconds; assumed for a large request


class ServiceRequest(NamedTuple):
    target_ids: Collection[str]  # for a stop, empty means all targets
    send_stamp: int  # nanoseconds, by the client's clock; 0 if unknown
    receive_time: float  # seconds, by a steady clock


class RequestOrder:
    """One thread adds requests. Another may query them, and finish starts."""

    def __init__(self) -> None:
        self._pending_starts: list[ServiceRequest] = []
        self._recent_stops: deque[ServiceRequest] = deque()

    def add_start(self, target_ids: Collection[str], send_stamp: int) -> ServiceRequest:
        """Return the record to pass to `is_canceled` and `finish_start`."""
        start = ServiceRequest(target_ids, send_stamp, time.monotonic())
        self._pending_starts.append(start)
        return start

    def finish_start(self, start: ServiceRequest) -> None:
        self._pending_starts.remove(start)

    def get_pending_ids(self) -> set[str]:
        """Return the ids that unfinished starts specify."""
        starts = self._pending_starts.copy()
        return {target_id for start in starts for target_id in start.target_ids if target_id}

    def add_stop(self, target_ids: Collection[str], send_stamp: int) -> None:
        now = time.monotonic()
        start_times = [start.receive_time for start in self._pending_starts.copy()]
        expiry_time = min(start_times, default=now) - _MAX_TRANSIT_TIME
        while self._recent_stops and self._recent_stops[0].receive_time < expiry_time:
            self._recent_stops.popleft()
        self._recent_stops.append(ServiceRequest(target_ids, send_stamp, now))

    def is_canceled(self, start: ServiceRequest, target_id: str) -> bool:
        """Return whether a stop that was sent after `start` applies to its ROI with this id."""
        return any(
            _is_sent_after(stop, start)
            for stop in self._recent_stops.copy()
            if not stop.target_ids or target_id in stop.target_ids
        )


def _is_sent_after(stop: ServiceRequest, start: ServiceRequest) -> bool:
    """Clients' clocks may disagree, so they decide only if the order of arrival is ambiguous."""
    arrival_delay = stop.receive_time - start.receive_time
    is_ambiguous = -_MAX_TRANSIT_TIME < arrival_delay < _ARRIVAL_JITTER
    if is_ambiguous and stop.send_stamp and start.send_stamp:
        return stop.send_stamp >= start.send_stamp
    return arrival_delay > 0
