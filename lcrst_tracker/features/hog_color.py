"""HOG-like and color feature maps, for the correlation filter and the appearance models."""

from functools import lru_cache

import cv2
import numpy as np

from .gradients import compute_orientation_histograms, make_soft_binning_matrix

CELL_SIZE = 4  # pixels
CHANNEL_COUNT = 12

# The layout of the channels.
_ORIENTATIONS = slice(0, 6)  # unsigned
_POLARITIES = slice(6, 9)  # differences of opposite signed orientations
_COLORS = slice(9, 12)
_LUMA = 9
_CHROMA = slice(10, 12)

_FINE_BIN_COUNT = 18
# Six unsigned orientations, then six signed ones.
_BINNING_MATRIX = np.vstack(
    [
        make_soft_binning_matrix(_FINE_BIN_COUNT, 6, np.pi),
        make_soft_binning_matrix(_FINE_BIN_COUNT, 6, 2 * np.pi),
    ]
)
_GRADIENT_NOISE = 12.0  # sum of gradient magnitudes below which a cell counts as flat
_LUMA_NOISE = 10  # gray levels; keeps the normalization from amplifying a flat patch
_MAX_ORIENTATION_VALUE = 0.45  # so that no single strong edge dominates
# Relative to the orientation channels.
_POLARITY_WEIGHT, _LUMA_WEIGHT, _CHROMA_WEIGHT = 0.5, 0.1, 2 / 128


def compute_hog_color_features(patches: np.ndarray) -> np.ndarray:
    """Compute six orientation, three contrast polarity, one luma and two chroma maps per patch.

    Args:
        patches: uint8 BGR, (N, H, W, 3), with H and W multiples of `CELL_SIZE`.

    Returns:
        (CHANNEL_COUNT, N, H / CELL_SIZE, W / CELL_SIZE), float32. Each map has zero mean.
    """
    patch_count, height, width, _ = patches.shape
    rows, columns = height // CELL_SIZE, width // CELL_SIZE
    ycrcb = cv2.cvtColor(patches.reshape(-1, width, 3), cv2.COLOR_BGR2YCrCb)
    luma = cv2.extractChannel(ycrcb, 0).reshape(patch_count, height, width)
    histograms = compute_orientation_histograms(luma, CELL_SIZE, _FINE_BIN_COUNT)
    maps = _BINNING_MATRIX @ histograms.reshape(_FINE_BIN_COUNT, -1)

    energy = np.einsum("ij,ij->j", maps[_ORIENTATIONS], maps[_ORIENTATIONS])
    energy = energy.reshape(patch_count, rows, columns)
    local_energy = _make_smoothing_matrix(rows) @ energy @ _make_smoothing_matrix(columns).T
    maps *= 1 / np.sqrt(local_energy.ravel() + _GRADIENT_NOISE**2)
    np.minimum(maps, _MAX_ORIENTATION_VALUE, out=maps)
    # Until they are overwritten below, the color channels hold the opposite signed orientations.
    maps[_POLARITIES] -= maps[_COLORS]
    maps[_POLARITIES] *= _POLARITY_WEIGHT

    for _ in range(2):  # OpenCV downsamples twice by 2 much faster than once by 4
        ycrcb = cv2.resize(ycrcb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    maps[_COLORS] = ycrcb.reshape(-1, 3).T
    maps = maps.reshape(CHANNEL_COUNT, patch_count, -1)
    maps -= maps.sum(2, keepdims=True) / (rows * columns)
    luma_std = np.sqrt(np.einsum("ij,ij->i", maps[_LUMA], maps[_LUMA]) / (rows * columns))
    maps[_LUMA] *= (_LUMA_WEIGHT / (luma_std + _LUMA_NOISE))[:, None]
    maps[_CHROMA] *= _CHROMA_WEIGHT
    return maps.reshape(CHANNEL_COUNT, patch_count, rows, columns)


def make_hann_window(rows: int, columns: int) -> np.ndarray:
    """Return a float32 Hann window of shape (rows, columns), without its zero border."""
    return np.outer(np.hanning(rows + 2)[1:-1], np.hanning(columns + 2)[1:-1]).astype(np.float32)


@lru_cache(maxsize=64)
def _make_smoothing_matrix(length: int) -> np.ndarray:
    """Return the matrix that averages each element with its two neighbors."""
    distances = np.abs(np.subtract.outer(range(length), range(length)))
    weights = (distances <= 1).astype(np.float32)
    return weights / weights.sum(1, keepdims=True)
