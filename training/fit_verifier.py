"""Fit the verifier's weights on the tracker's own runs, and write them to verifiers.json.

    make verifier

Each round runs the tracker with the previous round's weights, so the next fit sees the errors that
those weights allow. The held-out videos, which check.txt lists, are never read.
"""

import argparse
import json
import logging
import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from lcrst_tracker import Box, InputError
from lcrst_tracker.evaluation.metrics import MIN_MATCH_IOU
from lcrst_tracker.evaluation.sequences import Sequence
from lcrst_tracker.inference.batching import run_task
from lcrst_tracker.trackers.factories import create_long_term_tracker
from lcrst_tracker.trackers.long_term.verifier import (
    INPUT_NAMES,
    WEIGHTS_PATH,
    Verifier,
    VerifierModel,
)
from lcrst_tracker.trackers.long_term.verifier_features import CANDIDATE_INPUT_NAMES
from testbed.datasets import find_videos

from .episodes import UNRELATED_IMAGE_SIZE, Episode, TrainingVideo, make_synthetic_episode

# For each verifier, its tracker and settings. `weights` is relative to the data directory.
TRACKERS = {
    "lcrst": ("lcrst", {}),
    "ridge": ("lcrst", {"coder": "ridge"}),
    "psc": ("psc", {}),
    "lcrst-nano": ("lcrst-nano", {"weights": "peers/nanotrackv3"}),
    "lcrst-lightfc": ("lcrst-lightfc", {"weights": "peers/lightfc"}),
}
FIRST_SCENE_SEED = 1000  # tests and benchmarks use lower seeds
SCENE_SEEDS_PER_ROUND = 100
MAX_PASSES_PER_TRACK = 3  # in one round; limits the frames that are drawn from a short video
EPISODE_START_COST = 3  # frames that each episode, even an invalid one, takes from the budget
# After this many seconds on a wrong object, the tracker has learned that object, and its features
# are as good as the target's. Later samples would be label noise.
MAX_DRIFT_DURATION = 0.6
CANDIDATE_L2_PENALTY = 3e-2  # for the two models of candidates, on standardized inputs
DEFAULT_L2_PENALTY = 1e-4
FOLD_COUNT = 4

# With few videos, an unconstrained fit finds spurious relations, such as a negative weight for a
# good match. The weight of each candidate input that is not listed here is non-negative.
NON_POSITIVE_INPUTS = {
    "log_box_uncertainty",
    "log_box_uncertainty_z_score",
    "prediction_error",
    "prediction_error_z_score",
    "log_time_since_tracked",
    "log_distance",
    "time_normalized_distance",
    "log_size_change",
    "log_aspect_change",
    "is_at_border",
    "matches_distractor",
    "distance_among_distractors",
}
UNCONSTRAINED_INPUTS = {"is_new", "statistics_warmup"}

Coefficients = dict[str, Any]  # one verifier's entry in verifiers.json


class LabeledSample(NamedTuple):
    inputs: np.ndarray
    is_target: bool
    video_index: int


SamplesByModel = dict[VerifierModel, list[LabeledSample]]


class LogisticModel(NamedTuple):
    bias: float
    weights: np.ndarray


class TrainingRound(NamedTuple):
    verifier_name: str
    coefficients: Coefficients  # with which the tracker runs
    index: int  # seeds the episodes
    frames_per_video: int  # multiplied by the square root of the video's number of targets


def run_episode(
    episode: Episode, training_round: TrainingRound, video_index: int, samples: SamplesByModel
) -> int:
    """Track through `episode`, append to `samples`, and return the number of frames tracked."""
    tracker_name, settings = TRACKERS[training_round.verifier_name]
    verifier = Verifier(training_round.coefficients)
    tracker = create_long_term_tracker(tracker_name, verifier=verifier, **settings)
    first_image, first_box = next(episode.frames, (None, None))
    try:
        tracker.init(first_image, first_box, stamp=0.0)
    except InputError:
        return 0

    frame_count, drift_duration, has_drifted = 0, 0.0, False
    for frame_count, (image, truth_box) in enumerate(episode.frames, start=1):
        proposal = run_task(tracker.propose(image, stamp=frame_count * episode.period))
        tracker.commit(proposal, accepted=True)
        for model, box, inputs in proposal.training_samples:
            # The score is calibrated on real video only, and must account for drift.
            is_calibration = model is VerifierModel.CALIBRATION
            is_usable = episode.is_unperturbed if is_calibration else not has_drifted
            if is_usable:
                is_target = is_on_target(box, truth_box)
                samples[model].append(LabeledSample(np.array(inputs), is_target, video_index))
        estimate = proposal.estimate
        is_false_positive = estimate.seen and not is_on_target(estimate.box, truth_box)
        drift_duration = drift_duration + episode.period if is_false_positive else 0.0
        has_drifted = has_drifted or drift_duration > MAX_DRIFT_DURATION
        if has_drifted and not episode.is_unperturbed:
            break
    return frame_count


