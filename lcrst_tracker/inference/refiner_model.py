"""The refiner's network in NumPy. `training/refiner.py` defines the same layers in PyTorch.

A crop that spans two box sizes is encoded as a grid of cells. Each cell attends to the cells of two
templates, the initial one and a recent one. From each it retrieves whether the matching cell was on
the target, that cell's position in the box, and its displacement. A few convolutions then predict
a segmentation mask, a box and three logits.

Coordinates are in half sides of the input box, whose edges are therefore (-1, -1, 1, 1).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

WEIGHTS_PATH = Path(__file__).with_name("refiner.npz")
CROP_SIZE = 64  # pixels per side
CROP_SPAN = 2.0  # box sizes per side
GRID_SIZE = 16  # cells per side
INPUT_BOX_EDGES = np.array([-1, -1, 1, 1], np.float32)  # left, top, right, bottom
# Maps a uint8 value to the network's input. The square root gives more resolution to shadows.
INPUT_LOOKUP_TABLE = (np.sqrt(np.arange(256) / 255) * 5 - 3.2).astype(np.float32)
# The units of the network's outputs for the offset and the expected error of an edge.
EDGE_OFFSET_SCALE, EDGE_ERROR_SCALE = 0.25, 0.1

_CELL_COUNT = GRID_SIZE * GRID_SIZE
_CELL_COORDINATES = ((np.arange(GRID_SIZE) + 0.5) * 2 / GRID_SIZE - 1) * CROP_SPAN
# (cells, 2): the x and y of each cell's center.
CELL_POSITIONS = (
    np.stack(np.meshgrid(_CELL_COORDINATES, _CELL_COORDINATES), -1).reshape(-1, 2)
).astype(np.float32)
_SQUARED_POSITION_NORMS = np.square(CELL_POSITIONS).sum(1, keepdims=True)


class CropEncoding(NamedTuple):
    features: np.ndarray  # (cells, channels)
    keys: np.ndarray  # (cells, key channels): unit vectors by which cells are matched
    log_aspect: float  # log(width / height) of the input box


class RefinerTemplate(NamedTuple):
    """An encoded crop in which the target's box is known."""

    keys: np.ndarray  # (key channels + 4, cells): each key, followed by its position terms
    values: np.ndarray  # (cells, 7); see `make_refiner_template`
    log_aspect: float


class RefinerPrediction(NamedTuple):
    edges: np.ndarray  # left, top, right, bottom
    edge_errors: np.ndarray  # the expected error of each edge
    initial_template_logit: float  # that the crop shows the object of the initial template
    recent_template_logit: float  # that it shows the object of the recent template
    visibility_logit: float  # of the fraction of the object that is not occluded
    mask: np.ndarray  # (cells,): the probability that each cell is on the target


class RefinerInput(NamedTuple):
    crop: np.ndarray  # uint8 BGR, (CROP_SIZE, CROP_SIZE, 3)
    log_aspect: float
    initial_template: RefinerTemplate
    recent_template: RefinerTemplate


class RefinerOutput(NamedTuple):
    encoding: CropEncoding
    prediction: RefinerPrediction


class _TemplateAttention:
    """Attention from each cell of a crop, at position p, to each cell of a template, at q.

    The logit is sharpness * (cosine - 1) - locality * |p - q|^2. The square is expanded into
    position terms of the queries and keys, so that one matrix product gives all logits.
    """

    def __init__(self, sharpness: float, locality: float, no_match_penalty: float) -> None:
        self._sharpness = sharpness
        position_terms = [
            2 * CELL_POSITIONS,
            -np.ones_like(_SQUARED_POSITION_NORMS),
            -_SQUARED_POSITION_NORMS - sharpness / locality,
        ]
        self._position_terms = np.hstack(position_terms) * locality
        self._no_match_weight = np.exp(-no_match_penalty)  # the softmax term of "no cell matches"

    def retrieve_values(self, encoding: CropEncoding, template: RefinerTemplate) -> np.ndarray:
        """Return (cells, 7): the template's values, with the positions made displacements."""
        queries = np.concatenate([self._sharpness * encoding.keys, self._position_terms], 1)
        logits = queries @ template.keys
        values = np.exp(logits, out=logits) @ template.values
        # A template's last value is 1, so the last column is the sum of the attention weights.
        values /= values[:, -1:] + self._no_match_weight
        match_probability = values[:, -1:]
        values[:, :2] -= CELL_POSITIONS * match_probability
        return values


