"""A tracker's output for one frame."""

import enum
from dataclasses import dataclass

from .box import Box


class State(enum.Enum):
    TRACKING = 0  # the target is verified in this frame
    COASTING = 1  # it has been unverified for a short time; the box is a prediction
    LOST = 2  # the tracker is searching for it


@dataclass(frozen=True)
class Estimate:
    """`box` is the best estimate in every state, but it is a measurement only in `TRACKING`."""

    box: Box
    score: float  # approximate probability that the box is on the target
    state: State
    velocity: tuple[float, float] = (0.0, 0.0)  # of the box center, in pixels per second
    partly_hidden: bool = False  # the target is partially occluded
    reason: str = ""  # display text: why the target is not tracked, or how it was reacquired

    @property
    def seen(self) -> bool:
        """Whether `state` is `TRACKING`."""
        return self.state is State.TRACKING
