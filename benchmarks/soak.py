"""The node's memory over a long run in which targets keep starting and ending.

    tools/run python benchmarks/soak.py [--minutes 20] [--rate 10]

Targets start in past frames, are followed, disappear, are dropped and are stopped, while the
annotated image and the markers have subscribers. The same 30-second cycle repeats throughout.
"""

import argparse
import re
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from common import REPOSITORY_ROOT

sys.path.insert(0, str(REPOSITORY_ROOT / "test"))

from ros_harness import RosTestHarness

# isort: split
import numpy as np
from sensor_msgs.msg import CompressedImage
from visualization_msgs.msg import MarkerArray

from lcrst_tracker import Roi
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.pipeline.settings import PipelineSettings
from testbed.scenes import make_multi_target_scene

CYCLE_SECONDS = 30
VISIBLE_SECONDS = 25  # of each cycle; the images are blank for the rest
WARMUP_SECONDS = 4 * CYCLE_SECONDS
OBJECT_COUNT = 4
MAX_TARGET_COUNT = 3
FOLLOW_INTERVAL = 3  # every third target is followed
VGA_IMAGE_MEGABYTES = 640 * 480 * 3 / 1e6


class MemoryUsage(NamedTuple):
    """In megabytes."""

    resident: float
    anonymous: float  # without the libraries' pages, which the kernel may reclaim


def read_memory_usage(process):
    status = Path(f"/proc/{process.pid}/status").read_text()

    def parse_megabytes(key):
        return int(re.search(rf"{key}:\s*(\d+)", status)[1]) * 1024 / 1e6

    return MemoryUsage(resident=parse_megabytes("VmRSS"), anonymous=parse_megabytes("RssAnon"))


def discard_old_messages(tracker):
    for recorder in (tracker.tracks, tracker.detections, tracker.diagnostics):
        del recorder[:-1], recorder.receive_times[:-1]


def run_soak(harness, minutes, rate):
    """Yield the node's `MemoryUsage` once a second."""
    scene = make_multi_target_scene(OBJECT_COUNT, seed=8080)
    images = [scene_frame.frame.image for scene_frame in scene]
    blank_image = np.full_like(images[0], 100)
    tracker = harness.start_tracker(drop_after=2.0, horizontal_fov=70.0)
    for message_class, topic in (
        (CompressedImage, "annotated/compressed"),
        (MarkerArray, "markers"),
    ):
        harness.node.create_subscription(
            message_class, f"{tracker.name}/{topic}", lambda _: None, 1, raw=True
        )
    start_time, first_stamp = time.monotonic(), time.time_ns()
    started_count = 0

    def get_stamp(index):
        return first_stamp + index * 10**9 // rate

    for index in range(round(minutes * 60 * rate)):
        time.sleep(max(start_time + index / rate - time.monotonic(), 0))
        cycle_second = index // rate % CYCLE_SECONDS
        is_visible = cycle_second < VISIBLE_SECONDS
        image = images[index % len(images)] if is_visible else blank_image
        tracker.publish_image(Frame.from_image(image, get_stamp(index), "camera"))
        if index % rate:
            continue
        if is_visible and cycle_second > 0:
            current_tracks = tracker.tracks[-1].tracks if tracker.tracks else []
            if len(current_tracks) >= MAX_TARGET_COUNT:
                tracker.stop_tracking(current_tracks[0].id)
            past_index = index - rate // 2
            box = scene[past_index % len(scene)].boxes[cycle_second % OBJECT_COUNT]
            response = tracker.start_tracking(
                Roi(box, real_height=0.3),
                stamp=get_stamp(past_index),
                follow=cycle_second % FOLLOW_INTERVAL == 0,
            )
            if response.success:
                started_count += 1
        discard_old_messages(tracker)
        yield read_memory_usage(tracker.process)

    counts, log = tracker.wait_for_status("camera").values, tracker.process.read_log()
    print(f"{started_count} targets started, {log.count('lost for more')} dropped as lost")
    print(f"{counts['frames processed']} frames processed, {counts['frames skipped']} skipped")
    assert "Traceback" not in log, log


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=int, default=10, help="VGA frames per second")
    options = parser.parse_args()
    anonymous_samples, peak_resident = [], 0.0
    with RosTestHarness(print_logs=False) as harness:
        for usage in run_soak(harness, options.minutes, options.rate):
            anonymous_samples.append(usage.anonymous)
            peak_resident = max(peak_resident, usage.resident)
            minute, second = divmod(len(anonymous_samples), 60)
            if second == 0:
                recent = median(anonymous_samples[-CYCLE_SECONDS:])
                print(f"minute {minute}: {recent:.1f} MB of anonymous memory", flush=True)

    if len(anonymous_samples) >= WARMUP_SECONDS:
        after_warmup = median(anonymous_samples[WARMUP_SECONDS - CYCLE_SECONDS : WARMUP_SECONDS])
        growth = median(anonymous_samples[-CYCLE_SECONDS:]) - after_warmup
        print(f"Growth after two minutes of warm-up: {growth:+.1f} MB (target: under 5)")
    settings = PipelineSettings()
    buffered_frame_count = settings.history_seconds * options.rate + 1
    buffer_megabytes = min(buffered_frame_count * VGA_IMAGE_MEGABYTES, settings.history_megabytes)
    print(
        f"Peak: {peak_resident - buffer_megabytes:.0f} MB (target: under 250) "
        f"plus {buffer_megabytes:.0f} MB of buffered images"
    )


if __name__ == "__main__":
    main()
