"""Runs the detector and the re-identification network, once for all targets."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..core.box import Box
from ..core.limits import MIN_BOX_SIDE
from ..core.scene import SceneUpdate
from ..inference.osnet import OsNet
from ..inference.yolox import YoloxDetector
from .scene_tracker import SceneTracker


class SceneDetector:
    """Holds the scene tracks of one camera stream. The networks may be shared between streams."""

    def __init__(self, detector: YoloxDetector, embedder: OsNet) -> None:
        self._detector = detector
        self._embedder = embedder
        self._scene_tracker = SceneTracker()

    def detect_scene(
        self,
        image: np.ndarray,
        time: float,
        target_boxes: Sequence[Box],
    ) -> SceneUpdate:
        """Detect the objects in `image`, embed some of the people, and update the scene tracks.

        Args:
            time: of the image, in seconds.
            target_boxes: where targets are expected. People near them are embedded first.
        """
        image_height, image_width = image.shape[:2]
        clipped_detections = []
        for detection in self._detector.detect_objects(image):
            box = detection.box.clip_to_image(image_width, image_height)
            if box.width >= MIN_BOX_SIDE and box.height >= MIN_BOX_SIDE:
                clipped_detections.append(detection._replace(box=box))
        extract_embeddings = partial(self._embedder.extract_embeddings, image)
        objects = self._scene_tracker.update_tracks(
            time, clipped_detections, target_boxes, extract_embeddings
        )
        return SceneUpdate(image, objects)
