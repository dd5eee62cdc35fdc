"""The package's exceptions. Their messages are written for users."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """An argument, setting, file or message is invalid. The message names the cause."""


class InvalidFrameError(InputError):
    """A frame cannot be decoded or is out of order. Processing can continue with the next one."""

    def __init__(self, message: str, stamp: int = 0) -> None:
        super().__init__(message)
        self.stamp = stamp  # nanoseconds


class ProjectionError(Exception):
    """A pixel is outside the region in which the camera's distortion model can be inverted."""


class RangeUnavailableError(Exception):
    """A target's range cannot be measured in this frame."""


class InconsistentRangeError(RangeUnavailableError):
    """A range measurement failed a consistency check, so the robot must not move on it."""


class TransformError(Exception):
    """A transform between two TF frames is not available."""


class TransformLookupError(TransformError):
    """The TF tree does not connect the two frames."""


class TransformExtrapolationError(TransformError):
    """The requested stamp is later than the latest transform. A later lookup may succeed."""


def make_unknown_name_error(category: str, name: str, valid_names: Iterable[str]) -> InputError:
    """Build the error for a `name` that is not in `valid_names`, suggesting the closest match."""
    names = list(valid_names)
    matches = difflib.get_close_matches(name, names, n=1)
    hint = f"did you mean {matches[0]!r}?" if matches else f"choose from {', '.join(names)}"
    return InputError(f"unknown {category} {name!r}; {hint}")
