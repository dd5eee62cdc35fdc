"""Accuracy and loss detection on real videos, with one target at a time.

    python benchmarks/accuracy.py lcrst "slow=lcrst:learn_every=4"      # during development
    python benchmarks/accuracy.py lcrst nano3 --check                   # for the README
    python benchmarks/accuracy.py lcrst --parts relit,approach,overflow

sets      every frame, by set and pooled. After ± is the standard error over videos
relit     recall after a step change in illumination, as a fraction of the recall without it
approach  the box's height after the target has doubled or quadrupled in size
overflow  the results once the camera is so near that the image border truncates the target

The held-out videos in check.txt are used only with --check, and are never listed individually.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import common
import numpy as np

from lcrst_tracker.evaluation.metrics import compute_calibration, compute_nanmean
from testbed import perturbations
from testbed.datasets import SET_NAMES, find_videos, get_video_name, split_by_target

POOLED_METRIC_TITLES = {
    "auc": "AUC",
    "precision": "Precision",
    "recall": "Recall",
    "seen_while_absent": "Seen while absent",
}
BOOTSTRAP_SAMPLE_COUNT = 500
FINAL_FRAME_COUNT = 10  # of an approach, over which the height is measured
HEIGHT_TOLERANCE = 0.25
FIRST_TRUNCATED_INDEX = 3 * perturbations.ZOOM_FRAME_COUNT // 4


class PooledMean(NamedTuple):
    """Both fields are NaN if no run has any weight."""

    mean: float
    standard_error: float

    def format_mean(self):
        return "-" if np.isnan(self.mean) else f"{self.mean:.3f}"

    def __str__(self):
        return "-" if np.isnan(self.mean) else f"{self.mean:.3f} ± {self.standard_error:.3f}"


def pool_values(runs, values, weights=None):
    """Return the weighted mean of one value per run, with a bootstrap over whole videos."""
    weights = np.ones(len(runs)) if weights is None else weights
    video_names = [get_video_name(run.sequence_name) for run in runs]
    _, video_indices = np.unique(video_names, return_inverse=True)
    value_sums = np.bincount(video_indices, values * weights)
    weight_sums = np.bincount(video_indices, weights)
    if not weight_sums.any():
        return PooledMean(np.nan, np.nan)
    video_count = len(weight_sums)
    draws = np.random.default_rng(0).integers(
        video_count, size=(BOOTSTRAP_SAMPLE_COUNT, video_count)
    )
    sample_means = value_sums[draws].sum(axis=1) / np.maximum(weight_sums[draws].sum(axis=1), 1e-9)
    return PooledMean(value_sums.sum() / weight_sums.sum(), np.std(sample_means))


def pool_metrics(runs):
    """Return a `PooledMean` for each of `POOLED_METRIC_TITLES`."""
    absent_frame_counts = np.array([run.trace.is_absent.sum() for run in runs])
    return [
        pool_values(
            runs,
            np.nan_to_num([run.metrics[key] for run in runs]),
            weights=absent_frame_counts if key == "seen_while_absent" else None,
        )
        for key in POOLED_METRIC_TITLES
    ]


def benchmark_sets(args):
    set_names = args.sets.split(",")
    held_out_videos = find_videos(args.data, set_names, held_out=True) if args.check else []
    videos = find_videos(args.data, set_names) + held_out_videos
    evaluation = common.run_evaluation(args, split_by_target(videos), args.trackers)

    def select_names(*prefixes):
        return {video.name for video in videos if video.name.startswith(prefixes)}

    held_out_names = {video.name for video in held_out_videos}
    video_groups = {set_name: select_names(set_name) for set_name in set_names}
    video_groups["varied and crowds"] = select_names("varied", "crowds")
    video_groups["check.txt"] = held_out_names
    video_groups["all"] = {video.name for video in videos}

    rows = []
    for title, video_names in video_groups.items():
        for label in evaluation.labels:
            target_runs = [
                runs
                for target_name, runs in evaluation.get_runs(label).items()
                if get_video_name(target_name) in video_names
            ]
            if target_runs:
                runs = [run for seed_runs in target_runs for run in seed_runs]
                error = compute_calibration([run.trace for run in runs]).expected_error
                rows.append([title, len(target_runs), label, *pool_metrics(runs), f"{error:.3f}"])
    titles = POOLED_METRIC_TITLES.values()
    common.print_table(["Set", "Targets", "Tracker", *titles, "Calibration error"], rows)

    if args.each:
        rows = [
            [target_name, label, *(f"{metrics[key]:.2f}" for key in POOLED_METRIC_TITLES)]
            for label in evaluation.labels
            for target_name, metrics in evaluation.compute_target_metrics(label).items()
            if get_video_name(target_name) not in held_out_names
        ]
        common.print_table(["Target", "Tracker", *titles], sorted(rows))


def evaluate_perturbed(args, transform):
    videos = find_videos(args.data, ["varied"], held_out=args.check)
    sequences = [replace(video, transform=transform) for video in videos]
    return common.run_evaluation(args, sequences, args.trackers)


def measure_recall_after_change(args, transform):
    """Return each tracker's mean recall from the frame of the illumination change on, by label."""
    evaluation = evaluate_perturbed(args, transform)
    rows = slice(perturbations.ILLUMINATION_CHANGE_INDEX, None)
    recalls = {}
    for label in evaluation.labels:
        trace_recalls = [
            compute_nanmean(trace.is_true_positive[rows][trace.is_present[rows]])
            for trace in evaluation.get_traces(label)
        ]
        recalls[label] = np.float64(compute_nanmean(trace_recalls))  # divides by 0 with no error
    return recalls


