"""Conversions between a synthetic scene and the refiner's crop of it.

A box is an array of its edges: left, top, right and bottom. In a crop, the unit is half a side of
the box around which the crop was taken, so that box itself is (-1, -1, 1, 1).
"""

import numpy as np

from lcrst_tracker.inference.refiner_model import CROP_SIZE, CROP_SPAN


def get_box_size(box: np.ndarray) -> np.ndarray:
    """Return the width and height."""
    return box[2:] - box[:2]


def get_box_center(box: np.ndarray) -> np.ndarray:
    return (box[:2] + box[2:]) / 2


def compute_log_aspect(box: np.ndarray) -> float:
    width, height = get_box_size(box)
    return float(np.log(width / height))


def convert_to_crop_units(box: np.ndarray, crop_box: np.ndarray) -> np.ndarray:
    """Express `box` in the units of the crop around `crop_box`. Both are in scene pixels."""
    corners = box.reshape(2, 2)
    return ((2 * corners - crop_box[:2] - crop_box[2:]) / get_box_size(crop_box)).ravel()


def convert_to_crop_pixels(box: np.ndarray, crop_box: np.ndarray) -> np.ndarray:
    """Express `box` in the pixels of the crop around `crop_box`. Both are in scene pixels."""
    return (convert_to_crop_units(box, crop_box) / CROP_SPAN + 1) * CROP_SIZE / 2


def make_crop_transform(crop_box: np.ndarray) -> np.ndarray:
    """Return the 3 x 3 matrix that maps scene pixels to those of the crop around `crop_box`."""
    scale_x, scale_y = CROP_SIZE / CROP_SPAN / get_box_size(crop_box)
    center_x, center_y = get_box_center(crop_box)
    crop_center = (CROP_SIZE - 1) / 2
    return np.array(
        [
            [scale_x, 0, crop_center - scale_x * center_x],
            [0, scale_y, crop_center - scale_y * center_y],
            [0, 0, 1],
        ]
    )
