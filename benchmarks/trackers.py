"""Compares the trackers with the baselines, on one thread. accuracy.py gives the main figures.

    python benchmarks/trackers.py
    python benchmarks/trackers.py lcrst "slow=lcrst:learn_every=4" nano --parts speed,copies

speed     the start of every sequence, with each frame given to each tracker in turn
paper     the seven sequences of the LCRST paper, beside its tables
copies    mirrored, reversed and every-second-frame copies of data/short
"""

import common
import numpy as np

from lcrst_tracker.evaluation import metrics, transforms
from lcrst_tracker.evaluation.sequences import find_sequences
from lcrst_tracker.evaluation.trace import compute_row_ious
from testbed.perturbations import truncate_sequences

DEFAULT_TRACKERS = "lcrst lcrst-fast lcrst-nano lcrst-lightfc psc nano3 lightfc csrt"
SPEED_BASELINES = "nano3", "lightfc"
SUCCESS_IOU = 0.5
PAPER_RESULTS = {  # Fan and Tang's Table I (center error in pixels) and Table II
    "Deer": (8.212, 0.630),
    "Jumping": (4.036, 0.705),
    "David": (3.628, 0.773),
    "CarDark": (1.464, 0.838),
    "ClifBar": (3.779, 0.636),
    "Football": (3.831, 0.802),
    "Girl": (10.27, 0.809),
}


def compare_speed(args, sequences):
    sequences = truncate_sequences(sequences, args.frames)
    evaluation = common.run_evaluation(args, sequences, args.trackers, seeds=1, jobs=1)
    update_ms = {}
    for label in evaluation.labels:
        traces = evaluation.get_traces(label)
        update_ms[label] = 1e3 * np.concatenate([trace.update_seconds[1:] for trace in traces])
    baselines = [label for label in update_ms if label.partition(":")[0] in SPEED_BASELINES]
    rows = []
    for label, times in update_ms.items():
        speedups = [f"{update_ms[baseline].mean() / times.mean():.2f}" for baseline in baselines]
        rows.append([label, f"{times.mean():.2f}", f"{np.percentile(times, 99):.1f}", *speedups])
    header = ["update", "ms", "p99, ms", *(f"speedup over {label}" for label in baselines)]
    common.print_table(header, rows)


def compare_with_paper(args, sequences):
    sequences = [sequence for sequence in sequences if sequence.name in PAPER_RESULTS]
    variants = [variant for variant in args.trackers if variant.tracker == "lcrst-paper"]
    evaluation = common.run_evaluation(args, sequences, variants or ["lcrst-paper"])
    header = ["Table I", "Table II", "error", "success", "overlap", "worst seed", "best seed"]
    header += ["wrong size", "wrong position", "score if right", "score if wrong"]
    for label in evaluation.labels:
        target_metrics, rows = evaluation.compute_target_metrics(label), {}
        for name, runs in evaluation.get_runs(label).items():
            success_rates = [run.metrics["success"] for run in runs]
            rows[name] = [
                *PAPER_RESULTS[name],
                *(target_metrics[name][key] for key in ("centre_error", "success", "overlap")),
                min(success_rates),
                max(success_rates),
                *np.mean([classify_failures(run.trace) for run in runs], axis=0),
                *compute_mean_scores(runs),
            ]
        rows["mean"] = np.nanmean(list(rows.values()), axis=0)
        table = [[name, *(f"{value:.3f}" for value in row)] for name, row in rows.items()]
        common.print_table([label, *header], table)


def compute_mean_scores(runs):
    """Return the mean score of the successful boxes, and that of the others."""
    scores = np.concatenate([run.trace.scores[1:] for run in runs])
    is_success = np.concatenate([run.trace.ious[1:] > SUCCESS_IOU for run in runs])
    return metrics.compute_nanmean(scores[is_success]), metrics.compute_nanmean(scores[~is_success])


def classify_failures(trace):
    """Return the fractions of frames that fail only by their size, and by their position."""
    boxes, true_boxes = trace.boxes[trace.is_present], trace.truth_boxes[trace.is_present]
    centers, true_sizes = boxes[:, :2] + boxes[:, 2:] / 2, true_boxes[:, 2:]
    resized_boxes = np.hstack([centers - true_sizes / 2, true_sizes])
    is_failure = compute_row_ious(boxes, true_boxes) <= SUCCESS_IOU
    is_success_if_resized = compute_row_ious(resized_boxes, true_boxes) > SUCCESS_IOU
    return np.mean(is_failure & is_success_if_resized), np.mean(is_failure & ~is_success_if_resized)


def compare_on_copies(args, sequences):
    evaluations = [
        common.run_evaluation(args, transforms.copies(sequences, name), args.trackers)
        for name in transforms.TRANSFORMS
    ]
    rows = [
        [variant.label, *(f"{item.mean(variant.label)['auc']:.3f}" for item in evaluations)]
        for variant in args.trackers
    ]
    common.print_table(["auc", *transforms.TRANSFORMS], rows)


PARTS = {"speed": compare_speed, "paper": compare_with_paper, "copies": compare_on_copies}


def main():
    parser = common.make_evaluation_parser(__doc__, default_seed_count=5)
    default_variants = [common.parse_variant(name) for name in DEFAULT_TRACKERS.split()]
    parser.add_argument("trackers", nargs="*", type=common.parse_variant, default=default_variants)
    parser.add_argument("--parts", default="speed,paper")
    parser.add_argument("--frames", type=int, default=100, help="per sequence, for `speed`")
    args = parser.parse_args()
    print(common.describe_hardware())
    for part in args.parts.split(","):
        PARTS[part](args, find_sequences([args.data / "short"]))


if __name__ == "__main__":
    main()
