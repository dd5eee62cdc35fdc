"""Measures the claims of the PSC paper.

accuracy  product against plain codes, coupled against independent, and without ridge pruning
cost      coding on two sub-codebooks against their Cartesian product; the time that pruning saves
"""

import time

import common
import numpy as np

from lcrst_tracker.evaluation.sequences import find_sequences
from lcrst_tracker.features.patches import l2_normalize
from lcrst_tracker.sparse_coding.lasso import PositiveLasso
from lcrst_tracker.trackers.registry import get_preset
from testbed.perturbations import truncate_sequences

VARIANTS = [
    "as shipped=psc-paper",
    "plain codes=psc-paper:product=false",
    "independent=psc-paper:coupled=false",
    "no pruning=psc-paper:kept=2000",
]
CODEBOOK_SIZES = (9, 27, 81, 162)  # codewords in each of the two sub-codebooks
VECTOR_COUNT = 270
SUBVECTOR_LENGTH = 64
TIMING_REPEAT_COUNT = 3
TIMED_FRAME_COUNT = 6  # of each sequence


def find_truncated_sequences(args, frame_count):
    return truncate_sequences(find_sequences([args.data / "short"]), frame_count)


def benchmark_accuracy(args):
    evaluation = common.run_evaluation(args, find_truncated_sequences(args, args.frames), VARIANTS)
    rows = [[label, f"{evaluation.mean(label)['auc']:.3f}"] for label in evaluation.labels]
    common.print_table([f"psc-paper, first {args.frames} frames", "auc"], rows)


def measure_coding_ms(codewords, vectors):
    """Return the shortest time of several solves, in milliseconds."""
    settings = get_preset("psc-paper").settings
    lasso = PositiveLasso(codewords, settings.penalty, coupled=False)
    durations = []
    for _ in range(TIMING_REPEAT_COUNT):
        start_time = time.perf_counter()
        lasso.solve(vectors, settings.iterations)
        durations.append(time.perf_counter() - start_time)
    return 1e3 * min(durations)


def benchmark_cost(args):
    rng = np.random.default_rng(0)
    subvectors = l2_normalize(rng.random((2, VECTOR_COUNT, SUBVECTOR_LENGTH), np.float32))
    rows = []
    for size in CODEBOOK_SIZES:
        codebooks = l2_normalize(rng.random((2, size, SUBVECTOR_LENGTH), np.float32))
        first, second = codebooks
        cartesian_codebook = np.hstack([first.repeat(size, axis=0), np.tile(second, (size, 1))])
        psc_ms = measure_coding_ms(codebooks, subvectors)
        cartesian_ms = measure_coding_ms(cartesian_codebook, np.hstack(subvectors))
        ratio = cartesian_ms / psc_ms
        rows.append([size, size**2, f"{psc_ms:.2f}", f"{cartesian_ms:.1f}", f"{ratio:.0f}"])
    common.print_table(["codewords", "their product", "PSC, ms", "Cartesian, ms", "ratio"], rows)

    sequences = find_truncated_sequences(args, TIMED_FRAME_COUNT)
    evaluation = common.run_evaluation(args, sequences, VARIANTS, jobs=1)
    rows = [[label, f"{evaluation.mean(label)['update_ms']:.1f}"] for label in evaluation.labels]
    common.print_table(["psc-paper", "update, ms"], rows)


PARTS = {"accuracy": benchmark_accuracy, "cost": benchmark_cost}


def main():
    parser = common.make_evaluation_parser(__doc__, default_seed_count=1)
    parser.add_argument("--parts", default=",".join(PARTS))
    parser.add_argument("--frames", type=int, default=100, help="of each sequence")
    args = parser.parse_args()
    print(common.describe_hardware())
    for part_name in args.parts.split(","):
        PARTS[part_name](args)


if __name__ == "__main__":
    main()