def is_on_target(box: Box, truth_box: Box | None) -> bool:
    return truth_box is not None and box.iou(truth_box) > MIN_MATCH_IOU


def collect_video_samples(
    training_round: TrainingRound,
    first_images: list[np.ndarray],
    video_index: int,
    sequence: Sequence | None,
) -> SamplesByModel:
    """Run episodes of `sequence`, or one synthetic episode if it is None.

    Args:
        first_images: the first image of every real video, by video index.
    """
    logging.disable(logging.WARNING)
    samples: SamplesByModel = defaultdict(list)
    if sequence is None:
        seed = FIRST_SCENE_SEED + SCENE_SEEDS_PER_ROUND * training_round.index + video_index
        run_episode(make_synthetic_episode(seed), training_round, video_index, samples)
        return samples

    rng = np.random.default_rng([training_round.index, video_index])
    video = TrainingVideo(sequence)
    unrelated_images = first_images[:video_index] + first_images[video_index + 1 :]
    target_count = len(video.tracks)
    frame_budget = min(
        training_round.frames_per_video * target_count**0.5,
        MAX_PASSES_PER_TRACK * len(video.images) * target_count,
    )
    while frame_budget > 0:
        frame_budget -= EPISODE_START_COST
        episode = video.sample_episode(rng, unrelated_images)
        if episode:
            frame_budget -= run_episode(episode, training_round, video_index, samples)
    return samples


def collect_round_samples(
    training_round: TrainingRound, data_directory: Path, scene_count: int, job_count: int
) -> SamplesByModel:
    """Run all training videos and `scene_count` synthetic scenes, in `job_count` processes."""
    sequences = find_videos(data_directory)
    first_images = [
        cv2.resize(next(iter(sequence.open_source())).image, UNRELATED_IMAGE_SIZE)
        for sequence in sequences
    ]
    videos = [*sequences, *[None] * scene_count]
    collect_samples = partial(collect_video_samples, training_round, first_images)
    with ProcessPoolExecutor(job_count, initializer=os.chdir, initargs=(data_directory,)) as pool:
        results = list(pool.map(collect_samples, range(len(videos)), videos))
    return {
        model: [sample for result in results for sample in result[model]] for model in VerifierModel
    }


def get_weight_bounds(input_name: str) -> tuple[float | None, float | None]:
    """Return the (lower, upper) bounds of the weight of a candidate input."""
    if input_name in UNCONSTRAINED_INPUTS:
        return None, None
    return (None, 0) if input_name in NON_POSITIVE_INPUTS else (0, None)


