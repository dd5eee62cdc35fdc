"""The recent positions of a pan-tilt head's joints. Times are seconds on the ROS clock."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

_MIN_SAMPLE_INTERVAL = 0.005  # seconds; faster joint states are decimated


class JointPositions(NamedTuple):
    """Radians, in the joints' own sign convention."""

    pan: float
    tilt: float


class JointHistory:
    """Samples of (time, pan, tilt), in strictly increasing order of time."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, float, float]] = deque()
        self._columns: np.ndarray | None = None  # (3, N); a cache of `_samples`

    @property
    def latest_time(self) -> float:
        return self._samples[-1][0] if self._samples else -math.inf

    def clear(self) -> None:
        self._samples.clear()
        self._columns = None

    def add_sample(self, time: float, positions: JointPositions, duration: float) -> None:
        """Keep the last `duration` seconds. A sample that is older than the latest is ignored."""
        samples = self._samples
        if time < self.latest_time:
            return
        is_too_dense = len(samples) > 1 and samples[-1][0] - samples[-2][0] < _MIN_SAMPLE_INTERVAL
        if is_too_dense or time == self.latest_time:
            samples.pop()
        samples.append((time, *positions))
        while time - samples[0][0] > duration:
            samples.popleft()
        self._columns = None

    def interpolate_positions(self, times: float | np.ndarray) -> np.ndarray:
        """Return (..., 2) positions. Outside the history, they are those of its nearest end."""
        if self._columns is None:
            self._columns = np.array(self._samples).T.copy()
        sample_times, pans, tilts = self._columns
        return np.stack([np.interp(times, sample_times, column) for column in (pans, tilts)], -1)
