"""Detects that the camera has exceeded `image_timeout`, after which its targets are LOST."""

import time

from .context import NodeContext


class ImageWatchdog:
    def __init__(self, context: NodeContext) -> None:
        self._context = context
        self._clock = context.node.get_clock()
        self._last_steady_time = time.monotonic()
        self._last_ros_time = self._clock.now().nanoseconds

    def reset(self) -> None:
        """Call this on activation, and for each valid image."""
        self._last_steady_time = time.monotonic()
        self._last_ros_time = self._clock.now().nanoseconds

    def get_elapsed_seconds(self) -> float:
        """Return the time since `reset`, by a steady clock."""
        return time.monotonic() - self._last_steady_time

    def get_timed_out_seconds(self) -> float:
        """Return the time since `reset` if it exceeds `image_timeout`, and otherwise 0."""
        elapsed_seconds = self.get_elapsed_seconds()
        if self._clock.ros_time_is_active:  # a paused or slow simulation is not a camera fault
            simulated_seconds = abs(self._clock.now().nanoseconds - self._last_ros_time) * 1e-9
            elapsed_seconds = min(elapsed_seconds, simulated_seconds)
        return elapsed_seconds if elapsed_seconds > self._context.config.node.image_timeout else 0.0