def benchmark_illumination(args):
    truncate = partial(perturbations.truncate_frames, perturbations.ILLUMINATION_FRAME_COUNT)
    original_recalls = measure_recall_after_change(args, truncate)
    changed_recalls = [
        measure_recall_after_change(args, partial(perturbations.change_illumination, name))
        for name in perturbations.ILLUMINATION_CHANGES
    ]
    rows = [
        [label, f"{recall:.3f}", *(f"{changed[label] / recall:.0%}" for changed in changed_recalls)]
        for label, recall in original_recalls.items()
    ]
    header = ["Illumination", "Recall, unchanged", *perturbations.ILLUMINATION_CHANGES]
    common.print_table(header, rows)


def compute_final_height_ratio(trace):
    *_, heights = trace.boxes[-FINAL_FRAME_COUNT:].T
    *_, true_heights = trace.truth_boxes[-FINAL_FRAME_COUNT:].T
    return np.median(heights / true_heights)


def benchmark_approach(args):
    rows = []
    for zoom_factor in (2, 4):
        evaluation = evaluate_perturbed(args, partial(perturbations.zoom_to_target, zoom_factor))
        for label in evaluation.labels:
            traces = evaluation.get_traces(label)
            ratios = np.array([compute_final_height_ratio(trace) for trace in traces])
            accurate_fraction = np.mean(np.abs(ratios - 1) <= HEIGHT_TOLERANCE)
            rows.append(
                [zoom_factor, label, f"{np.median(ratios):.2f}", f"{accurate_fraction:.0%}"]
            )
    header = ["Approach", "Tracker", "Median height / truth", f"Within {HEIGHT_TOLERANCE:.0%}"]
    common.print_table(header, rows)


def benchmark_truncation(args):
    evaluation = evaluate_perturbed(args, perturbations.zoom_beyond_image)
    rows = []
    for label in evaluation.labels:
        positive_rates = []
        for trace in evaluation.get_traces(label):
            is_tracked = trace.is_tracked[FIRST_TRUNCATED_INDEX:]
            is_true_positive = trace.is_true_positive[FIRST_TRUNCATED_INDEX:]
            if len(is_tracked):
                is_false_positive = is_tracked & ~is_true_positive
                positive_rates.append([is_true_positive.mean(), is_false_positive.mean()])
        mean_rates = np.mean(positive_rates, axis=0)
        rows.append([label, len(positive_rates), *(f"{rate:.0%}" for rate in mean_rates)])
    common.print_table(["Truncated", "Videos", "True positives", "False positives"], rows)


PARTS = {
    "sets": benchmark_sets,
    "relit": benchmark_illumination,
    "approach": benchmark_approach,
    "overflow": benchmark_truncation,
}


def main():
    parser = common.make_evaluation_parser(__doc__, default_seed_count=1)
    parser.add_argument("trackers", nargs="+", type=common.parse_variant)
    parser.add_argument("--parts", default="sets")
    parser.add_argument("--sets", default=",".join(SET_NAMES))
    parser.add_argument("--check", action="store_true", help="use the videos in check.txt")
    parser.add_argument("--each", action="store_true", help="print a row for each target")
    args = parser.parse_args()
    print(common.describe_hardware())
    for part_name in args.parts.split(","):
        PARTS[part_name](args)


if __name__ == "__main__":
    main()