def fit_logistic_model(
    inputs: np.ndarray, labels: np.ndarray, is_candidate_model: bool = False
) -> LogisticModel:
    """Minimize the cross-entropy of `labels` (N,) given `inputs` (N, d), with an L2 penalty.

    Args:
        is_candidate_model: constrain the signs of the weights, and use the larger penalty.
    """
    sample_count, input_count = inputs.shape
    mean, std = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3
    design_matrix = np.column_stack([np.ones(sample_count), (inputs - mean) / std])
    penalty, bounds = DEFAULT_L2_PENALTY, [(None, None)] * input_count
    if is_candidate_model:
        penalty = CANDIDATE_L2_PENALTY
        bounds = [get_weight_bounds(name) for name in CANDIDATE_INPUT_NAMES]
    penalties = np.r_[0, np.full(input_count, penalty)]  # none for the bias

    def compute_loss_and_gradient(solution: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design_matrix @ solution
        loss = compute_cross_entropy(logits, labels) + penalties @ solution**2 / 2
        gradient = (expit(logits) - labels) @ design_matrix / sample_count + penalties * solution
        return loss, gradient

    result = minimize(
        compute_loss_and_gradient,
        x0=np.zeros(1 + input_count),
        jac=True,
        bounds=[(None, None), *bounds],
    )
    bias, weights = result.x[0], result.x[1:]
    return LogisticModel(bias - weights @ (mean / std), weights / std)


def compute_cross_entropy(logits: np.ndarray, labels: np.ndarray) -> float:
    return np.mean(np.logaddexp(0, logits) - labels * logits)


def compute_out_of_fold_logits(
    inputs: np.ndarray, labels: np.ndarray, video_indices: np.ndarray, is_candidate_model: bool
) -> np.ndarray:
    """Return each sample's logit from a model that was fitted without its video."""
    logits = np.zeros(len(inputs))
    for fold in range(FOLD_COUNT):
        is_in_fold = video_indices % FOLD_COUNT == fold
        model = fit_logistic_model(inputs[~is_in_fold], labels[~is_in_fold], is_candidate_model)
        logits[is_in_fold] = model.bias + inputs[is_in_fold] @ model.weights
    return logits


def fit_model_coefficients(model: VerifierModel, samples: list[LabeledSample]) -> dict[str, Any]:
    """Return the entry of `model` in verifiers.json, and print its cross-validated loss."""
    inputs = np.array([sample.inputs for sample in samples], float)
    labels = np.array([sample.is_target for sample in samples], float)
    video_indices = np.array([sample.video_index for sample in samples])
    is_candidate_model = model in (VerifierModel.CONTINUATION, VerifierModel.DETECTION)
    bias, weights = fit_logistic_model(inputs, labels, is_candidate_model)
    logits = compute_out_of_fold_logits(inputs, labels, video_indices, is_candidate_model)
    if is_candidate_model:
        # The penalty shrinks the logits. Platt scaling restores the scale of the thresholds.
        offset, (gain,) = fit_logistic_model(logits[:, None], labels)
        bias, weights, logits = gain * bias + offset, gain * weights, gain * logits + offset
    loss = compute_cross_entropy(logits, labels)
    print(f"{model.value}: {len(samples)} samples, out-of-fold cross-entropy {loss:.3f}")
    return {
        "bias": round(float(bias), 4),
        "weights": dict(zip(INPUT_NAMES[model], weights.round(4).tolist(), strict=True)),
    }


def fit_coefficients(samples_by_round: list[SamplesByModel]) -> Coefficients:
    """Fit all models on all rounds, except the calibration, whose inputs depend on the weights."""
    coefficients = {}
    for model in VerifierModel:
        rounds = samples_by_round[-1:] if model is VerifierModel.CALIBRATION else samples_by_round
        samples = [sample for round_samples in rounds for sample in round_samples[model]]
        coefficients[model.value] = fit_model_coefficients(model, samples)
    return coefficients


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verifiers", nargs="*", default=list(TRACKERS), help="default: all")
    parser.add_argument("--data", type=Path, default=os.environ.get("LCRST_DATA"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--frames", type=int, default=300, help="of a one-target video, per round")
    parser.add_argument("--scenes", type=int, default=40, help="synthetic scenes per round")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--out", type=Path, default=WEIGHTS_PATH, help="default: verifiers.json")
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("pass --data, or set LCRST_DATA")
    unknown_names = [name for name in arguments.verifiers if name not in TRACKERS]
    if unknown_names:
        parser.error(f"unknown verifier {unknown_names[0]!r}; choose from {', '.join(TRACKERS)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    coefficients_by_name = json.loads(WEIGHTS_PATH.read_text())
    for name in arguments.verifiers:
        samples_by_round = []
        for index in range(arguments.rounds):
            print(f"{name}, round {index + 1}")
            training_round = TrainingRound(
                name, coefficients_by_name[name], index, arguments.frames
            )
            samples = collect_round_samples(
                training_round, arguments.data.resolve(), arguments.scenes, arguments.jobs
            )
            samples_by_round.append(samples)
            coefficients_by_name[name] = fit_coefficients(samples_by_round)
        arguments.out.write_text(json.dumps(coefficients_by_name, indent=2) + "\n")


if __name__ == "__main__":
    main()
