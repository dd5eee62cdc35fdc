"""How the pipeline's time depends on image size, target size, target count and state.

The cases are interleaved in blocks of frames, so that background load slows all of them equally.
Each block is rendered before it is timed: rendering a 4K frame evicts the tracker from the cache.
"""

import argparse
import time
from typing import NamedTuple

import common
import numpy as np

from lcrst_tracker import FrameInputs, Pipeline, Roi
from testbed.scenes import make_multi_target_scene

VGA, FULL_HD, UHD = (640, 480), (1920, 1080), (3840, 2160)
FRAMES_PER_BLOCK = 15
REPEAT_COUNT = 3


class Case(NamedTuple):
    image_size: tuple[int, int] = VGA
    target_size: int = 60  # pixels
    target_count: int = 1
    is_lost: bool = False  # the targets disappear after the first frame


CASES = {
    "VGA, 60 px target": Case(),
    "1080p": Case(FULL_HD),
    "4K": Case(UHD),
    "1080p, 600 px target": Case(FULL_HD, target_size=600),
    "VGA, ten targets": Case(target_count=10),
    "VGA, lost": Case(is_lost=True),
}


def time_frame(pipeline, image):
    start_time = time.perf_counter()
    pipeline.process(FrameInputs(image))
    return time.perf_counter() - start_time


def iter_block_times(case, settings):
    """Yield the seconds per frame of each block. The first block is the initialization alone."""
    scene = make_multi_target_scene(
        case.target_count, case.image_size, seed=7, target_size=case.target_size
    )
    first_image, rois = scene[0].frame.image, [Roi(box) for box in scene[0].boxes]
    time_frame(Pipeline(rois[:1], **settings), first_image)  # fills the caches that trackers share
    pipeline = Pipeline(rois, **settings)
    yield [time_frame(pipeline, first_image)]
    for first_index in range(1, len(scene), FRAMES_PER_BLOCK):
        indices = range(first_index, min(first_index + FRAMES_PER_BLOCK, len(scene)))
        if case.is_lost:
            images = [scene.background.copy() for _ in indices]
        else:
            images = [scene[index].frame.image for index in indices]
        yield [time_frame(pipeline, image) for image in images]


def time_cases(settings):
    """Return milliseconds of shape (cases, frames)."""
    blocks = zip(*(iter_block_times(case, settings) for case in CASES.values()), strict=True)
    return 1e3 * np.hstack(list(blocks))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tracker", nargs="?", default="lcrst")
    parser.add_argument("--weights", default="")
    args = parser.parse_args()
    settings = {"tracker": args.tracker, "weights": args.weights, "history_seconds": 0}
    milliseconds = np.median([time_cases(settings) for _ in range(REPEAT_COUNT)], axis=0)
    init_ms, update_ms = milliseconds[:, 0], milliseconds[:, 1:]
    mean_ms = update_ms.mean(axis=1)
    columns = {
        "ms per frame": mean_ms,
        "relative to VGA": mean_ms / mean_ms[0],
        "p99 / mean": np.percentile(update_ms, 99, axis=1) / mean_ms,
        "init / update": init_ms / mean_ms,
    }
    rows = [
        [name, *(f"{column[index]:.2f}" for column in columns.values())]
        for index, name in enumerate(CASES)
    ]
    print(common.describe_hardware())
    common.print_table([args.tracker, *columns], rows)


if __name__ == "__main__":
    main()
