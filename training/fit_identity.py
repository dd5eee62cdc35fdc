"""Fit the two models of `lcrst-reid` on the targets of people.txt, and write identity_models.json.

    make identity ARGS="--weights DIRECTORY"

Each round runs the tracker with the previous round's weights. The held-out videos, which check.txt
lists, are never read.
"""

import argparse
import json
import os
from collections.abc import Sequence as SequenceOf
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from lcrst_tracker import Box
from lcrst_tracker.association.identity_dictionary import IdentityDictionary
from lcrst_tracker.association.person_identity import PersonFeatures, PersonIdentity
from lcrst_tracker.evaluation.sequences import AnnotatedFrame, Sequence
from lcrst_tracker.inference.batching import run_task
from lcrst_tracker.trackers.registry import get_preset
from lcrst_tracker.trackers.reid.evidence import ScoreFeatures
from lcrst_tracker.trackers.reid.factory import create_reid_tracker
from lcrst_tracker.trackers.reid.models import WEIGHTS_PATH, IdentityModels
from lcrst_tracker.trackers.reid.tracker import select_people
from testbed.datasets import find_people
from testbed.perturbations import skip_to_target

from .fit_verifier import Coefficients, is_on_target
from .identity_samples import ChoiceSample, PersonSampler, label_detections

L2_PENALTY = 6e-4  # on standardized features
# The score cannot detect that the initial box was on two people, or that the identity is another
# person's. Frames after this many seconds on a wrong object would be label noise.
MAX_DRIFT_DURATION = 3.0

# With few videos, an unconstrained fit finds spurious relations.
NON_NEGATIVE_FEATURES = {
    "mean_object_code",
    "latest_object_code",
    "reacquisition_code",
    "continues_track",
    "tracker_overlap",
    "tracker_logit",
    "is_tracked",
    "is_continuous",
    "is_matched",
    "match_logit",
    "person_logit",
}
NON_POSITIVE_FEATURES = {
    "similarity_drop",
    "reliable_similarity_drop",
    "background_similarity",
    "occluded_code",
    "small_code",
    "was_neighbor",
    "tracker_conflict",
    "log_distance",
    "height_change",
    "log_time_since_match",
    "miss_surprise",
    "probability_elsewhere",
    "stranger_coverage",
    "truncated_miss",
}


class TargetSamples(NamedTuple):
    person: list[ChoiceSample]
    score: list[ChoiceSample]


def get_truth_boxes(frame: AnnotatedFrame) -> tuple[Box | None, list[Box]]:
    """Return the box of the only target, and those of the other labeled people."""
    target_id, truth_box = next(iter(frame.truth_boxes.items()), ("", None))
    if frame.scene_truth is None:
        return truth_box, []
    boxes, object_ids = frame.scene_truth
    return truth_box, [box for key, box in boxes.items() if key != object_ids.get(target_id)]


def collect_samples(
    coefficients: Coefficients, weights_directory: str, seed: int, sequence: Sequence
) -> TargetSamples:
    models = IdentityModels.from_coefficients(coefficients)
    settings = replace(get_preset("lcrst-reid").settings, weights=weights_directory)
    tracker = create_reid_tracker(settings, models)
    identity = PersonIdentity(models.person, IdentityDictionary())
    sampler, score_samples = PersonSampler(identity, np.random.default_rng(seed)), []
    frames = iter(skip_to_target(sequence.iter_frames()))
    first = next(frames)
    tracker.init(first.frame.image, get_truth_boxes(first)[0], first.frame.seconds)
    on_target_time, has_drifted = first.frame.seconds, False
    for frame in frames:
        time, (truth_box, other_boxes) = frame.frame.seconds, get_truth_boxes(frame)
        proposal = run_task(tracker.propose(frame.frame.image, time))
        tracker.commit(proposal, accepted=True)
        if proposal.update:
            people = select_people(proposal.update)
            boxes = [person.detection.box for person in people]
            labels = label_detections(boxes, truth_box, other_boxes)
            sampler.add_update(people, labels, time, proposal.long_term_proposal.estimate)
        is_target = is_on_target(proposal.estimate.box, truth_box)
        if is_target or not proposal.estimate.seen:
            on_target_time = time
        has_drifted = has_drifted or time - on_target_time > MAX_DRIFT_DURATION
        if proposal.features and not has_drifted:
            features = np.array([proposal.features], float)
            score_samples.append(ChoiceSample(features, np.array([is_target])))
    return TargetSamples(sampler.samples, score_samples)


def get_weight_bounds(name: str) -> tuple[float | None, float | None]:
    return (
        0 if name in NON_NEGATIVE_FEATURES else None,
        0 if name in NON_POSITIVE_FEATURES else None,
    )


def fit_conditional_logit(
    samples_by_target: list[list[ChoiceSample]], feature_names: SequenceOf[str]
) -> dict[str, Any]:
    """Fit the model in which choosing no alternative has a logit of 0, and return its entry.

    A target's total weight is the square root of its number of samples.
    """
    samples = [sample for group in samples_by_target for sample in group]
    sample_weights = np.array([len(group) ** -0.5 for group in samples_by_target for _ in group])
    sample_weights /= sample_weights.sum()
    features = np.vstack([sample.features for sample in samples])
    is_chosen = np.concatenate([sample.is_chosen for sample in samples])
    sample_indices = np.repeat(np.arange(len(samples)), [len(item.features) for item in samples])
    row_weights = sample_weights[sample_indices]
    mean, std = features.mean(axis=0), features.std(axis=0) + 1e-6
    design_matrix = np.column_stack([np.ones(len(features)), (features - mean) / std])
    penalties = np.r_[0, np.full(len(feature_names), L2_PENALTY)]  # none for the bias

    def compute_loss_and_gradient(solution: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design_matrix @ solution
        odds = np.exp(np.minimum(logits, 30))
        normalizers = 1 + np.bincount(sample_indices, odds)
        loss = sample_weights @ np.log(normalizers) - (row_weights * logits)[is_chosen].sum()
        errors = row_weights * (odds / normalizers[sample_indices] - is_chosen)
        return loss + penalties @ solution**2, errors @ design_matrix + 2 * penalties * solution

    result = minimize(
        compute_loss_and_gradient,
        x0=np.zeros(len(penalties)),
        jac=True,
        bounds=[(None, None), *map(get_weight_bounds, feature_names)],
    )
    print(f"{len(samples)} samples, penalized cross-entropy {result.fun:.3f}", flush=True)
    weights = result.x[1:] / std
    return {
        "bias": round(float(result.x[0] - weights @ mean), 3),
        "weights": dict(zip(feature_names, weights.round(3).tolist(), strict=True)),
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("LCRST_DATA"))
    parser.add_argument("--weights", default="", help="default: those of `lcrst weights`")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--out", type=Path, default=WEIGHTS_PATH, help="default: %(default)s")
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("pass --data, or set LCRST_DATA")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    coefficients = json.loads(WEIGHTS_PATH.read_text())
    people = find_people(arguments.data)
    sequences = [person.sequence for person in people if not person.is_held_out]
    for _ in range(arguments.rounds):
        collect = partial(collect_samples, coefficients, arguments.weights)
        with ProcessPoolExecutor(arguments.jobs) as pool:
            results = list(pool.map(collect, range(len(sequences)), sequences))
        coefficients = {
            "person": fit_conditional_logit(
                [result.person for result in results], PersonFeatures._fields
            ),
            "score": fit_conditional_logit(
                [result.score for result in results], ScoreFeatures._fields
            ),
        }
        arguments.out.write_text(json.dumps(coefficients, indent=2) + "\n")


if __name__ == "__main__":
    main()
