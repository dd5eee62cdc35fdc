"""Whether an image repeats the previous image of its stream."""

import enum


class StreamStatus(enum.Enum):
    LIVE = enum.auto()  # the image differs from the previous one
    STATIC = enum.auto()  # an exact repeat from a noiseless source, such as a simulator at rest
    FROZEN = enum.auto()  # an exact repeat from a sensor whose noise should have changed it
