"""The contribution of each component of `lcrst`, on the sets short, varied and crowds.

Held-out videos are excluded. The verifier is not refitted for a variant, except that the ridge
appearance model has its own.
"""

from functools import partial

import common
import numpy as np
from accuracy import POOLED_METRIC_TITLES, pool_metrics, pool_values

from lcrst_tracker.evaluation.runner import Variant
from lcrst_tracker.trackers.factories import create_long_term_tracker
from lcrst_tracker.trackers.long_term.parameters import LongTermParameters
from testbed.datasets import find_videos, split_by_target
from testbed.perturbations import truncate_sequences


def make_parameter_variant(label, **parameters):
    factory = partial(create_long_term_tracker, parameters=LongTermParameters(**parameters))
    return Variant(label, "lcrst", tracker_factory=factory)


VARIANTS = [  # the first is the reference
    Variant("complete", "lcrst"),
    Variant("ridge appearance model", "lcrst", {"coder": "ridge"}),
    Variant("no sparse error", "lcrst", {"sparse_error": 0}),
    make_parameter_variant("no box from the refiner", box_process_noise=1e-6),
    Variant("no verifier or search", "lcrst", {"recovery": False}),
    make_parameter_variant("no distractors", distractor_logit=99),
]


def main():
    parser = common.make_evaluation_parser(__doc__, default_seed_count=1)
    parser.add_argument("--frames", type=int, default=250, help="of each video, except in crowds")
    args = parser.parse_args()
    videos = truncate_sequences(find_videos(args.data, ["short", "varied"]), args.frames)
    sequences = split_by_target(videos + find_videos(args.data, ["crowds"]))
    print(common.describe_hardware())

    rows, reference_values = [], None
    for variant in VARIANTS:
        evaluation = common.run_evaluation(args, sequences, [variant])
        runs = [
            run for seed_runs in evaluation.get_runs(variant.label).values() for run in seed_runs
        ]
        values = np.array([[run.metrics[key] for run in runs] for key in ("auc", "f")])
        if reference_values is None:
            reference_values = values
        changes = [pool_values(runs, differences) for differences in values - reference_values]
        means = [pooled.format_mean() for pooled in pool_metrics(runs)]
        rows.append([variant.label, *means, *changes])
        print(*rows[-1], sep=" | ", flush=True)
    header = ["lcrst", *POOLED_METRIC_TITLES.values(), "Change of AUC", "Change of F"]
    common.print_table(header, rows)


if __name__ == "__main__":
    main()
