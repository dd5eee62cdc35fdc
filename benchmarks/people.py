"""Following one person among others, on the targets of people.txt, one at a time.

    python benchmarks/people.py lcrst-reid lcrst-nano                   # during development
    python benchmarks/people.py lcrst-reid --check --parts all
    python benchmarks/people.py --parts peers

people  accuracy and identity errors, for near and far people, at the full frame rate
peers   the same for ByteTrack and BoT-SORT, on the same detections; needs the package `trackers`
starts  varied/oclrpf_room from ten jittered initial boxes
cut     another video is shown for 1.5 s and for 10 s
close   following distance: the image border truncates the person, or only the legs are in view
cpu     CPU time on 30 Hz videos, against detecting, embedding and associating every frame

The last three use the near people. The videos in check.txt are used only with --check.
"""

import os
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import common
import numpy as np
import people_peers
from accuracy import POOLED_METRIC_TITLES, pool_metrics
from network_cache import create_memoized_tracker

from lcrst_tracker import Box
from lcrst_tracker.evaluation.metrics import compute_calibration, compute_nanmean
from testbed import perturbations
from testbed.datasets import find_people, measure_frame_rate

JITTER_VIDEO_NAME = "varied/oclrpf_room"
JITTERED_START_COUNT = 10
JITTER_FRACTION = 0.05  # standard deviation of the center and the size, relative to the size
MAX_OFF_TARGET_FRAME_COUNT = 5  # consecutive; a start with more has failed

# Seconds
CUT_START_TIME = 2.0
CUT_RESUME_TIME = 3.0  # in the person's own video
CUT_DURATIONS = (1.5, 10.0)
REACQUISITION_TIMEOUT = 1.0

CPU_FRAME_RATE = 30
CPU_FRAME_COUNT = 300  # of the first near person in each video


def select_people(args, only_near=False):
    return [
        person
        for person in args.people
        if any(text in person.video_name for text in args.videos.split(","))
        and (person.is_near or not only_near)
    ]


def select_other_videos(args, person, count):
    """Return sequences of `count` other videos, which vary with the person but not `--videos`."""
    videos = {other.video_name: other.sequence for other in args.people}
    others = [sequence for name, sequence in videos.items() if name != person.video_name]
    offset = args.people.index(person) % len(others)
    return (others[offset:] + others[:offset])[:count]


def transform_frames(frame_count, perturb, frames):
    frames = islice(perturbations.skip_to_target(frames), frame_count)
    return perturb(frames) if perturb else frames


def make_sequence(args, person, perturb=None, max_frame_count=None):
    """Return the sequence from the person's first frame on, limited by `--frames`."""
    frame_count = min(filter(None, [args.frames, max_frame_count]), default=None)
    return replace(person.sequence, transform=partial(transform_frames, frame_count, perturb))


def evaluate_sequences(args, sequences):
    """Return the runs of all sequences and seeds, by label."""
    factory = partial(create_memoized_tracker, args.cache)
    variants = [variant._replace(tracker_factory=factory) for variant in args.trackers]
    evaluation = common.run_evaluation(args, sequences, variants)
    return group_by_label(run for result in evaluation.sequence_results for run in result.runs)


def group_by_label(runs):
    runs_by_label = defaultdict(list)
    for run in runs:
        runs_by_label[run.label].append(run)
    return runs_by_label


def get_reid_weights(args):
    return common.get_weights_setting(args.data, "lcrst-reid")["weights"]


def format_fraction(flag_arrays, format_spec=".1%"):
    """Return the fraction of true elements in all the arrays together."""
    fraction = compute_nanmean(np.concatenate([[], *flag_arrays]))
    return "-" if np.isnan(fraction) else format(fraction, format_spec)


def format_identity_errors(runs):
    """Return the pooled fraction of boxes on another person, and the total number of switches."""
    runs = [run for run in runs if run.trace.has_scene_truth.any()]
    traces = [run.trace for run in runs]
    flags = [trace.is_on_other_object[trace.is_tracked & trace.has_scene_truth] for trace in traces]
    switch_count = sum(run.metrics["identity_switches"] for run in runs)
    return [format_fraction(flags, ".2%"), f"{switch_count:.0f}" if runs else "-"]


