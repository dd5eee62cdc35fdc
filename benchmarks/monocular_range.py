"""Checks the stated error of a range from `real_height` against real videos.

The true range is taken to be inversely proportional to the height of the ground-truth box, which
holds for any target that stays upright.
"""

import common
import numpy as np

from lcrst_tracker import CameraModel, FrameInputs, Pipeline, Roi
from lcrst_tracker.localization.range import NormalizedBoxSize
from testbed.datasets import find_videos, split_by_target

HORIZONTAL_FOV = 1.2  # radians
REAL_HEIGHT = 1.0  # meters


def measure_range_errors(sequence, max_frame_count):
    """Return a row for each frame in which the target is tracked and not truncated.

    A row is (range / true range, stated relative error), or NaNs if there is no range.
    """
    pipeline, rows = None, []
    for annotated in sequence.iter_frames():
        frame, true_box = annotated.frame, next(iter(annotated.truth_boxes.values()), None)
        camera = CameraModel.from_fov(frame.width, frame.height, HORIZONTAL_FOV)
        true_size = NormalizedBoxSize.from_box(true_box, camera) if true_box else None
        is_whole = true_size is not None and not true_size.is_truncated
        if pipeline is None:
            if not is_whole:
                continue
            pipeline = Pipeline([Roi(true_box, "target", real_height=REAL_HEIGHT)])
        result = pipeline.process(FrameInputs(frame, camera=camera))
        if not is_whole or not any(track.estimate.seen for track in result.tracks):
            continue
        if "target" in result.localized_targets:
            measured = result.localized_targets["target"].measurement.range
            true_range = REAL_HEIGHT / true_size.height
            rows.append((measured.z / true_range, measured.sigma / measured.z))
        else:
            rows.append((np.nan, np.nan))
        if len(rows) == max_frame_count:
            break
    return rows


def main():
    parser = common.make_data_parser(__doc__)
    parser.add_argument("--frames", type=int, default=150, help="maximum number per target")
    args = parser.parse_args()
    sequences = split_by_target(find_videos(args.data, ["varied", "crowds"], held_out=True))
    rows = [row for sequence in sequences for row in measure_range_errors(sequence, args.frames)]
    range_ratios, stated_errors = np.array(rows).T
    has_range = ~np.isnan(range_ratios)
    z_scores = np.log(range_ratios[has_range]) / stated_errors[has_range]
    statistics = {
        "Frames with a range": has_range.mean(),
        "Within the stated error": np.mean(np.abs(z_scores) <= 1),
        "Within twice the error": np.mean(np.abs(z_scores) <= 2),
        "Too far by more": np.mean(z_scores > 2),
        "Median stated error": np.median(stated_errors[has_range]),
    }
    common.print_table(list(statistics), [[f"{value:.1%}" for value in statistics.values()]])


if __name__ == "__main__":
    main()
