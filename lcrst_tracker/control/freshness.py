"""Whether a measurement is recent enough to move on."""

from collections import deque
from typing import NamedTuple

from .settings import FollowerSettings

_WINDOW_DURATION = 1.0  # seconds for which a latency must be constant
_MAX_LATENCY_CHANGE = 0.025  # seconds, between the two halves of the window


class _AgeSample(NamedTuple):
    receive_time: float
    age: float


class FreshnessChecker:
    """Applies `timeout`, extended for a latency that is constant but not for one that grows.

    Some drivers stamp their images up to a second early. Such a stamp offset cannot be
    distinguished from a constant transport delay, so a follower that uses the allowance must move
    as if the delay were real.
    """

    def __init__(self) -> None:
        self.stamp_offset = 0.0  # seconds; the constant part of the messages' age on arrival
        self._samples: deque[_AgeSample] = deque()

    def add_age(self, now: float, age: float) -> None:
        """Update `stamp_offset` with a message that is `age` seconds old on arrival at `now`."""
        samples = self._samples
        if samples and not 0 <= now - samples[-1].receive_time <= _WINDOW_DURATION:
            samples.clear()
        samples.append(_AgeSample(now, age))
        while len(samples) > 1 and now - samples[1].receive_time >= _WINDOW_DURATION:
            samples.popleft()
        if now - samples[0].receive_time >= _WINDOW_DURATION:
            self._update_stamp_offset(now)

    def compute_allowance(self, settings: FollowerSettings) -> float:
        """Return the seconds to add to `timeout` so that the stamp offset uses only half of it."""
        return min(max(self.stamp_offset - settings.timeout / 2, 0.0), settings.max_stamp_offset)

    def is_fresh(self, settings: FollowerSettings, age: float) -> bool:
        """Return whether `age`, in seconds, is acceptable. It is negative for a future stamp."""
        return -settings.timeout <= age <= settings.timeout + self.compute_allowance(settings)

    def _update_stamp_offset(self, now: float) -> None:
        older_ages: list[float] = []
        newer_ages: list[float] = []
        for receive_time, age in self._samples:
            is_newer = now - receive_time < _WINDOW_DURATION / 2
            (newer_ages if is_newer else older_ages).append(age)
        # Jitter only increases an age, so the minimum estimates the latency.
        older_latency, newer_latency = min(older_ages), min(newer_ages)
        if abs(newer_latency - older_latency) <= _MAX_LATENCY_CHANGE:
            self.stamp_offset = min(older_latency, newer_latency)
        else:
            self.stamp_offset = min(self.stamp_offset, max(older_latency, newer_latency))