def print_accuracy(people, runs_by_label):
    held_out = [person for person in people if person.is_held_out]
    groups = {}
    for suffix, members in (("", people), (", check.txt", held_out)):
        groups["near" + suffix] = [person for person in members if person.is_near]
        groups["far" + suffix] = [person for person in members if not person.is_near]
        groups["all" + suffix] = members
    rows = []
    for title, members in groups.items():
        names = {person.sequence.name for person in members}
        for label, all_runs in runs_by_label.items():
            if runs := [run for run in all_runs if run.sequence_name in names]:
                error = compute_calibration([run.trace for run in runs]).expected_error
                cells = [*pool_metrics(runs), *format_identity_errors(runs), f"{error:.3f}"]
                rows.append([title, len({run.sequence_name for run in runs}), label, *cells])
    titles = [*POOLED_METRIC_TITLES.values(), "On another person", "Switches", "Calibration error"]
    common.print_table(["People", "Targets", "Tracker", *titles], rows)


def benchmark_people(args):
    people = select_people(args)
    sequences = [make_sequence(args, person) for person in people]
    print_accuracy(people, evaluate_sequences(args, sequences))


def benchmark_peers(args):
    people = select_people(args)
    names = {person.sequence.truth_files[0]: person.sequence.name for person in people}
    videos = []
    for _, group in groupby(people, lambda person: person.video_name):
        sequences = [person.sequence for person in group]
        truth_files = tuple(sequence.truth_files[0] for sequence in sequences)
        videos.append(replace(sequences[0], truth_files=truth_files))
    run_video = partial(
        people_peers.run_peers, args.cache, get_reid_weights(args), args.frames, names
    )
    video_runs = common.map_in_new_processes(args.jobs, run_video, videos)
    print_accuracy(people, group_by_label(run for runs in video_runs for run in runs))


def jitter_box(box, seed):
    offset, log_scale = np.random.default_rng(seed).normal(0, JITTER_FRACTION, (2, 2))
    size = np.array([box.width, box.height])
    return Box.from_center(*(box.center + offset * size), *(size * np.exp(log_scale)))


def count_longest_error(trace):
    """Return the most consecutive frames in which the reported box is not on the target."""
    is_error = trace.is_tracked & trace.is_labeled & ~trace.is_true_positive
    return max((len(list(group)) for flag, group in groupby(is_error) if flag), default=0)


def benchmark_starts(args):
    sequences = []
    for person in select_people(args):
        if person.video_name == JITTER_VIDEO_NAME:
            sequence = make_sequence(args, person)
            (box,) = next(sequence.iter_frames()).truth_boxes.values()
            sequences += [
                replace(sequence, name=f"{sequence.name}:{seed}", rois=(jitter_box(box, seed),))
                for seed in range(JITTERED_START_COUNT)
            ]
    rows = []
    for label, runs in evaluate_sequences(args, sequences).items():
        error_lengths = [count_longest_error(run.trace) for run in runs]
        failure_count = sum(length > MAX_OFF_TARGET_FRAME_COUNT for length in error_lengths)
        means = [pooled.format_mean() for pooled in pool_metrics(runs)]
        rows.append([label, len(runs), failure_count, max(error_lengths), *means])
    failure_title = f"Off the target for over {MAX_OFF_TARGET_FRAME_COUNT} frames"
    header = [JITTER_VIDEO_NAME, "Starts", failure_title, "Longest error, frames"]
    common.print_table([*header, *POOLED_METRIC_TITLES.values()], rows)


def benchmark_cut(args):
    """A trial counts if the person is present in the first frame after the gap."""
    rows = []
    for duration in CUT_DURATIONS:
        sequences, cuts = [], {}
        for person in select_people(args, only_near=True):
            frame_rate = measure_frame_rate(person.sequence)
            times = CUT_START_TIME, duration, CUT_RESUME_TIME
            cut = cuts[person.sequence.name] = perturbations.SceneCut(
                *(round(seconds * frame_rate) for seconds in times)
            )
            perturb = partial(
                perturbations.insert_scene_cut,
                *select_other_videos(args, person, 1),
                cut=cut,
                post_gap_frame_count=round(REACQUISITION_TIMEOUT * frame_rate),
            )
            sequences.append(make_sequence(args, person, perturb))
        for label, runs in evaluate_sequences(args, sequences).items():
            is_reacquired, is_tracked_in_gap = [], []
            for run in runs:
                trace, cut = run.trace, cuts[run.sequence_name]
                end_index = cut.start_index + cut.gap_length
                if trace.is_present[end_index : end_index + 1].any():
                    is_reacquired.append(trace.is_true_positive[end_index:].any())
                    is_tracked_in_gap.append(trace.is_tracked[cut.start_index : end_index])
            cells = format_fraction([is_reacquired], ".0%"), format_fraction(is_tracked_in_gap)
            rows.append([f"{duration:g} s", label, len(is_reacquired), *cells])
    reacquired_title = f"Reacquired within {REACQUISITION_TIMEOUT:g} s"
    common.print_table(["Cut", "Tracker", "Trials", reacquired_title, "Seen in the gap"], rows)


