"""Color histograms of a box's horizontal stripes.

Among inexpensive descriptors, these distinguish people best. Chroma is the logarithm of a ratio of
channels, which is invariant to exposure.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

STRIPE_COUNT = 4
LUMA_BIN_COUNT = 6
CHROMA_BIN_COUNT = 7  # along each of the two chroma axes

# Pixels are counted in finer bins, which are then distributed among neighboring output bins.
_OVERSAMPLING = 2
_FINE_LUMA_BIN_COUNT = _OVERSAMPLING * LUMA_BIN_COUNT
_FINE_CHROMA_BIN_COUNT = _OVERSAMPLING * CHROMA_BIN_COUNT
_FINE_BINS_PER_STRIPE = _FINE_LUMA_BIN_COUNT * _FINE_CHROMA_BIN_COUNT**2
_COLOR_SMOOTHING_STD, _STRIPE_SMOOTHING_STD = 0.35, 0.45  # in output bins
_HORIZONTAL_FALLOFF = 3  # a pixel's weight is exp(-3 x^2), with x in half widths of the box
_DARK_LEVEL = 12  # gray levels; below this, a ratio of two channels is noise
_NEAR_GRAY_LOG_RATIO = 0.3  # chroma bins are narrow up to this, as most clothing is nearly gray
_LEVELS_PER_LOG_UNIT = 255 / np.log(255 / _DARK_LEVEL + 1)


class _PatchLayout(NamedTuple):
    bin_offsets: np.ndarray  # per pixel: the index of the first fine bin of its stripe
    pixel_weights: np.ndarray
    stripe_luma_smoothing: np.ndarray  # (stripes x luma bins, stripes x fine luma bins)


def compute_stripe_histograms(patches: np.ndarray, span: float) -> np.ndarray:
    """Return the square roots of the histograms, as (N, stripes x bins) unit vectors.

    Args:
        patches: uint8 BGR, (N, rows, columns, 3), each centered on its box.
        span: the side of a patch, as a multiple of the box's.
    """
    patch_count, rows, columns, _ = patches.shape
    log_colors = cv2.LUT(patches.reshape(-1, columns, 3), _LOG_TABLE)
    opponent_colors = cv2.transform(log_colors, _OPPONENT_COLOR_MATRIX)
    channel_bins = cv2.LUT(opponent_colors, _BIN_TABLE)
    bins = cv2.transform(channel_bins, np.ones((1, 3))).reshape(patch_count, -1)

    layout = _make_patch_layout(rows, columns, span)
    bin_count = STRIPE_COUNT * _FINE_BINS_PER_STRIPE
    fine_histograms = [
        np.bincount(patch_bins + layout.bin_offsets, layout.pixel_weights, bin_count)
        for patch_bins in bins
    ]
    # The smoothing is separable: the two chroma axes, and then stripe and luma together.
    counts = np.array(fine_histograms, np.float32)
    counts = counts.reshape(-1, _FINE_CHROMA_BIN_COUNT) @ _CHROMA_SMOOTHING.T
    counts = _CHROMA_SMOOTHING @ counts.reshape(-1, _FINE_CHROMA_BIN_COUNT, CHROMA_BIN_COUNT)
    counts = layout.stripe_luma_smoothing @ counts.reshape(patch_count, -1, CHROMA_BIN_COUNT**2)
    return np.sqrt(counts.reshape(patch_count, -1))


def _make_gaussian_binning_matrix(bin_count: int, oversampling: int, std: float) -> np.ndarray:
    """Return (bins, fine bins): the fraction of each fine bin that goes to each output bin."""
    fine_centers = (np.arange(oversampling * bin_count) + 0.5) / oversampling - 0.5
    distances = np.subtract.outer(np.arange(bin_count), fine_centers)
    weights = np.exp(-np.square(distances / std) / 2)
    return (weights / weights.sum(0)).astype(np.float32)


def _make_bin_table() -> np.ndarray:
    """Return a (256, 1, 3) lookup table whose three outputs for a pixel sum to its fine bin."""
    levels = np.arange(256)
    luma_bins = levels * _FINE_LUMA_BIN_COUNT // 256
    compressed_chroma = np.tanh((levels - 128) / _LEVELS_PER_LOG_UNIT / _NEAR_GRAY_LOG_RATIO)
    chroma_bins = ((compressed_chroma + 1) * _FINE_CHROMA_BIN_COUNT / 2).astype(int)
    chroma_bins = chroma_bins.clip(0, _FINE_CHROMA_BIN_COUNT - 1)
    terms = [
        luma_bins * _FINE_CHROMA_BIN_COUNT**2,
        chroma_bins * _FINE_CHROMA_BIN_COUNT,
        chroma_bins,
    ]
    return np.stack(terms, 1)[:, None].astype(np.uint16)


@lru_cache(maxsize=64)
def _make_patch_layout(rows: int, columns: int, span: float) -> _PatchLayout:
    # In half sides of the box, from its center.
    y, x = np.meshgrid(
        np.linspace(-span, span, rows), np.linspace(-span, span, columns), indexing="ij"
    )
    weights = np.where(np.abs(y) <= 1, np.exp(-_HORIZONTAL_FALLOFF * x**2), 0.0).ravel()
    stripes = ((y.ravel() + 1) * STRIPE_COUNT / 2).astype(int).clip(0, STRIPE_COUNT - 1)
    smoothing = np.kron(
        _make_gaussian_binning_matrix(STRIPE_COUNT, 1, _STRIPE_SMOOTHING_STD),
        _make_gaussian_binning_matrix(LUMA_BIN_COUNT, _OVERSAMPLING, _COLOR_SMOOTHING_STD),
    )
    return _PatchLayout(stripes * _FINE_BINS_PER_STRIPE, weights / weights.sum(), smoothing)


_LOG_TABLE = (
    (np.log(np.arange(256) / _DARK_LEVEL + 1) * _LEVELS_PER_LOG_UNIT).round().astype(np.uint8)
)
# Maps log BGR to luma, red minus green, and blue minus yellow. The last column is an offset.
_OPPONENT_COLOR_MATRIX = np.array([[1 / 3, 1 / 3, 1 / 3, 0], [0, -1, 1, 128], [1, -0.5, -0.5, 128]])
_BIN_TABLE = _make_bin_table()
_CHROMA_SMOOTHING = _make_gaussian_binning_matrix(
    CHROMA_BIN_COUNT, _OVERSAMPLING, _COLOR_SMOOTHING_STD
)
