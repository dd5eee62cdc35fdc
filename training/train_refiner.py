"""Train the refiner's network on synthetic clips, and write it where the tracker loads it.

make refiner
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from lcrst_tracker.inference.refiner_model import (
    EDGE_ERROR_SCALE,
    EDGE_OFFSET_SCALE,
    INPUT_BOX_EDGES,
    INPUT_LOOKUP_TABLE,
    WEIGHTS_PATH,
)

from .clips import CLIP_LENGTH, ClipGenerator, LabeledCrop
from .refiner import OUTPUT_LAYER_NAMES, TorchPrediction, TorchRefiner, make_template

CLIPS_PER_BATCH = 24
EASY_LEARNING_RATE, HARD_LEARNING_RATE = 3e-3, 1.2e-3
WARMUP_STEPS = 50
MAX_GRADIENT_NORM = 2.0
CHECKPOINT_INTERVAL = 250  # steps
MAX_LOG_EDGE_ERROR = 3


def collate_clips(clips: Sequence[list[LabeledCrop]]) -> LabeledCrop:
    """Stack each field into a float tensor of shape (CLIP_LENGTH, clips, ...)."""
    crops = [clip[index] for index in range(CLIP_LENGTH) for clip in clips]
    arrays = LabeledCrop(*(np.array(values) for values in zip(*crops, strict=True)))
    network_inputs = cv2.LUT(arrays.pixels.reshape(len(crops), -1), INPUT_LOOKUP_TABLE)
    arrays = arrays._replace(pixels=network_inputs.reshape(arrays.pixels.shape))
    return LabeledCrop(
        *(torch.from_numpy(array).float().unflatten(0, (CLIP_LENGTH, -1)) for array in arrays)
    )


def predict_clips(model: TorchRefiner, batch: LabeledCrop) -> TorchPrediction:
    """Run the clips as the tracker would: each crop is the recent template of the next.

    Each field of the result has the shape (CLIP_LENGTH, clips, ...).
    """
    all_features, all_keys = model.encode_crops(batch.pixels.flatten(0, 1))
    features = all_features.unflatten(0, (CLIP_LENGTH, -1)).unbind()
    keys = all_keys.unflatten(0, (CLIP_LENGTH, -1)).unbind()
    initial_template = recent_template = make_template(keys[0], batch.template_edges[0])
    predictions = []
    for index in range(CLIP_LENGTH):
        log_aspects = batch.log_aspect[[index, 0, max(index - 1, 0)]].T
        prediction = model.predict_boxes(
            features[index], keys[index], initial_template, recent_template, log_aspects
        )
        predictions.append(prediction)
        mask = prediction.mask_logits.detach().sigmoid()
        recent_template = make_template(keys[index], batch.template_edges[index], mask)
        if index == 0:
            initial_template = recent_template
    return TorchPrediction(*(torch.stack(values) for values in zip(*predictions, strict=True)))


def compute_losses(model: TorchRefiner, clips: Sequence[list[LabeledCrop]]) -> dict[str, Tensor]:
    """Return the weighted terms of the loss, by name."""
    batch = collate_clips(clips)
    all_predictions = predict_clips(model, batch)
    true_masks = batch.mask.flatten(2) / 255
    mask_losses = cross_entropy(all_predictions.mask_logits, true_masks, reduction="none")

    # A clip's first crop is its own template, so only its mask is supervised.
    predictions = TorchPrediction(*(values[1:] for values in all_predictions))
    labels = LabeledCrop(*(values[1:] for values in batch))
    edges = torch.from_numpy(INPUT_BOX_EDGES) + EDGE_OFFSET_SCALE * predictions.edge_offsets
    edge_errors = (edges - labels.true_edges).abs()
    log_scales = predictions.log_edge_errors.clamp(-MAX_LOG_EDGE_ERROR, MAX_LOG_EDGE_ERROR)
    laplace_losses = edge_errors / (EDGE_ERROR_SCALE * log_scales.exp()) + log_scales
    edge_weights = labels.has_true_edges[..., None]
    initial_loss = cross_entropy(
        predictions.initial_template_logit, labels.matches_initial_template
    )
    recent_loss = cross_entropy(predictions.recent_template_logit, labels.matches_recent_template)
    visibility_loss = cross_entropy(
        predictions.visibility_logit,
        labels.visible_fraction.clamp(0, 1),
        weight=(labels.visible_fraction >= 0).float(),
    )
    return {
        "box": 4 * (edge_errors * edge_weights).mean(),
        "box uncertainty": 0.4 * (laplace_losses * edge_weights).mean(),
        "mask": 3 * mask_losses.mean(),
        "initial template": 0.7 * initial_loss,
        "recent template": 0.5 * recent_loss,
        "visibility": visibility_loss,
    }


def create_optimizers(model: TorchRefiner, learning_rate: float) -> list[torch.optim.Optimizer]:
    """Use Muon for the hidden layers' weight matrices, and AdamW for all other parameters."""
    hidden_weights = [
        layer.weight for name, layer in model.layers.items() if name not in OUTPUT_LAYER_NAMES
    ]
    other_parameters = [
        parameter
        for parameter in model.parameters()
        if all(parameter is not weight for weight in hidden_weights)
    ]
    return [
        torch.optim.Muon(
            hidden_weights, learning_rate, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW(other_parameters, learning_rate, weight_decay=0.0),
    ]


def train_stage(
    model: TorchRefiner,
    generate_clip: Callable[[], list[LabeledCrop]],
    step_count: int,
    learning_rate: float,
    output_path: Path,
) -> None:
    """Train with a linear warm-up and decay. Each checkpoint overwrites `output_path`."""

    def compute_learning_rate_factor(step_index: int) -> float:
        return min((step_index + 1) / WARMUP_STEPS, 1.01 - step_index / step_count)

    optimizers = create_optimizers(model, learning_rate)
    schedulers = [
        torch.optim.lr_scheduler.LambdaLR(optimizer, compute_learning_rate_factor)
        for optimizer in optimizers
    ]
    # Emulated bfloat16 is several times slower than float32.
    has_native_bfloat16 = any(
        is_supported
        for name, is_supported in torch.cpu.get_capabilities().items()
        if "bf16" in name
    )
    start_time = time.monotonic()
    loss_history = []
    for step in range(1, step_count + 1):
        clips = [generate_clip() for _ in range(CLIPS_PER_BATCH)]
        with torch.autocast("cpu", torch.bfloat16, enabled=has_native_bfloat16):
            losses = compute_losses(model, clips)
        model.zero_grad()
        sum(losses.values()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
        for optimizer, scheduler in zip(optimizers, schedulers, strict=True):
            optimizer.step()
            scheduler.step()
        loss_history.append([loss.item() for loss in losses.values()])
        if step % CHECKPOINT_INTERVAL == 0 or step == step_count:
            mean_losses = np.mean(loss_history[-CHECKPOINT_INTERVAL:], axis=0)
            summary = ", ".join(
                f"{name} {loss:.3f}" for name, loss in zip(losses, mean_losses, strict=True)
            )
            print(f"step {step}, {time.monotonic() - start_time:.0f} s: {summary}", flush=True)
            np.savez_compressed(output_path, **model.export_weights())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--easy", type=int, default=22000, help="steps on easy clips")
    parser.add_argument("--hard", type=int, default=7000, help="subsequent steps on hard clips")
    parser.add_argument("--start", type=Path, help="weights from which to resume")
    parser.add_argument("--out", type=Path, default=WEIGHTS_PATH, help="the output .npz file")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    generator = ClipGenerator(np.random.default_rng(0), figure_count=6000, background_count=1000)
    model = TorchRefiner()
    if args.start:
        model.import_weights(dict(np.load(args.start)))
    if args.easy:
        generate_easy_clip = partial(generator.generate_clip, is_hard=False)
        train_stage(model, generate_easy_clip, args.easy, EASY_LEARNING_RATE, args.out)
    if args.hard:
        generate_hard_clip = partial(generator.generate_clip, is_hard=True)
        train_stage(model, generate_hard_clip, args.hard, HARD_LEARNING_RATE, args.out)


if __name__ == "__main__":
    main()
