"""Exemplar-based inpainting, which removes a target from a real video."""

from __future__ import annotations

import cv2
import numpy as np

from lcrst_tracker.core.box import Box

# The hole extends beyond each side of the box by this fraction of its size, and at least this far.
_MARGIN_FRACTION = 0.2
_MIN_MARGIN_PX = 5.0
_BORDER_WIDTH_PX = 6  # of the band around the hole, on which a patch is matched and blended
# The previous frame's source patch is kept unless another's error is below this fraction of its.
_PREVIOUS_SOURCE_ERROR_FACTOR = 0.6
# A patch that correlates more with the target, such as a teammate, would insert a distractor.
_MAX_TARGET_CORRELATION = 0.3
_SIMILAR_PATCH_PENALTY = 1e12  # finite, so that such a patch is used if there is no other
_MIN_VALID_POSITION_FRACTION = 0.05
_SOURCE_ZOOMS = (1.0, 1.5, 2.0, 3.0, 5.0, 10.0)
_SEARCH_PATCH_SIZE_PX = 32  # the search is subsampled to about this patch size

Region = tuple[slice, slice]  # rows, columns


class PatchInpainter:
    """Fills each box and a margin with the patch of the same frame that best fits its border.

    That gives real texture and noise. Diffusion inpainting leaves a blur that any tracker detects.
    """

    def __init__(self) -> None:
        self._source_positions: dict[int, tuple[int, int]] = {}  # (top, left), by box index

    def inpaint_boxes(self, image: np.ndarray, boxes: list[Box]) -> np.ndarray:
        """Modify the (H, W, 3) BGR `image` in place and return it. Pass consecutive frames."""
        holes = [_get_region(box, image, padding=0) for box in boxes]
        hole_mask = np.zeros(image.shape[:2], np.uint8)
        for hole in holes:
            hole_mask[hole] = 1
        for box_index, (box, hole) in enumerate(zip(boxes, holes, strict=True)):
            if image[hole].size:
                region = _get_region(box, image, padding=_BORDER_WIDTH_PX)
                patch = self._find_source_patch(box_index, image, hole_mask, region)
                image[region] = _blend_patch(image[region], patch, hole_mask[region])
        return image

    def _find_source_patch(
        self, box_index: int, image: np.ndarray, hole_mask: np.ndarray, region: Region
    ) -> np.ndarray:
        region_height, region_width = hole_mask[region].shape
        is_valid = _find_valid_positions(hole_mask, region_height, region_width)
        patch_height, patch_width = np.subtract(hole_mask.shape, is_valid.shape) + 1
        stride = max(min(patch_height, patch_width) // _SEARCH_PATCH_SIZE_PX, 1)

        gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        search_image = cv2.blur(gray, (stride, stride))[::stride, ::stride]
        size = patch_width // stride, patch_height // stride
        border_mask = cv2.resize(1 - hole_mask[region], size, interpolation=cv2.INTER_NEAREST)
        template = cv2.resize(gray[region], size, interpolation=cv2.INTER_AREA)
        errors = cv2.matchTemplate(search_image, template, cv2.TM_SQDIFF, mask=border_mask)
        is_similar = _correlate_centers(search_image, template) > _MAX_TARGET_CORRELATION
        errors[is_similar] += _SIMILAR_PATCH_PENALTY
        is_valid = is_valid[::stride, ::stride]
        errors = np.where(is_valid, errors[: is_valid.shape[0], : is_valid.shape[1]], np.inf)

        if box_index in self._source_positions:
            row, column = np.array(self._source_positions[box_index]) // stride
            neighborhood = np.s_[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
            errors[neighborhood] *= _PREVIOUS_SOURCE_ERROR_FACTOR
        best_row, best_column = np.unravel_index(errors.argmin(), errors.shape)
        top, left = stride * int(best_row), stride * int(best_column)
        self._source_positions[box_index] = top, left
        patch = image[top : top + patch_height, left : left + patch_width]
        return cv2.resize(patch, (region_width, region_height))


def _find_valid_positions(hole_mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return, for each top-left corner, whether a source patch there overlaps no hole.

    A large target leaves no room for a patch of its own size, so a smaller one is used and
    enlarged. The result's shape implies the patch size.
    """
    integral = cv2.integral(hole_mask)
    for zoom in _SOURCE_ZOOMS:
        rows, columns = max(int(height / zoom), 2), max(int(width / zoom), 2)
        hole_pixel_counts = (
            integral[rows:, columns:]
            - integral[rows:, :-columns]
            - integral[:-rows, columns:]
            + integral[:-rows, :-columns]
        )
        is_valid = hole_pixel_counts == 0
        if is_valid.mean() > _MIN_VALID_POSITION_FRACTION:
            return is_valid
    raise ValueError(f"cannot inpaint a {width} x {height} region: it leaves no source patch")


def _get_region(box: Box, image: np.ndarray, padding: int) -> Region:
    """Return the box's hole, enlarged by `padding` pixels on each side and clipped to the image."""
    margin_x = max(_MARGIN_FRACTION * box.width, _MIN_MARGIN_PX) + padding
    margin_y = max(_MARGIN_FRACTION * box.height, _MIN_MARGIN_PX) + padding
    enlarged = Box.from_center(*box.center, box.width + 2 * margin_x, box.height + 2 * margin_y)
    x, y, width, height = enlarged.clip_to_image(image.shape[1], image.shape[0])
    return slice(round(y), round(y + height)), slice(round(x), round(x + width))


def _correlate_centers(search_image: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Return, for each patch position, the correlation of the patch's center with the target."""
    margin_y, margin_x = (side // 5 for side in template.shape)

    def crop_margins(image: np.ndarray) -> np.ndarray:
        return image[margin_y : image.shape[0] - margin_y, margin_x : image.shape[1] - margin_x]

    return cv2.matchTemplate(
        crop_margins(search_image), crop_margins(template), cv2.TM_CCOEFF_NORMED
    )


def _blend_patch(original: np.ndarray, patch: np.ndarray, hole_mask: np.ndarray) -> np.ndarray:
    """Return `patch` with its colors matched to the border. No pixel in the hole is used."""
    border_mask = (1.0 - hole_mask[..., None]).astype(np.float32)
    border_difference = (original.astype(np.float32) - patch) * border_mask
    # Normalized convolution at three scales extends the color difference into the hole.
    difference_sum = np.zeros_like(border_difference)
    weight_sum = np.full_like(border_mask, 1e-12)
    for kernel_size, weight in ((5, 1.0), (15, 0.1), (2 * max(hole_mask.shape) + 1, 0.01)):
        kernel = kernel_size, kernel_size
        difference_sum += weight * cv2.blur(cv2.blur(border_difference, kernel), kernel)
        weight_sum += weight * cv2.blur(cv2.blur(border_mask, kernel), kernel)[..., None]
    corrected_patch = patch + difference_sum / weight_sum
    distances = cv2.distanceTransform(1 - hole_mask, cv2.DIST_L2, 3)
    alpha = np.clip(1 - distances / _BORDER_WIDTH_PX, 0, 1)[..., None]
    return np.clip(alpha * corrected_patch + (1 - alpha) * original, 0, 255).astype(np.uint8)
