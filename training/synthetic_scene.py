"""The surroundings of a synthetic target, and the rendering of one crop."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from lcrst_tracker.inference.refiner_model import CROP_SIZE, GRID_SIZE

from .crop_geometry import convert_to_crop_pixels, get_box_size, make_crop_transform
from .figure_primitives import FigureKind
from .synthetic_objects import AssetLibrary, SyntheticObject
from .textures import BACKGROUND_SIZE, Rng

_MIN_FRACTION_IN_IMAGE = 0.3  # of the target's width and height


class RenderedCrop(NamedTuple):
    pixels: np.ndarray  # uint8 BGR, (CROP_SIZE, CROP_SIZE, 3)
    mask: np.ndarray  # (GRID_SIZE, GRID_SIZE), 0 to 255: the visible part of the target
    visible_fraction: float  # the fraction of the target that no object occludes


class SyntheticScene:
    """A background, other objects, the target's shadow and the image border, for a few frames.

    Attributes:
        neighbors: the objects behind the target.
        occluders: the objects in front of it.
    """

    def __init__(
        self,
        rng: Rng,
        assets: AssetLibrary,
        kind: FigureKind,
        target: SyntheticObject,
        is_hard: bool,
        previous: SyntheticScene | None = None,
    ) -> None:
        """Sample a scene around `target`, a figure of this `kind`.

        Args:
            is_hard: whether there may be walls, and recolored copies of the target.
            previous: the clip's last scene, whose background may be reused. A clip's first scene
                occludes and truncates the target less.
        """
        is_first = previous is None
        reuses_background = not is_first and rng.random() < 0.6
        self._background = previous._background if reuses_background else assets.sample_background()
        scale = np.exp(rng.uniform(-0.6, 0.6))
        x, y = target.position - scale * rng.uniform(0.2, 0.8, 2) * BACKGROUND_SIZE
        self._background_transform = np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]])
        if reuses_background and rng.random() < 0.5:
            self._background_transform = previous._background_transform.copy()
            self._background_transform[:2, 2] += rng.normal(0, 20, 2)

        neighbor_count = rng.choice([0, 0, 1, 1, 2, 3])
        self.neighbors = [
            assets.sample_neighbor(kind, target, max_offset=1.3, is_hard=is_hard)
            for _ in range(neighbor_count)
        ]
        self.occluders = []
        if rng.random() < (0.1 if is_first else 0.35):
            occluder = assets.sample_neighbor(kind, target, max_offset=1.1, is_hard=is_hard)
            self.occluders.append(occluder)
        if is_hard and not is_first and rng.random() < 0.2:
            self.occluders.append(assets.sample_wall(target))

        self._shadow_gain = rng.uniform(0.3, 0.9) if rng.random() < 0.4 else 1.0
        self._shadow_offset = rng.normal(0, 0.4)  # in widths of the target
        self._image_bounds = _sample_image_bounds(rng, target.box, is_first)

    def clip_box(self, box: np.ndarray) -> np.ndarray:
        """Clip `box` to the image, whose border is first moved out if too little would remain."""
        min_size = _MIN_FRACTION_IN_IMAGE * get_box_size(box)
        image_top_left = np.minimum(self._image_bounds[:2], box[2:] - min_size)
        top_left = np.maximum(box[:2], image_top_left)
        image_bottom_right = np.maximum(self._image_bounds[2:], top_left + min_size)
        self._image_bounds = np.concatenate([image_top_left, image_bottom_right])
        return np.concatenate([top_left, np.minimum(box[2:], image_bottom_right)])

    def render_crop(self, target: SyntheticObject, crop_box: np.ndarray) -> RenderedCrop:
        """Render the crop that a tracker would take around `crop_box`."""
        crop_transform = make_crop_transform(crop_box)
        crop = cv2.warpAffine(
            self._background,
            (crop_transform @ self._background_transform)[:2],
            (CROP_SIZE, CROP_SIZE),
            borderMode=cv2.BORDER_REFLECT,
        )
        if self._shadow_gain < 1 and not target.is_absent:
            self._draw_shadow(crop, convert_to_crop_pixels(target.box, crop_box))
        for synthetic_object in (*self.neighbors, target):
            synthetic_object.draw_on_crop(crop, crop_transform)

        mask = target.warp_to_crop(target.pose.mask, crop_transform)
        unoccluded_sum = cv2.sumElems(mask)[0] + 1
        for occluder in self.occluders:
            transparency = occluder.draw_on_crop(crop, crop_transform)
            mask = cv2.multiply(mask, transparency, scale=1 / 255)
        visible_fraction = cv2.sumElems(mask)[0] / unoccluded_sum

        # Outside the image, a tracker's crop replicates the border.
        image_bounds = convert_to_crop_pixels(self._image_bounds, crop_box)
        left, top, right, bottom = np.clip(image_bounds, 0, CROP_SIZE).astype(int)
        if 0 < (right - left) * (bottom - top) < CROP_SIZE * CROP_SIZE:
            border = top, CROP_SIZE - bottom, left, CROP_SIZE - right
            crop = cv2.copyMakeBorder(crop[top:bottom, left:right], *border, cv2.BORDER_REPLICATE)
            mask = cv2.copyMakeBorder(mask[top:bottom, left:right], *border, cv2.BORDER_CONSTANT)
        grid_mask = cv2.resize(mask, (GRID_SIZE, GRID_SIZE), interpolation=cv2.INTER_AREA)
        return RenderedCrop(crop, grid_mask, visible_fraction)

    def _draw_shadow(self, crop: np.ndarray, target_box: np.ndarray) -> None:
        """Darken an ellipse at the bottom of `target_box`, which is in the crop's pixels."""
        left, top, right, bottom = target_box
        width, height = right - left, bottom - top
        center = int((left + right) / 2 + self._shadow_offset * width), int(bottom)
        half_axes = int(width * (0.5 + abs(self._shadow_offset))), int(height / 12) + 1
        gains = np.full_like(crop, 255)
        cv2.ellipse(gains, center, half_axes, 0, 0, 360, [255 * self._shadow_gain] * 3, cv2.FILLED)
        cv2.multiply(crop, cv2.blur(gains, (3, 3)), crop, 1 / 255)


def _sample_image_bounds(rng: Rng, target_box: np.ndarray, is_first_scene: bool) -> np.ndarray:
    """Return the image's edges in the scene. Sometimes one or two are near or inside the target."""
    bounds = np.array([-1e4, -1e4, 1e4, 1e4])
    if rng.random() >= 0.15:
        return bounds
    width, height = get_box_size(target_box)
    outward_lengths = (-width, -height, width, height)
    edge_count = 2 if rng.random() < 0.3 else 1
    for edge_index in rng.choice(4, edge_count, replace=False):
        margin = rng.uniform(-0.2 if is_first_scene else -0.5, 0.3)
        bounds[edge_index] = target_box[edge_index] + margin * outward_lengths[edge_index]
    return bounds
