"""The refiner's network in PyTorch, with the layers of `lcrst_tracker.inference.refiner_model`.

That module describes the architecture. Here, every tensor has a leading batch dimension B.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lcrst_tracker.inference import refiner_model
from lcrst_tracker.inference.refiner_model import CROP_SPAN, GRID_SIZE

OUTPUT_LAYER_NAMES = ("out", "blocks", "mask")

_CELL_POSITIONS = torch.from_numpy(refiner_model.CELL_POSITIONS)
_SQUARED_POSITION_NORMS = _CELL_POSITIONS.square().sum(1, keepdim=True)
_KEY_CHANNELS, _VALUE_CHANNELS = 28, 7
# The numbers of inputs and outputs of each layer, under its key in refiner.npz. A convolution is
# stored as a linear layer on a flattened (row, column, channel) window.
_LAYER_SIZES = {
    "stem": (8 * 8 * 3, 32),
    "texture": (9 * 32, 32),
    "embed": (32, _KEY_CHANNELS),
    "mix": (32 + 2 + 2 * _VALUE_CHANNELS, 32),
    "fine": (9 * 32, 32),
    "down": (9 * 32, 64),
    "middle": (9 * 64, 64),
    "coarse": (9 * 64, 64),
    "hidden": (16 * 64 + 3, 128),
    "out": (128, 11),
    "blocks": (64, 4),
    "mask": (32, 1),
}
# Sharpness, locality and no-match penalty of the attention to the initial and recent templates.
_INITIAL_ATTENTION_PARAMETERS = ((12, 0.3, 3), (12, 1.5, 3))
# These bounds keep the attention weights from becoming denormal numbers, which are slow.
_MAX_ATTENTION_PARAMETERS = (24, 1.5, 12)


class TorchTemplate(NamedTuple):
    keys: Tensor  # (B, cells, key channels + 4)
    values: Tensor  # (B, cells, value channels)


class TorchPrediction(NamedTuple):
    """The raw outputs, from which `RefinerNetwork` computes a `RefinerPrediction`."""

    edge_offsets: Tensor  # (B, 4), in units of EDGE_OFFSET_SCALE
    log_edge_errors: Tensor  # (B, 4), relative to EDGE_ERROR_SCALE
    initial_template_logit: Tensor  # (B,)
    recent_template_logit: Tensor  # (B,)
    visibility_logit: Tensor  # (B,)
    mask_logits: Tensor  # (B, cells)


class TorchRefiner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleDict(
            {name: nn.Linear(*sizes) for name, sizes in _LAYER_SIZES.items()}
        )
        for name, layer in self.layers.items():
            gain = 0.1 if name in OUTPUT_LAYER_NAMES else 1.2
            nn.init.normal_(layer.weight, std=gain / layer.in_features**0.5)
            nn.init.zeros_(layer.bias)
        self.log_attention_parameters = nn.Parameter(
            torch.tensor(_INITIAL_ATTENTION_PARAMETERS).log()
        )

    def encode_crops(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features and the keys, each (B, cells, channels).

        Args:
            crops: (B, CROP_SIZE, CROP_SIZE, 3), after `INPUT_LOOKUP_TABLE`.
        """
        stem = self._apply_conv("stem", crops, kernel_size=8, stride=4)
        features = (stem + self._apply_conv("texture", stem)).flatten(1, 2)
        return features, functional.normalize(self.layers["embed"](features).float(), dim=-1)

    def predict_boxes(
        self,
        features: Tensor,
        keys: Tensor,
        initial_template: TorchTemplate,
        recent_template: TorchTemplate,
        log_aspects: Tensor,
    ) -> TorchPrediction:
        """Locate the templates' object in each encoded crop.

        Args:
            log_aspects: (B, 3): of the crop, the initial template and the recent template.
        """
        initial_parameters, recent_parameters = self._compute_attention_parameters()
        cell_inputs = [
            features,
            _CELL_POSITIONS.expand(len(keys), -1, -1),
            _retrieve_values(keys, initial_template, *initial_parameters),
            _retrieve_values(keys, recent_template, *recent_parameters),
        ]
        cell_input = torch.cat([tensor.to(features.dtype) for tensor in cell_inputs], 2)
        mixed = self.layers["mix"](cell_input).relu()
        fine = self._apply_conv("fine", mixed.unflatten(1, (GRID_SIZE, GRID_SIZE)))
        middle = self._apply_conv("down", fine, stride=2)
        middle = middle + self._apply_conv("middle", middle)
        coarse = self._apply_conv("coarse", middle, stride=2)

        hidden = self.layers["hidden"](torch.cat([coarse.flatten(1), log_aspects], 1)).relu()
        # Each cell of the half-resolution map predicts a block of 2 x 2 mask logits.
        upsampled = self.layers["blocks"](middle).unflatten(3, (2, 2)).transpose(2, 3).flatten(1)
        outputs = self.layers["out"](hidden).float()
        return TorchPrediction(
            edge_offsets=outputs[:, :4],
            log_edge_errors=outputs[:, 4:8],
            initial_template_logit=outputs[:, 8],
            recent_template_logit=outputs[:, 9],
            visibility_logit=outputs[:, 10],
            mask_logits=(self.layers["mask"](fine).flatten(1) + upsampled).float(),
        )

    def export_weights(self) -> dict[str, np.ndarray]:
        """Return the float16 arrays of refiner.npz."""
        tensors = {"matching": self._compute_attention_parameters()}
        for name, layer in self.layers.items():
            tensors[name] = layer.weight.T
            tensors[f"{name}_bias"] = layer.bias
        return {
            name: tensor.detach().half().contiguous().numpy() for name, tensor in tensors.items()
        }

    def import_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Invert `export_weights`."""
        # Slightly lower, so that a parameter that was at its bound has a gradient again.
        log_attention_parameters = torch.from_numpy(arrays["matching"]).float().log() - 1e-3
        state = {"log_attention_parameters": log_attention_parameters}
        for name in _LAYER_SIZES:
            state[f"layers.{name}.weight"] = torch.from_numpy(arrays[name].T)
            state[f"layers.{name}.bias"] = torch.from_numpy(arrays[f"{name}_bias"])
        self.load_state_dict(state)

    def _compute_attention_parameters(self) -> Tensor:
        return self.log_attention_parameters.exp().minimum(torch.tensor(_MAX_ATTENTION_PARAMETERS))

    def _apply_conv(
        self, layer_name: str, maps: Tensor, kernel_size: int = 3, stride: int = 1
    ) -> Tensor:
        """Apply a zero-padded convolution and ReLU to (B, side, side, channels) `maps`."""
        layer = self.layers[layer_name]
        weight = layer.weight.unflatten(1, (kernel_size, kernel_size, -1)).permute(0, 3, 1, 2)
        padding = (kernel_size - stride + 1) // 2
        outputs = functional.conv2d(maps.permute(0, 3, 1, 2), weight, layer.bias, stride, padding)
        return outputs.relu_().permute(0, 2, 3, 1)


def make_template(keys: Tensor, edges: Tensor, mask: Tensor | None = None) -> TorchTemplate:
    """The batched `make_refiner_template`. `edges` is (B, 4), and `mask` is (B, cells)."""
    top_left, bottom_right = edges[:, None, :2], edges[:, None, 2:]
    half_size = (bottom_right - top_left) / 2
    box_coordinates = (_CELL_POSITIONS - top_left - half_size) / half_size
    cells_from_edge = (1 - box_coordinates.abs()) * half_size * (GRID_SIZE / 2 / CROP_SPAN)
    box_coverage = (cells_from_edge + 0.5).clamp(0, 1).prod(2, keepdim=True)
    target_coverage = box_coverage if mask is None else mask[..., None] * box_coverage
    positions = _CELL_POSITIONS.expand(len(keys), -1, -1)
    ones = torch.ones_like(target_coverage)
    target_coordinates = target_coverage * box_coordinates
    return TorchTemplate(
        keys=torch.cat([keys, positions, _SQUARED_POSITION_NORMS * ones, ones], 2),
        values=torch.cat([positions, target_coverage, target_coordinates, box_coverage, ones], 2),
    )


def _retrieve_values(
    keys: Tensor,
    template: TorchTemplate,
    sharpness: Tensor,
    locality: Tensor,
    no_match_penalty: Tensor,
) -> Tensor:
    """Attend to `template`, and return its values with the positions made displacements."""
    unscaled_position_terms = [
        2 * _CELL_POSITIONS,
        -torch.ones_like(_SQUARED_POSITION_NORMS),
        -_SQUARED_POSITION_NORMS - sharpness / locality,
    ]
    position_terms = torch.cat(unscaled_position_terms, 1) * locality
    queries = torch.cat([sharpness * keys, position_terms.expand(len(keys), -1, -1)], 2)
    weights = (queries @ template.keys.mT).exp_()
    padded_values = functional.pad(template.values, (0, 1))  # to 8 channels
    weighted_sums = (weights @ padded_values).float()[..., :_VALUE_CHANNELS]
    # A template's last value is 1, so the last channel is the sum of the attention weights.
    values = weighted_sums / (weighted_sums[..., -1:] + (-no_match_penalty).exp())
    displacements = values[..., :2] - _CELL_POSITIONS * values[..., -1:]
    return torch.cat([displacements, values[..., 2:]], 2)
