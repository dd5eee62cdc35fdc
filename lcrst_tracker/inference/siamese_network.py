"""The interface of a Siamese tracking network."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from ..features.affine_box import AffineBox
from ..features.patches import l2_normalize

STRIDE = 16  # input pixels per cell of a feature map
TEMPLATE_CELLS = 8  # cells per side of a template's feature map
FULL_WINDOW_CELLS = 16  # cells per side of the search window that the networks were trained on
EMBEDDING_STRIPE_COUNT = 3  # top, middle and bottom


class SearchInput(NamedTuple):
    template_features: np.ndarray  # the result of `compute_features` for the target's crop
    window: np.ndarray  # the crop to search


class ScoredBoxes(NamedTuple):
    """One prediction per cell of a search window."""

    scores: np.ndarray  # (rows, columns), from 0 to 1
    boxes: np.ndarray  # (4, rows, columns): center x, center y, width and height, in pixels


class SiameseNetwork(ABC):
    """Holds no state of any target, so all targets share one instance.

    Crops are square, uint8 and BGR. `search_windows` and `extract_embeddings` are the operations
    for `request_inference`. They evaluate their inputs one by one; a subclass whose runtime gains
    from larger batches overrides them.

    Attributes:
        description: the network's name and its runtime, for display.
    """

    template_size: ClassVar[int]  # pixels per side of a template's crop
    saturation_score: ClassVar[float]  # above this score, the box is no more accurate
    refiner_weight: ClassVar[float]  # of the refiner's box, relative to a tracker with no network
    pads_with_mean: ClassVar[bool] = False  # outside the image: its mean color, or else black

    def __init__(self, description: str) -> None:
        self.description = description

    @abstractmethod
    def get_context_size(self, box: AffineBox) -> float:
        """Return the side, in image pixels, of the square that a template of `box` covers.

        A search window is resampled at the same scale.
        """

    @abstractmethod
    def compute_features(self, crop: np.ndarray) -> np.ndarray:
        """Return the backbone's feature map, (1, channels, cells, cells)."""

    @abstractmethod
    def search_window(self, template_features: np.ndarray, window: np.ndarray) -> ScoredBoxes:
        """Match a template in one window. Boxes are in the window's pixels, from its center."""

    def get_window_size(self, cell_count: int) -> int:
        """Return the side in pixels of a search window with `cell_count` cells per side."""
        return self.template_size + STRIDE * (cell_count - TEMPLATE_CELLS)

    def search_windows(self, inputs: Sequence[SearchInput]) -> list[ScoredBoxes]:
        """Return the result of `search_window` for each input. Window sizes may differ."""
        return [self.search_window(item.template_features, item.window) for item in inputs]

    def extract_embeddings(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """Return (N, channels x 3) unit vectors for N crops of equal size.

        The features are pooled over three horizontal stripes, so that they vary little when the
        target rotates about its vertical axis.
        """
        maps = np.concatenate([self.compute_features(crop) for crop in crops])
        crop_count, channel_count = maps.shape[:2]
        stripes = maps.reshape(crop_count, EMBEDDING_STRIPE_COUNT * channel_count, -1)
        return l2_normalize(stripes.sum(2))


def make_cell_centers(cell_count: int, first_offset: float) -> np.ndarray:
    """Return the x and y in pixels of each cell of a square map: (2, cell_count, cell_count).

    Args:
        first_offset: the coordinate of the first cell, in cells from the window's center.
    """
    coordinates = STRIDE * (np.arange(cell_count, dtype=np.float32) + first_offset)
    return np.array(np.meshgrid(coordinates, coordinates))
