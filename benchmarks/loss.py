"""Loss detection and re-detection.

    python benchmarks/loss.py lcrst psc nano
    python benchmarks/loss.py --tests cut,paint --each lcrst "strict=lcrst:NAME=VALUE"

cut    60 frames, 45 frames of another sequence, then the sequence again from frame 90
paint  the target is inpainted for 45 frames
alike  synthetic scenes in which a distractor appears while the target is absent
long   long-term F-score on data/long
short  precision, recall and success AUC on data/short
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import common
import numpy as np

from lcrst_tracker.evaluation.metrics import average_metrics
from lcrst_tracker.evaluation.sequences import AnnotatedFrame, SequenceStream, find_sequences
from lcrst_tracker.evaluation.trace import MIN_MATCH_IOU, compute_row_ious
from lcrst_tracker.pipeline.inputs import FrameInputs
from testbed.perturbations import GAP_END_INDEX, GAP_START_INDEX, inpaint_targets, insert_scene_cut
from testbed.scenes import make_distractor_scene

MIN_FRAME_COUNT = 130  # of a sequence into which a gap is inserted
CUT_GRACE_FRAME_COUNT = 3  # at the start of a scene cut; not counted as false positives
REACQUISITION_FRAME_COUNT = 30  # after the gap, within which the target must be reacquired


class LossTest(NamedTuple):
    title: str
    make_sequences: Callable  # takes the parsed arguments
    compute_metrics: Callable  # takes one `Run`


@dataclass(frozen=True)
class DistractorSequence:
    seed: int

    @property
    def name(self):
        return str(self.seed)

    def open(self, config):
        scene = make_distractor_scene(self.seed)
        frames = (
            AnnotatedFrame(number, FrameInputs(scene_frame.frame), {"": scene_frame.target_box})
            for number, scene_frame in enumerate(scene, 1)
        )
        return SequenceStream(frames, len(scene))


def find_gap_sequences(args):
    """Return the sequences of data/short that are long enough for a gap."""
    sequences = []
    for sequence in find_sequences([args.data / "short"]):
        (boxes,) = sequence.read_ground_truths()[0].boxes_by_target.values()
        if len(boxes) >= MIN_FRAME_COUNT:
            sequences.append(sequence)
    return sequences


def make_cut_sequences(args):
    sequences = find_gap_sequences(args)
    offset = len(sequences) // 2  # neighbors in the list can show related scenes
    return [
        replace(sequence, transform=partial(insert_scene_cut, sequences[index - offset]))
        for index, sequence in enumerate(sequences)
    ]


def make_inpainted_sequences(args):
    return [replace(sequence, transform=inpaint_targets) for sequence in find_gap_sequences(args)]


def make_distractor_sequences(args):
    return [DistractorSequence(seed) for seed in range(args.scenes)]


def find_set_sequences(set_name, args):
    return find_sequences([args.data / set_name])


def compute_gap_metrics(run, grace_frame_count=0):
    gap_rows = slice(GAP_START_INDEX + grace_frame_count, GAP_END_INDEX)
    reacquisition_rows = slice(GAP_END_INDEX, GAP_END_INDEX + REACQUISITION_FRAME_COUNT)
    return {
        "false positives": run.trace.is_tracked[gap_rows].mean(),
        "reacquired": float(run.trace.is_true_positive[reacquisition_rows].any()),
    }


def compute_distractor_metrics(run):
    trace = run.trace
    distractor_boxes = np.array(
        [
            scene_frame.distractor_boxes[0] if scene_frame.distractor_boxes else [np.nan] * 4
            for scene_frame in make_distractor_scene(seed=int(run.sequence_name))
        ]
    )
    is_on_distractor = compute_row_ious(trace.boxes, distractor_boxes) > MIN_MATCH_IOU
    is_identity_switch = trace.is_tracked & is_on_distractor & ~trace.is_true_positive
    return_index = np.flatnonzero(~trace.is_present)[-1] + 1
    return {
        "switched to the distractor": float(is_identity_switch.any()),
        "false positives": trace.is_tracked[~trace.is_present].mean(),
        "reacquired": float(trace.is_true_positive[return_index:].any()),
    }


def select_standard_metrics(run):
    return {key: run.metrics[key] for key in ("auc", "precision", "recall", "f", "update_ms")}


TESTS = {
    "cut": LossTest(
        "Scene cut",
        make_cut_sequences,
        partial(compute_gap_metrics, grace_frame_count=CUT_GRACE_FRAME_COUNT),
    ),
    "paint": LossTest("Inpainted", make_inpainted_sequences, compute_gap_metrics),
    "alike": LossTest("Distractor scenes", make_distractor_sequences, compute_distractor_metrics),
    "long": LossTest("data/long", partial(find_set_sequences, "long"), select_standard_metrics),
    "short": LossTest("data/short", partial(find_set_sequences, "short"), select_standard_metrics),
}


def run_test(test, args):
    sequences = test.make_sequences(args)
    if args.only:
        sequences = [sequence for sequence in sequences if sequence.name in args.only.split(",")]
    if not sequences:
        return
    evaluation = common.run_evaluation(args, sequences, args.trackers)
    rows = []
    for label in evaluation.labels:
        target_metrics = {
            target_name: average_metrics([test.compute_metrics(run) for run in runs])
            for target_name, runs in evaluation.get_runs(label).items()
        }
        mean_metrics = average_metrics(list(target_metrics.values()))
        printed_metrics = dict(target_metrics) if args.each else {}
        printed_metrics[f"mean of {len(target_metrics)}"] = mean_metrics
        for name, metrics in printed_metrics.items():
            rows.append([label, name, *(f"{value:.3f}" for value in metrics.values())])
    common.print_table([test.title, "targets", *mean_metrics], rows)


def main():
    parser = common.make_evaluation_parser(__doc__, default_seed_count=1)
    parser.add_argument("trackers", nargs="+", type=common.parse_variant)
    parser.add_argument("--tests", default=",".join(TESTS))
    parser.add_argument("--only", help="sequence names or scene numbers, separated by commas")
    parser.add_argument("--each", action="store_true", help="print a row for each target")
    parser.add_argument("--scenes", type=int, default=50, help="the number of synthetic scenes")
    args = parser.parse_args()
    print(common.describe_hardware())
    for test_name in args.tests.split(","):
        run_test(TESTS[test_name], args)


if __name__ == "__main__":
    main()
