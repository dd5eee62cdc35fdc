"""The features of a set of boxes in one frame."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from functools import cached_property
from types import MappingProxyType

import numpy as np

from .affine_box import AffineBox
from .frame_sampler import FrameSampler
from .hog_color import CELL_SIZE, compute_hog_color_features
from .patches import convert_to_gray, l2_normalize
from .stripe_histograms import compute_stripe_histograms

GRAY_PATCH_SIZE = 32  # pixels per side, as in the papers
_CONTEXT_SPAN = 1.3  # box sizes per patch: an object's contour is among its most distinctive parts
_EMBEDDING_CROP_SIZE = 96  # pixels per side
_EMBEDDING_CROP_SPAN = 1.1  # box sizes per crop


class Descriptor(enum.Enum):
    """The properties of `PatchBatch` that hold one unit vector per box."""

    HOG_COLOR_FEATURES = enum.auto()
    STRIPE_HISTOGRAMS = enum.auto()
    EMBEDDINGS = enum.auto()
    INTENSITIES = enum.auto()


# For each value of the `features` setting, the descriptors that are concatenated.
DESCRIPTORS_BY_SETTING = MappingProxyType(
    {
        "cells": (Descriptor.HOG_COLOR_FEATURES,),
        "cells_and_palettes": (Descriptor.HOG_COLOR_FEATURES, Descriptor.STRIPE_HISTOGRAMS),
        "network_and_palettes": (Descriptor.EMBEDDINGS, Descriptor.STRIPE_HISTOGRAMS),
        "intensities": (Descriptor.INTENSITIES,),
    }
)


class PatchBatch:
    """N boxes in one frame. Each descriptor is computed on first use, and cached."""

    def __init__(self, sampler: FrameSampler, boxes: Sequence[AffineBox]) -> None:
        self.sampler = sampler
        self.boxes = boxes
        self._embeddings: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.boxes)

    def get_features(self, features: str) -> np.ndarray:
        """Return (N, d) unit vectors for a value of the `features` setting."""
        parts = [self.get_descriptor(descriptor) for descriptor in DESCRIPTORS_BY_SETTING[features]]
        if len(parts) == 1:
            return parts[0]
        return np.hstack(parts) * np.float32((1 / len(parts)) ** 0.5)

    def get_descriptor(self, descriptor: Descriptor) -> np.ndarray:
        """Return the (N, d) unit vectors of one descriptor."""
        match descriptor:
            case Descriptor.HOG_COLOR_FEATURES:
                return self.hog_color_features
            case Descriptor.STRIPE_HISTOGRAMS:
                return self.stripe_histograms
            case Descriptor.EMBEDDINGS:
                return self.embeddings
            case Descriptor.INTENSITIES:
                return self.intensities

    @cached_property
    def hog_color_features(self) -> np.ndarray:
        """(N, channels x rows x columns) unit vectors, on the sampler's grid."""
        maps = compute_hog_color_features(self._context_patches)
        maps *= self.sampler.grid.weights
        return l2_normalize(maps.transpose(1, 0, 2, 3).reshape(len(self), -1))

    @cached_property
    def stripe_histograms(self) -> np.ndarray:
        """(N, stripes x bins) unit vectors: color histograms from the top to the bottom."""
        return compute_stripe_histograms(self._context_patches, _CONTEXT_SPAN)

    @cached_property
    def gray_patches(self) -> np.ndarray:
        """(N, GRAY_PATCH_SIZE, GRAY_PATCH_SIZE) uint8 patches of the boxes, without context."""
        shape = (GRAY_PATCH_SIZE, GRAY_PATCH_SIZE)
        return convert_to_gray(self.sampler.extract_patches(self.boxes, shape))

    @cached_property
    def intensities(self) -> np.ndarray:
        """(N, GRAY_PATCH_SIZE squared) unit vectors: `gray_patches` minus their means."""
        values = self.gray_patches.reshape(len(self), -1).astype(np.float32)
        return l2_normalize(values - values.mean(1, keepdims=True))

    @property
    def embeddings(self) -> np.ndarray:
        """(N, channels x 3) unit vectors: backbone features of the top, middle and bottom.

        The first access runs the network, unless `inference.embeddings.fetch_embeddings` has.
        """
        if self._embeddings is None:
            if self.sampler.extract_embeddings is None:
                raise ValueError("embeddings need a network, and the FrameSampler has none")
            self._embeddings = self.sampler.extract_embeddings(self.extract_embedding_crops())
        return self._embeddings

    @property
    def has_cached_embeddings(self) -> bool:
        return self._embeddings is not None

    def set_embeddings(self, embeddings: np.ndarray) -> None:
        """Cache the network's (N, d) output for the result of `extract_embedding_crops`."""
        self._embeddings = embeddings

    def extract_embedding_crops(self) -> list[np.ndarray]:
        """Return the network's input for each box: a square uint8 BGR crop."""
        shape = (_EMBEDDING_CROP_SIZE, _EMBEDDING_CROP_SIZE)
        span = (_EMBEDDING_CROP_SPAN, _EMBEDDING_CROP_SPAN)
        return list(self.sampler.extract_patches(self.boxes, shape, span, antialias=False))

    @cached_property
    def _context_patches(self) -> np.ndarray:
        grid = self.sampler.grid
        shape = (grid.rows * CELL_SIZE, grid.columns * CELL_SIZE)
        return self.sampler.extract_patches(self.boxes, shape, (_CONTEXT_SPAN, _CONTEXT_SPAN))