class RefinerNetwork:
    """Holds no state of any target, so all targets share one instance."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        """`weights` has the arrays of `refiner.npz`, by layer name."""
        self._weights = {name: array.astype(np.float32) for name, array in weights.items()}
        initial_parameters, recent_parameters = self._weights["matching"]
        self._initial_attention = _TemplateAttention(*initial_parameters)
        self._recent_attention = _TemplateAttention(*recent_parameters)

    def refine_crops(self, inputs: Sequence[RefinerInput]) -> list[RefinerOutput]:
        """Encode each input and predict its box. This is the operation for `request_inference`."""
        outputs = []
        for item in inputs:
            encoding = self.encode_crop(item.crop, item.log_aspect)
            prediction = self.predict_box(encoding, item.initial_template, item.recent_template)
            outputs.append(RefinerOutput(encoding, prediction))
        return outputs

    def encode_crop(self, crop: np.ndarray, log_aspect: float) -> CropEncoding:
        """Encode a uint8 BGR `crop` of a box whose log(width / height) is `log_aspect`."""
        stem = self._apply_conv("stem", INPUT_LOOKUP_TABLE.take(crop), kernel_size=8, stride=4)
        features = (stem + self._apply_conv("texture", stem)).reshape(_CELL_COUNT, -1)
        keys = self._apply_linear("embed", features)
        keys /= np.sqrt(np.einsum("ij,ij->i", keys, keys) + 1e-6)[:, None]
        return CropEncoding(features, keys, log_aspect)

    def predict_box(
        self,
        encoding: CropEncoding,
        initial_template: RefinerTemplate,
        recent_template: RefinerTemplate,
    ) -> RefinerPrediction:
        """Locate the object of the two templates in an encoded crop."""
        cell_inputs = [
            encoding.features,
            CELL_POSITIONS,
            self._initial_attention.retrieve_values(encoding, initial_template),
            self._recent_attention.retrieve_values(encoding, recent_template),
        ]
        mixed = self._apply_linear("mix", np.concatenate(cell_inputs, 1), relu=True)
        fine = self._apply_conv("fine", mixed.reshape(GRID_SIZE, GRID_SIZE, -1))
        middle = self._apply_conv("down", fine, stride=2)
        middle += self._apply_conv("middle", middle)
        coarse = self._apply_conv("coarse", middle, stride=2)

        log_aspects = np.array(
            [encoding.log_aspect, initial_template.log_aspect, recent_template.log_aspect],
            np.float32,
        )
        head_input = np.concatenate([coarse.ravel(), log_aspects])
        outputs = self._apply_linear("out", self._apply_linear("hidden", head_input, relu=True))
        edge_offsets, log_edge_errors, logits = outputs[:4], outputs[4:8], outputs[8:]
        initial_template_logit, recent_template_logit, visibility_logit = logits.tolist()
        return RefinerPrediction(
            edges=INPUT_BOX_EDGES + EDGE_OFFSET_SCALE * edge_offsets,
            edge_errors=EDGE_ERROR_SCALE * np.exp(log_edge_errors),
            initial_template_logit=initial_template_logit,
            recent_template_logit=recent_template_logit,
            visibility_logit=visibility_logit,
            mask=self._predict_mask(fine, middle),
        )

    def _predict_mask(self, fine: np.ndarray, middle: np.ndarray) -> np.ndarray:
        # Each cell of the half-resolution map predicts a block of 2 x 2 logits.
        blocks = self._apply_linear("blocks", middle.reshape(_CELL_COUNT // 4, -1))
        upsampled = blocks.reshape(GRID_SIZE // 2, GRID_SIZE // 2, 2, 2).swapaxes(1, 2).ravel()
        logits = self._apply_linear("mask", fine.reshape(_CELL_COUNT, -1)).ravel() + upsampled
        return 0.5 + 0.5 * np.tanh(logits / 2)  # the sigmoid, without overflow

    def _apply_linear(self, layer_name: str, inputs: np.ndarray, relu: bool = False) -> np.ndarray:
        outputs = inputs @ self._weights[layer_name]
        outputs += self._weights[f"{layer_name}_bias"]
        return np.maximum(outputs, 0, out=outputs) if relu else outputs

    def _apply_conv(
        self, layer_name: str, maps: np.ndarray, kernel_size: int = 3, stride: int = 1
    ) -> np.ndarray:
        """Apply a zero-padded convolution and ReLU to (side, side, channels) `maps`, by im2col."""
        side, _, channel_count = maps.shape
        padding = (kernel_size - stride + 1) // 2
        output_side = side // stride
        padded = np.zeros((side + 2 * padding, side + 2 * padding, channel_count), np.float32)
        padded[padding:-padding, padding:-padding] = maps
        row_bytes, pixel_bytes, value_bytes = padded.strides
        windows = as_strided(
            padded,
            shape=(output_side, output_side, kernel_size, kernel_size * channel_count),
            strides=(stride * row_bytes, stride * pixel_bytes, row_bytes, value_bytes),
        )
        outputs = self._apply_linear(layer_name, windows.reshape(output_side**2, -1), relu=True)
        return outputs.reshape(output_side, output_side, -1)


def make_refiner_template(
    encoding: CropEncoding, edges: np.ndarray, mask: np.ndarray | None = None
) -> RefinerTemplate:
    """Make a template from an encoded crop.

    Args:
        edges: left, top, right and bottom of the target's box in the crop.
        mask: (cells,), as in `RefinerPrediction`. By default the target fills its box.
    """
    top_left, bottom_right = edges[:2], edges[2:]
    half_size = (bottom_right - top_left) / 2
    box_coordinates = (CELL_POSITIONS - top_left - half_size) / half_size  # -1 to 1 in the box
    cells_from_edge = (1 - np.abs(box_coordinates)) * half_size * (GRID_SIZE / 2 / CROP_SPAN)
    box_coverage = np.clip(cells_from_edge + 0.5, 0, 1).prod(1)
    target_coverage = box_coverage if mask is None else mask * box_coverage
    ones = np.ones_like(target_coverage)
    target_coordinates = target_coverage[:, None] * box_coordinates
    values = np.column_stack(
        [CELL_POSITIONS, target_coverage, target_coordinates, box_coverage, ones]
    )
    keys = np.column_stack([encoding.keys, CELL_POSITIONS, _SQUARED_POSITION_NORMS, ones])
    return RefinerTemplate(keys.T, values.astype(np.float32), encoding.log_aspect)


@cache
def load_refiner_network() -> RefinerNetwork:
    """Return the shared network, with the weights that are installed with the package."""
    with np.load(WEIGHTS_PATH) as weights:
        return RefinerNetwork(dict(weights))
