"""OSNet x0.25 (Kaiyang Zhou), which maps the image of a person to an identity embedding."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..core.box import Box
from ..core.errors import InputError
from ..features.affine_box import AffineBox
from ..features.patches import extract_patches, l2_normalize
from .runtime import OnnxModel, read_graph

EMBEDDING_LENGTH = 512
_CROP_SHAPE = (256, 128)  # rows, columns
_IMAGENET_RGB_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None] * 255
_IMAGENET_RGB_STD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None] * 255


class OsNet:
    """Keeps no state between images, and is thread-safe."""

    def __init__(self, path: Path, runtime: str) -> None:
        """Load the network. Raises `InputError` if `runtime` cannot run the file."""
        graph = read_graph(path)
        input_shapes = dict.fromkeys(graph.inputs, (1, 3, *_CROP_SHAPE))
        # An export with a fixed batch size repeats it in the Reshape before the last layer.
        has_fixed_batch = any(shape and shape[0] > 1 for shape in graph.inputs.values())
        final_reshape = (1, -1) if has_fixed_batch else None
        self._model = OnnxModel(
            path, runtime, input_shapes, list(graph.outputs), final_reshape=final_reshape
        )
        if self._model.output_sizes != [EMBEDDING_LENGTH]:
            raise InputError(
                f"weights: {path} is not OSNet: its outputs have {self._model.output_sizes} "
                f"values, but expected one output with {EMBEDDING_LENGTH}"
            )

    def extract_embeddings(self, image: np.ndarray, boxes: Sequence[Box]) -> np.ndarray:
        """Return (N, EMBEDDING_LENGTH) unit vectors for `boxes`, which are inside `image`.

        The cosine of two different people's embeddings is about 0.5.
        """
        embeddings = np.empty((len(boxes), EMBEDDING_LENGTH), np.float32)
        for index, box in enumerate(boxes):
            [crop] = extract_patches(image, [AffineBox.from_box(box)], _CROP_SHAPE)
            rgb_planes = crop.transpose(2, 0, 1)[::-1].astype(np.float32, order="C")
            tensor = (rgb_planes - _IMAGENET_RGB_MEAN) / _IMAGENET_RGB_STD
            embeddings[index] = self._model.run_inference(tensor[None])[0].ravel()
        return l2_normalize(embeddings)
