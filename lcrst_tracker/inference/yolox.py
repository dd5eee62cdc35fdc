"""YOLOX-Nano (Megvii), a detector of COCO's 80 classes."""

from __future__ import annotations

import math
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from ..core.box import Box
from ..core.detection import Detection
from ..core.errors import InputError
from .coco import COCO_CLASSES
from .runtime import OnnxModel

INPUT_PIXEL_COUNT = 135_000  # images are scaled to about this area, in their own aspect ratio
MIN_SCORE = 0.1
MAX_DETECTION_COUNT = 64
_NMS_IOU = 0.5
_STRIDES = (8, 16, 32)
_ROW_LENGTH = 5 + len(COCO_CLASSES)
_PADDING_VALUE = 114
_MAX_INPUT_SIDE = 1024


class YoloxDetector:
    """Keeps no state between images, and is thread-safe."""

    def __init__(self, path: Path, runtime: str) -> None:
        """Load the network. Raises `InputError` if `runtime` cannot run the file."""
        self._path = path
        self._runtime = runtime
        self._get_model = lru_cache(maxsize=2)(self._load_model)
        self._get_model(_STRIDES[-1], _STRIDES[-1])

    def detect_objects(self, image: np.ndarray) -> list[Detection]:
        """Return the detections in a uint8 gray or BGR `image`, with the highest score first."""
        image_height, image_width = image.shape[:2]
        scale = min(
            math.sqrt(INPUT_PIXEL_COUNT / (image_width * image_height)),
            _MAX_INPUT_SIDE / max(image_width, image_height),
        )
        width, height = max(round(scale * image_width), 1), max(round(scale * image_height), 1)
        padded_width, padded_height = (
            math.ceil(side / _STRIDES[-1]) * _STRIDES[-1] for side in (width, height)
        )
        interpolation = cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR
        resized = cv2.resize(image, (width, height), interpolation=interpolation)
        tensor = np.full((1, 3, padded_height, padded_width), _PADDING_VALUE, np.float32)
        tensor[0, :, :height, :width] = resized.reshape(height, width, -1).transpose(2, 0, 1)
        [output] = self._get_model(padded_width, padded_height).run_inference(tensor)
        rows = output.reshape(-1, _ROW_LENGTH)
        return _decode_detections(rows, _make_cell_grid(padded_width, padded_height), scale)

    def _load_model(self, width: int, height: int) -> OnnxModel:
        model = OnnxModel(self._path, self._runtime, {"images": (1, 3, height, width)}, ["output"])
        expected_size = len(_make_cell_grid(width, height)) * _ROW_LENGTH
        if model.output_sizes != [expected_size]:
            raise InputError(
                f"weights: {self._path} is not YOLOX for COCO's {len(COCO_CLASSES)} classes: its "
                f"output for {width} x {height} pixels has {model.output_sizes[0]} values, but "
                f"expected {expected_size}"
            )
        return model


@lru_cache(maxsize=2)
def _make_cell_grid(width: int, height: int) -> np.ndarray:
    """Return (cells, 3): the column, row and stride that each output row belongs to."""
    levels = []
    for stride in _STRIDES:
        rows, columns = np.mgrid[: height // stride, : width // stride].reshape(2, -1)
        levels.append(np.column_stack([columns, rows, np.full_like(rows, stride)]))
    return np.vstack(levels).astype(np.float32)


def _decode_detections(rows: np.ndarray, cell_grid: np.ndarray, scale: float) -> list[Detection]:
    """Each row is the center's offset in its cell, the log size, objectness and class scores."""
    has_object = rows[:, 4] > MIN_SCORE
    rows, cell_grid = rows[has_object], cell_grid[has_object]
    class_indices = rows[:, 5:].argmax(axis=1)
    scores = rows[:, 4] * rows[:, 5:].max(axis=1)
    pixels_per_cell = cell_grid[:, 2:] / scale
    centers = (rows[:, :2] + cell_grid[:, :2]) * pixels_per_cell
    sizes = np.exp(rows[:, 2:4]) * pixels_per_cell
    boxes = np.hstack([centers - sizes / 2, sizes])

    detections = []
    for class_index in np.unique(class_indices):
        is_of_class = class_indices == class_index
        class_boxes, class_scores = boxes[is_of_class].tolist(), scores[is_of_class].tolist()
        for index in np.ravel(cv2.dnn.NMSBoxes(class_boxes, class_scores, MIN_SCORE, _NMS_IOU)):
            box = Box(*class_boxes[index])
            detections.append(Detection(box, COCO_CLASSES[class_index], class_scores[index]))
    detections.sort(key=lambda detection: -detection.score)
    return detections[:MAX_DETECTION_COUNT]
