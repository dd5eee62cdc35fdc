"""Dense upright SIFT, for a batch of patches."""

from functools import lru_cache

import numpy as np

from .gradients import compute_orientation_histograms, make_soft_binning_matrix
from .patches import l2_normalize

_WINDOW_SIZE, _WINDOW_STRIDE = 16, 8  # pixels
_CELLS_PER_WINDOW = 4  # along each axis
_CELL_SIZE = _WINDOW_SIZE // _CELLS_PER_WINDOW
_FINE_BIN_COUNT, _BIN_COUNT = 16, 8
_DESCRIPTOR_LENGTH = _CELLS_PER_WINDOW**2 * _BIN_COUNT
_MAX_ELEMENT = 0.2  # of a normalized descriptor
# The bins are reordered to run counterclockwise, as in Lowe's descriptor.
_BINNING_MATRIX = make_soft_binning_matrix(_FINE_BIN_COUNT, _BIN_COUNT, 2 * np.pi)[
    -np.arange(_BIN_COUNT)
]


def compute_sift_cells(patches: np.ndarray) -> np.ndarray:
    """Return (N, cells, 8) orientation histograms of square gray `patches`, (N, side, side)."""
    histograms = compute_orientation_histograms(patches, _CELL_SIZE, _FINE_BIN_COUNT)
    histograms = histograms.reshape(_FINE_BIN_COUNT, -1)
    return (histograms.T @ _BINNING_MATRIX.T).reshape(len(patches), -1, _BIN_COUNT)


def compute_dense_sift(cells: np.ndarray) -> np.ndarray:
    """Return (N, windows, 128) unit descriptors from the result of `compute_sift_cells`.

    The descriptor of a flat window is zero.
    """
    pooling_matrix = _make_pooling_matrix(round(cells.shape[1] ** 0.5))
    descriptors = (pooling_matrix @ cells).reshape(len(cells), -1, _DESCRIPTOR_LENGTH)
    return l2_normalize(np.minimum(l2_normalize(descriptors), _MAX_ELEMENT))


@lru_cache
def _make_pooling_matrix(cells_per_side: int) -> np.ndarray:
    """Return the weight of each patch cell in each cell of each window: (windows x 16, cells).

    A cell contributes an eighth to either neighbor, which is the mean effect of SIFT's bilinear
    interpolation. It is also weighted by a Gaussian with a sigma of half the window.
    """
    patch_cells = np.arange(cells_per_side)
    start_limit = cells_per_side - _CELLS_PER_WINDOW + 1
    window_starts = np.arange(0, start_limit, _WINDOW_STRIDE // _CELL_SIZE)
    window_cells = np.add.outer(window_starts, np.arange(_CELLS_PER_WINDOW))
    distances = np.abs(window_cells[..., None] - patch_cells)
    center_offsets = patch_cells - window_starts[:, None, None] - (_CELLS_PER_WINDOW - 1) / 2
    gaussian = np.exp(-(center_offsets**2) / (2 * (_CELLS_PER_WINDOW / 2) ** 2))
    axis_weights = np.select([distances == 0, distances == 1], [0.75, 0.125]) * gaussian
    weights = np.einsum("aiy,bjx->abijyx", axis_weights, axis_weights)
    return weights.reshape(-1, cells_per_side**2).astype(np.float32)
