"""One frame as one target's models read it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from .affine_box import AffineBox
from .hog_color import make_hann_window
from .patches import extract_patches

_MAX_ASPECT_RATIO = 6
_ASPECT_EXPONENT = 0.35  # 0.5 would make the cells square in the image, and 0 the grid square


class CellGrid:
    """The layout of a target's HOG cells. It follows the aspect ratio of the initial box."""

    def __init__(self, box: AffineBox, cells_per_side: int) -> None:
        """Choose about `cells_per_side` squared cells that are nearly square in the image."""
        aspect_ratio = min(max(box.width / box.height, 1 / _MAX_ASPECT_RATIO), _MAX_ASPECT_RATIO)
        stretch = aspect_ratio**_ASPECT_EXPONENT
        self.rows = round(cells_per_side / stretch)
        self.columns = round(cells_per_side * stretch)
        self.weights = np.sqrt(make_hann_window(self.rows, self.columns))


DEFAULT_GRID = CellGrid(AffineBox(0, 0, 1, 1), cells_per_side=9)


@dataclass(frozen=True, eq=False)
class FrameSampler:
    """An image, and the per-target configuration with which patches are extracted and described."""

    image: np.ndarray  # uint8 gray or BGR, from `ensure_packed_layout`
    grid: CellGrid = DEFAULT_GRID
    # (256, 1, 3) uint8, applied to every patch to compensate for a change of illumination.
    lookup_table: np.ndarray | None = None
    # `SiameseNetwork.extract_embeddings`, if the tracker has a network.
    extract_embeddings: Callable[[list[np.ndarray]], np.ndarray] | None = None

    def extract_patches(
        self,
        boxes: Sequence[AffineBox],
        shape: tuple[int, int],
        span: tuple[float, float] = (1.0, 1.0),
        antialias: bool = True,
        fill_color: Sequence[float] | None = None,
    ) -> np.ndarray:
        """Call `patches.extract_patches` on the image, and apply `lookup_table` to the result."""
        patches = extract_patches(self.image, boxes, shape, span, antialias, fill_color)
        if self.lookup_table is None:
            return patches
        return cv2.LUT(patches.reshape(-1, shape[1], 3), self.lookup_table).reshape(patches.shape)
