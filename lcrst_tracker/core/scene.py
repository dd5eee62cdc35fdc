"""Everything that a detector found in one image, with stable ids and identity embeddings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from .box import Box
from .detection import Detection

if TYPE_CHECKING:
    import numpy as np


class SceneObject(NamedTuple):
    """One detection, and what its scene track adds to it."""

    id: int
    detection: Detection
    velocity: tuple[float, float]  # of the box center, in pixels per second
    occlusion: float  # the largest fraction of the box that another person's box covers
    recent_embeddings: tuple[np.ndarray, ...]  # a person's last few, with the latest last
    has_new_embedding: bool  # the last of those is of this detection

    def predict_box(self, seconds: float) -> Box:
        """Return the box this long after its detection."""
        box, (velocity_x, velocity_y) = self.detection.box, self.velocity
        return box._replace(x=box.x + seconds * velocity_x, y=box.y + seconds * velocity_y)


class SceneUpdate(NamedTuple):
    image: np.ndarray
    objects: Sequence[SceneObject]
    age: float = 0.0  # seconds by which `image` precedes the frame that is being tracked
