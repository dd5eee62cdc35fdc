"""Schedules expensive work by time and not by frame count, since cameras run at 5 to 120 Hz."""

import enum
import math


class UpdateScheduler:
    """One timer for each job. A job that has never run is due."""

    def __init__(self) -> None:
        self._time = 0.0
        self._dt = 0.0
        self._last_run_times: dict[enum.Enum, float] = {}

    def advance(self, dt: float) -> None:
        """Start a frame that is `dt` seconds after the previous one."""
        self._time += dt
        self._dt = dt

    def consume_if_due(self, job: enum.Enum, interval: float) -> bool:
        """Return whether `job` is due, and if so restart its timer.

        It is due from the frame that is nearest to `interval` seconds after its last run.
        """
        if self._time - self._last_run_times.get(job, -math.inf) < interval - self._dt / 2:
            return False
        self._last_run_times[job] = self._time
        return True
