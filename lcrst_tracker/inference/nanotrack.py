"""NanoTrack v2 and v3 (Honglin Chu, SiamTrackers)."""

from __future__ import annotations

import math
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from ..core.errors import InputError
from ..features.affine_box import AffineBox
from .runtime import OnnxModel, read_graph
from .siamese_network import (
    FULL_WINDOW_CELLS,
    STRIDE,
    TEMPLATE_CELLS,
    ScoredBoxes,
    SiameseNetwork,
    make_cell_centers,
)

_VERSION_BY_CHANNEL_COUNT = {48: 2, 96: 3}
_MIN_EDGE_DISTANCE, _MAX_EDGE_DISTANCE = 1, 1e3  # pixels from a cell to an edge of its box


class NanoTrack(SiameseNetwork):
    template_size = 127
    saturation_score = 1.0
    refiner_weight = 0.6
    pads_with_mean = True

    def __init__(self, backbone_path: Path, head_path: Path, runtime: str) -> None:
        channel_count = read_graph(backbone_path).outputs.get("output", (0, 0))[1]
        head_channel_count = read_graph(head_path).inputs.get("input1", (0, 0))[1]
        if channel_count not in _VERSION_BY_CHANNEL_COUNT or head_channel_count != channel_count:
            raise InputError(
                f"weights: {backbone_path} and {head_path.name} are not the backbone and head of "
                f"one NanoTrack version: they have {channel_count} and {head_channel_count} "
                "channels, but v2 has 48 and v3 has 96"
            )
        self.version = _VERSION_BY_CHANNEL_COUNT[channel_count]
        super().__init__(f"NanoTrack v{self.version} on {runtime}")
        self._channel_count = channel_count
        self._backbone_path, self._head_path = backbone_path, head_path
        self._runtime = runtime
        # A model has fixed input shapes, so one is loaded for each size on first use.
        self._get_backbone = cache(self._load_backbone)
        self._get_head = cache(self._load_head)

    def get_context_size(self, box: AffineBox) -> float:
        margin = (box.width + box.height) / 2
        return ((box.width + margin) * (box.height + margin)) ** 0.5

    def compute_features(self, crop: np.ndarray) -> np.ndarray:
        blob = cv2.dnn.blobFromImage(crop, swapRB=self.version == 2)
        (features,) = self._get_backbone(len(crop)).run_inference(blob)
        return features

    def search_window(self, template_features: np.ndarray, window: np.ndarray) -> ScoredBoxes:
        head = self._get_head(math.ceil(len(window) / STRIDE))
        (logits,), (distances,) = head.run_inference(
            template_features, self.compute_features(window)
        )
        background_logits, target_logits = logits
        scores = 0.5 + 0.5 * np.tanh((target_logits - background_logits) / 2)  # their softmax
        distances = np.clip(distances, _MIN_EDGE_DISTANCE, _MAX_EDGE_DISTANCE)
        to_left_top, to_right_bottom = distances[:2], distances[2:]
        cell_count = len(scores)
        cell_centers = make_cell_centers(cell_count, -(cell_count // 2))
        centers = cell_centers + (to_right_bottom - to_left_top) / 2
        return ScoredBoxes(scores, np.concatenate([centers, to_left_top + to_right_bottom]))

    def _load_backbone(self, crop_size: int) -> OnnxModel:
        input_shapes = {"input": (1, 3, crop_size, crop_size)}
        return OnnxModel(self._backbone_path, self._runtime, input_shapes, ["output"])

    def _load_head(self, cell_count: int) -> OnnxModel:
        input_shapes = {
            "input1": (1, self._channel_count, TEMPLATE_CELLS, TEMPLATE_CELLS),
            "input2": (1, self._channel_count, cell_count, cell_count),
        }
        reshape_sizes = {FULL_WINDOW_CELLS: cell_count, FULL_WINDOW_CELLS - 1: cell_count - 1}
        return OnnxModel(
            self._head_path, self._runtime, input_shapes, ["output1", "output2"], reshape_sizes
        )
