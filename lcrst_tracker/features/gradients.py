"""Histograms of gradient orientation, for a batch of patches."""

from functools import lru_cache

import cv2
import numpy as np

# Pixels per chunk. The allocator maps larger temporaries afresh, at one page fault per page.
_MAX_CHUNK_PIXELS = 144 * 144


def compute_orientation_histograms(
    patches: np.ndarray, cell_size: int, bin_count: int
) -> np.ndarray:
    """Sum the gradient magnitude by orientation and cell.

    Bin k covers the orientations from k to k + 1 bin widths clockwise from the x axis. One
    scatter fills all bins, so the cost hardly depends on `bin_count`.

    Args:
        patches: gray, (N, rows, columns).
        cell_size: pixels per side of a cell; it divides both rows and columns.

    Returns:
        (bin_count, N, rows / cell_size, columns / cell_size), float32.
    """
    patch_count, rows, columns = patches.shape
    stacked = patches.reshape(-1, columns)
    histograms = np.empty((bin_count, stacked.size // cell_size**2), np.float32)
    dx = cv2.Sobel(stacked, cv2.CV_32F, 1, 0, ksize=1)
    dy = cv2.Sobel(stacked, cv2.CV_32F, 0, 1, ksize=1)
    # In the first and last row of a patch, the vertical kernel reads the adjacent patch.
    dy.reshape(patches.shape)[:, :: rows - 1] = 0
    chunk_rows = max(_MAX_CHUNK_PIXELS // (columns * cell_size), 1) * cell_size
    for first_row in range(0, len(stacked), chunk_rows):
        chunk = slice(first_row, first_row + chunk_rows)
        chunk_histograms = _accumulate_gradients(dx[chunk], dy[chunk], cell_size, bin_count)
        first_cell = first_row * columns // cell_size**2
        histograms[:, first_cell : first_cell + chunk_histograms.shape[1]] = chunk_histograms
    return histograms.reshape(bin_count, patch_count, rows // cell_size, columns // cell_size)


def make_soft_binning_matrix(fine_count: int, coarse_count: int, period: float) -> np.ndarray:
    """Return the weights that split each fine orientation bin between the two nearest coarse bins.

    Args:
        period: the angle that the coarse bins cover: pi for unsigned gradients, 2 pi for signed.

    Returns:
        (coarse_count, fine_count), float32.
    """
    fine_angles = (np.arange(fine_count) + 0.5) * 2 * np.pi / fine_count
    coarse_angles = np.arange(coarse_count)[:, None] * period / coarse_count
    differences = (fine_angles - coarse_angles + period / 2) % period - period / 2
    return np.maximum(1 - np.abs(differences) * coarse_count / period, 0).astype(np.float32)


def _accumulate_gradients(
    dx: np.ndarray, dy: np.ndarray, cell_size: int, bin_count: int
) -> np.ndarray:
    """Return (bin_count, cells) histograms. `dx` and `dy` are overwritten."""
    # Not cartToPolar: with Intel IPP, its last bit can depend on the array's alignment.
    angles = cv2.phase(dx, dy)
    angles *= (bin_count - 1e-3) / (2 * np.pi)  # an angle of 2 pi stays in the last bin
    cell_count = dx.size // cell_size**2
    indices = angles.astype(np.int32)
    indices *= cell_count
    indices += _make_cell_index_map(*dx.shape, cell_size)
    dx *= dx
    dy *= dy
    dx += dy
    magnitudes = np.sqrt(dx, out=dx)
    sums = np.bincount(indices.ravel(), magnitudes.ravel(), bin_count * cell_count)
    return sums.reshape(bin_count, -1)


@lru_cache(maxsize=64)
def _make_cell_index_map(rows: int, columns: int, cell_size: int) -> np.ndarray:
    y, x = np.ogrid[:rows, :columns]
    return (y // cell_size * (columns // cell_size) + x // cell_size).astype(np.int32)
