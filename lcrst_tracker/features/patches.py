"""Patch extraction. Trackers read images only here, at a cost independent of the image size."""

from collections.abc import Sequence

import cv2
import numpy as np

from .affine_box import AffineBox

_WARP_FLAGS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_PACKED_PIXEL_STRIDES = ((1,), (3, 1), (3, -1))  # gray, BGR, and a BGR view of RGB memory


def ensure_packed_layout(image: np.ndarray) -> np.ndarray:
    """Return a uint8 gray or BGR `image` in a layout that `extract_patches` reads in place.

    It is copied only if its pixels are not packed, in which case OpenCV would copy it on each call.
    """
    if image.shape[2:] == (1,):
        image = image[..., 0]
    if image.strides[0] > 0 and image.strides[1:] in _PACKED_PIXEL_STRIDES:
        return image
    return np.ascontiguousarray(image)


def extract_patches(
    image: np.ndarray,
    boxes: Sequence[AffineBox],
    shape: tuple[int, int],
    span: tuple[float, float] = (1.0, 1.0),
    antialias: bool = True,
    fill_color: Sequence[float] | None = None,
) -> np.ndarray:
    """Resample the region around each box.

    Args:
        image: uint8 gray or BGR, from `ensure_packed_layout`.
        shape: (rows, columns) of a patch.
        span: the region's (height, width), as multiples of the box's.
        antialias: average 2 x 2 samples per pixel if the first region has more than four times
            the pixels of a patch.
        fill_color: the BGR color outside the image. By default the border is replicated.

    Returns:
        uint8 BGR, (len(boxes), rows, columns, 3).
    """
    region_area = boxes[0].width * span[1] * boxes[0].height * span[0]
    supersampling = 2 if antialias and region_area > 4 * shape[0] * shape[1] else 1
    rows, columns = shape[0] * supersampling, shape[1] * supersampling
    step_y, step_x = span[0] / rows, span[1] / columns  # in box heights and widths
    center_row, center_column = (rows - 1) / 2, (columns - 1) / 2
    source = _get_memory_order_view(image)
    border_mode, border_color = _get_border(fill_color, image)
    patches = np.empty((len(boxes), rows, columns, *image.shape[2:]), np.uint8)
    for box, patch in zip(boxes, patches, strict=True):
        (m00, m01), (m10, m11) = box.axes
        m00, m01, m10, m11 = m00 * step_x, m01 * step_y, m10 * step_x, m11 * step_y
        # A box has integer coordinates on pixel edges, and OpenCV on pixel centers.
        origin_x = box.x - 0.5 - m00 * center_column - m01 * center_row
        origin_y = box.y - 0.5 - m10 * center_column - m11 * center_row
        matrix = np.array(((m00, m01, origin_x), (m10, m11, origin_y)))
        cv2.warpAffine(
            source, matrix, (columns, rows), patch, _WARP_FLAGS, border_mode, border_color
        )
    stacked = patches.reshape(-1, *patches.shape[2:])
    if supersampling > 1:
        stacked = cv2.resize(stacked, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return _convert_to_bgr(stacked, image).reshape(len(boxes), *shape, 3)


def make_thumbnail(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return a BGR image of (height, width, 3) nearest samples; averaging would read all pixels."""
    source = _get_memory_order_view(image)
    pixels = cv2.resize(source, (width, height), interpolation=cv2.INTER_NEAREST)
    return _convert_to_bgr(pixels, image)


def convert_to_gray(patches: np.ndarray) -> np.ndarray:
    """Convert BGR patches of shape (N, rows, columns, 3) to (N, rows, columns)."""
    stacked = patches.reshape(-1, *patches.shape[2:])
    return cv2.cvtColor(stacked, cv2.COLOR_BGR2GRAY).reshape(patches.shape[:3])


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    """Scale each vector along the last axis to unit length. A zero vector stays zero."""
    squared_norms = np.einsum("...i,...i->...", vectors, vectors)
    return vectors * (1 / np.sqrt(squared_norms + 1e-6))[..., None]


def _is_stored_as_rgb(image: np.ndarray) -> bool:
    """An RGB image is passed as a BGR view, which has a negative channel stride."""
    return image.strides[-1] < 0


def _get_memory_order_view(image: np.ndarray) -> np.ndarray:
    return image[..., ::-1] if _is_stored_as_rgb(image) else image


def _get_border(
    fill_color: Sequence[float] | None, image: np.ndarray
) -> tuple[int, Sequence[float]]:
    """Return OpenCV's border mode, and the border color in the memory order of `image`."""
    if fill_color is None:
        return cv2.BORDER_REPLICATE, (0.0, 0.0, 0.0)
    return cv2.BORDER_CONSTANT, fill_color[::-1] if _is_stored_as_rgb(image) else fill_color


def _convert_to_bgr(pixels: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Convert `pixels`, which were sampled from `image` in its memory order."""
    if image.ndim == 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if _is_stored_as_rgb(image) else pixels
