"""Re-detection of a saved target, and false positives in crowds that do not contain it.

    python benchmarks/remember.py lcrst lcrst-nano --check

Each target of `crowds`, `people` and `varied` is tracked for up to 4 s and saved. A new tracker
loads it and searches the next 4 s of its video, at two thirds of the resolution. Others search 4 s
of other videos, which show crowds. With --check, only the held-out videos in check.txt are used.

Found        the first tracked box is on the target
Time         from loading to that box; the median
Wrong first  the first tracked box is on something else
Recall       of the frames with the target in view
Pairings     of a target and a clip of strangers, with any tracked frame
"""

import logging
from functools import partial
from statistics import median
from typing import NamedTuple

import common

from lcrst_tracker import create_tracker
from lcrst_tracker.evaluation.trace import MIN_MATCH_IOU
from testbed.saved_targets import make_search_trials


class FrameOutcome(NamedTuple):
    time: float  # seconds since the target was loaded
    is_present: bool
    is_tracked: bool
    is_correct: bool  # tracked, and on the target
    score: float


def run_trial(make_tracker, trial):
    """Return the `FrameOutcome` of each frame after the first."""
    first_frame, *later_frames = trial.frames
    tracker = make_tracker()
    tracker.recall(first_frame.image, trial.memory, first_frame.stamp)
    outcomes = []
    for frame in later_frames:
        estimate = tracker.update(frame.image, frame.stamp)
        truth_box = trial.get_truth_box(frame)
        is_present = truth_box is not None
        is_correct = estimate.seen and is_present and estimate.box.iou(truth_box) > MIN_MATCH_IOU
        time = frame.stamp - first_frame.stamp
        outcomes.append(FrameOutcome(time, is_present, estimate.seen, is_correct, estimate.score))
    return outcomes


def format_target_columns(runs):
    """`runs` has the outcomes of each trial in the target's own video."""
    first_tracked = [next((frame for frame in run if frame.is_tracked), None) for run in runs]
    found_times = [frame.time for frame in first_tracked if frame and frame.is_correct]
    wrong_count = sum(not frame.is_correct for frame in first_tracked if frame)
    present_frames = [frame for run in runs for frame in run if frame.is_present]
    return [
        f"{len(found_times)} of {len(runs)}",
        f"{median(found_times):.2f} s" if found_times else "",
        wrong_count,
        f"{sum(frame.is_correct for frame in present_frames) / len(present_frames):.0%}",
    ]


def format_stranger_columns(runs):
    """`runs` has the outcomes of each trial in a crowd of strangers."""
    frames = [frame for run in runs for frame in run]
    return [
        f"{sum(any(frame.is_tracked for frame in run) for run in runs)} of {len(runs)}",
        f"{sum(frame.is_tracked for frame in frames) / len(frames):.1%}",
        f"{max(frame.score for frame in frames):.2f}",
    ]


def main():
    parser = common.make_data_parser(__doc__)
    parser.add_argument("trackers", nargs="+")
    parser.add_argument("--check", action="store_true", help="use the videos in check.txt")
    parser.add_argument("--clips", type=int, default=2, help="of strangers, for each target")
    args = parser.parse_args()
    logging.disable(logging.WARNING)  # the ground truth of a crowd ends before its video does
    trials = make_search_trials(args.data, args.check, args.clips)
    own_trials = [trial for trial in trials if trial.target_id is not None]
    stranger_trials = [trial for trial in trials if trial.target_id is None]
    rows = []
    for name in args.trackers:
        make_tracker = partial(create_tracker, name, **common.get_weights_setting(args.data, name))
        own_runs = [run_trial(make_tracker, trial) for trial in own_trials]
        stranger_runs = [run_trial(make_tracker, trial) for trial in stranger_trials]
        rows.append(
            [name, *format_target_columns(own_runs), *format_stranger_columns(stranger_runs)]
        )
    header = ["Tracker", "Found", "Time", "Wrong first", "Recall"]
    header += ["Strangers: pairings", "frames", "highest score"]
    common.print_table(header, rows)


if __name__ == "__main__":
    main()
