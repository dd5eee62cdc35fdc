"""One target's template for a Siamese network."""

from __future__ import annotations

import cv2
import numpy as np

from ..features.affine_box import AffineBox
from ..features.frame_sampler import FrameSampler
from ..features.patches import make_thumbnail
from .batching import InferenceTask, request_inference
from .siamese_network import FULL_WINDOW_CELLS, ScoredBoxes, SearchInput, SiameseNetwork


class SiameseTemplate:
    """The backbone features of the target's initial box. They are never updated."""

    def __init__(self, network: SiameseNetwork, sampler: FrameSampler, box: AffineBox) -> None:
        self.network = network
        self._fill_color = (0.0, 0.0, 0.0)
        if network.pads_with_mean:
            self._fill_color = cv2.mean(make_thumbnail(sampler.image, width=64, height=48))[:3]
        crop = self._extract_crop(sampler, box, network.template_size)
        self._features = network.compute_features(crop)

    def search_window(
        self, sampler: FrameSampler, box: AffineBox, cell_count: int = FULL_WINDOW_CELLS
    ) -> InferenceTask[ScoredBoxes]:
        """Search a window of `cell_count` cells per side, centered on `box` and scaled to it.

        The returned boxes are in image coordinates.
        """
        network = self.network
        window = self._extract_crop(sampler, box, network.get_window_size(cell_count))
        scores, window_boxes = yield from request_inference(
            network.search_windows, SearchInput(self._features, window)
        )
        image_boxes = window_boxes * (network.get_context_size(box) / network.template_size)
        image_boxes[0] += box.x
        image_boxes[1] += box.y
        return ScoredBoxes(scores, image_boxes)

    def _extract_crop(self, sampler: FrameSampler, box: AffineBox, crop_size: int) -> np.ndarray:
        side = self.network.get_context_size(box) * crop_size / self.network.template_size
        region = AffineBox(box.x, box.y, side, side)
        return sampler.extract_patches(
            [region], (crop_size, crop_size), antialias=False, fill_color=self._fill_color
        )[0]
