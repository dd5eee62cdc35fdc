"""LightFC (Yunfeng Li and others), as EDOGing/LightFC_Deploy exports it."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from ..core.errors import InputError
from ..features.affine_box import AffineBox
from .runtime import OPENCV_VERSION, OnnxModel, read_graph
from .siamese_network import (
    FULL_WINDOW_CELLS,
    STRIDE,
    TEMPLATE_CELLS,
    ScoredBoxes,
    SiameseNetwork,
    make_cell_centers,
)

# ImageNet's statistics, for RGB values from 0 to 1.
_CHANNEL_MEANS = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_CHANNEL_STDS = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]
_FEATURE_CHANNEL_COUNT = 96
_TEMPLATE_TENSOR = "template_features"
_OUTPUT_TENSORS = ("score_map", "size_map", "offset_map")
_MIN_OPENCV_VERSION = (5, 0)
_MIN_BOX_SIDE = 2  # window pixels


class LightFC(SiameseNetwork):
    template_size = 128
    saturation_score = 0.6
    refiner_weight = 0.04

    def __init__(self, backbone_path: Path, tracking_path: Path, runtime: str) -> None:
        if (
            _TEMPLATE_TENSOR not in read_graph(backbone_path).outputs
            or tuple(read_graph(tracking_path).outputs) != _OUTPUT_TENSORS
        ):
            raise InputError(
                f"weights: {backbone_path} and {tracking_path.name} are not LightFC's files, whose "
                f"outputs are {_TEMPLATE_TENSOR}, and {', '.join(_OUTPUT_TENSORS)}"
            )
        if runtime == "opencv" and OPENCV_VERSION < _MIN_OPENCV_VERSION:
            raise InputError(
                "LightFC needs ONNX Runtime (pip install onnxruntime) or OpenCV 5, and this is "
                f"OpenCV {cv2.__version__}"
            )
        super().__init__(f"LightFC on {runtime}")
        self._backbone_path, self._tracking_path = backbone_path, tracking_path
        self._runtime = runtime
        # A model has fixed input shapes, so one is loaded for each size on first use.
        self._get_backbone = cache(self._load_backbone)
        self._get_tracking_model = cache(self._load_tracking_model)

    def get_context_size(self, box: AffineBox) -> float:
        return 2 * box.size

    def compute_features(self, crop: np.ndarray) -> np.ndarray:
        (features,) = self._get_backbone(len(crop)).run_inference(_make_input_blob(crop))
        return features

    def search_window(self, template_features: np.ndarray, window: np.ndarray) -> ScoredBoxes:
        cell_count = len(window) // STRIDE
        model = self._get_tracking_model(cell_count)
        (score_map,), (size_map,), (offset_map,) = model.run_inference(
            template_features, _make_input_blob(window)
        )
        centers = make_cell_centers(cell_count, -cell_count / 2) + STRIDE * offset_map
        sizes = np.maximum(size_map * STRIDE * FULL_WINDOW_CELLS, _MIN_BOX_SIDE)
        return ScoredBoxes(score_map[0], np.concatenate([centers, sizes]))

    def _load_backbone(self, crop_size: int) -> OnnxModel:
        input_shapes = {"template": (1, 3, crop_size, crop_size)}
        return OnnxModel(self._backbone_path, self._runtime, input_shapes, [_TEMPLATE_TENSOR])

    def _load_tracking_model(self, cell_count: int) -> OnnxModel:
        input_shapes = {
            _TEMPLATE_TENSOR: (1, _FEATURE_CHANNEL_COUNT, TEMPLATE_CELLS, TEMPLATE_CELLS),
            "search": (1, 3, STRIDE * cell_count, STRIDE * cell_count),
        }
        reshape_sizes = {FULL_WINDOW_CELLS: cell_count}
        return OnnxModel(
            self._tracking_path, self._runtime, input_shapes, _OUTPUT_TENSORS, reshape_sizes
        )


def _make_input_blob(crop: np.ndarray) -> np.ndarray:
    blob = cv2.dnn.blobFromImage(crop, swapRB=True)
    blob -= 255 * _CHANNEL_MEANS
    blob *= 1 / (255 * _CHANNEL_STDS)
    return blob