def benchmark_close(args):
    """Recall is of the frames after the zoom. The identity errors include the zoom."""
    people = select_people(args, only_near=True)
    after_zoom = slice(perturbations.ZOOM_FRAME_COUNT, None)
    rows = []
    for title, framing in perturbations.FRAMINGS.items():
        perturb = partial(perturbations.zoom_beyond_image, framing=framing)
        sequences = [make_sequence(args, person, perturb) for person in people]
        for label, runs in evaluate_sequences(args, sequences).items():
            reported = format_fraction(run.trace.is_tracked[after_zoom] for run in runs)
            recall = format_fraction(run.trace.is_true_positive[after_zoom] for run in runs)
            rows.append([title, label, len(runs), reported, recall, *format_identity_errors(runs)])
    header = ["View", "Tracker", "Trials", "Reported", "Recall", "On another person", "Switches"]
    common.print_table(header, rows)


def benchmark_cpu(args):
    sequences = []
    for _, group in groupby(select_people(args, only_near=True), lambda person: person.video_name):
        person = next(group)
        if round(measure_frame_rate(person.sequence)) == CPU_FRAME_RATE:
            sequences.append(make_sequence(args, person, max_frame_count=CPU_FRAME_COUNT))
    rows = []
    for variant in args.trackers if sequences else ():
        measure = partial(people_peers.measure_cpu_seconds, variant, get_reid_weights(args))
        results = common.map_in_new_processes(1, measure, sequences)  # nothing is memoized there
        names = [sequence.name for sequence in sequences]
        for name, result in zip([*names, "all"], [*results, np.sum(results, axis=0)], strict=True):
            frame_count, seconds, baseline_seconds = result
            times = [f"{1e3 * value / frame_count:.1f}" for value in (seconds, baseline_seconds)]
            ratio = f"{seconds / baseline_seconds:.2f}"
            rows.append([name, variant.label, int(frame_count), *times, ratio])
    header = ["CPU time", "Tracker", "Frames", "ms a frame", "Detecting every frame, ms", "Ratio"]
    common.print_table(header, rows)


PARTS = {
    "people": benchmark_people,
    "peers": benchmark_peers,
    "starts": benchmark_starts,
    "cut": benchmark_cut,
    "close": benchmark_close,
    "cpu": benchmark_cpu,
}


def parse_arguments():
    cache_root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = common.make_evaluation_parser(__doc__, default_seed_count=1)
    parser.add_argument("trackers", nargs="*", default=["lcrst-reid"])
    parser.add_argument("--parts", default="people", help="separated by commas, or all")
    parser.add_argument("--check", action="store_true", help="add the videos in check.txt")
    parser.add_argument("--videos", default="", help="parts of video names, separated by commas")
    parser.add_argument("--frames", type=int, help="the most frames to use of each target")
    parser.add_argument(
        "--cache",
        type=Path,
        default=cache_root / "lcrst_benchmarks",
        help="the directory for YOLOX's and OSNet's outputs; by default %(default)s",
    )
    args = parser.parse_args()
    args.parts = list(PARTS) if args.parts == "all" else args.parts.split(",")
    if not set(args.parts) <= set(PARTS):
        parser.error(f"--parts must be all, or some of {','.join(PARTS)}")
    if args.frames is not None and args.frames < 2:
        parser.error(f"--frames must be at least 2, not {args.frames}")
    args.trackers = [common.add_weights_setting(args.data, text) for text in args.trackers]
    people = find_people(args.data)
    args.people = [person for person in people if args.check or not person.is_held_out]
    if not select_people(args):
        parser.error(f"--videos {args.videos} matches no video; those in check.txt need --check")
    return args


def main():
    args = parse_arguments()
    print(common.describe_hardware())
    for part_name in args.parts:
        PARTS[part_name](args)


if __name__ == "__main__":
    main()
