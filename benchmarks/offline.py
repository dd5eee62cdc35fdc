"""The overhead of `lcrst track` and `lcrst eval` over a plain Python loop on the same input.

    python benchmarks/offline.py [--parts interfaces,help,bag] [--tracker lcrst]

The videos are generated, so no tracker was tuned on them. Each time is the shortest wall-clock time
of `--repeats` runs, so use an idle computer. Python's start-up and the imports are not included.
"""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import common
import cv2
from rosbags.highlevel import AnyReader

from lcrst_tracker import create_tracker
from lcrst_tracker.cli.main import main as cli_main
from lcrst_tracker.evaluation.ground_truth.writer import GroundTruthWriter
from lcrst_tracker.io.messages.images import array_to_image_msg
from lcrst_tracker.io.recordings.bag_types import get_bag_message_type
from lcrst_tracker.io.recordings.bag_writer import BagWriter
from lcrst_tracker.io.recordings.video import VideoWriter
from testbed.scenes import make_multi_target_scene

IMAGE_SIZES = {"QVGA": (320, 240), "VGA": (640, 480), "1080p": (1920, 1080), "4K": (3840, 2160)}
FRAME_COUNT_BY_TARGET_COUNT = {1: 120, 10: 30}
SHORT_BAG_FRAME_COUNT, LONG_BAG_FRAME_COUNT = 120, 1200
SUBPROCESS_ENVIRONMENT = os.environ | {"PYTHONPATH": str(common.REPOSITORY_ROOT)}


def measure_best_times(jobs, repeat_count):
    """Return each job's shortest time. The jobs alternate, so that load affects all of them."""

    def time_job(job):
        start_time = time.perf_counter()
        job()
        return time.perf_counter() - start_time

    rounds = [[time_job(job) for job in jobs] for _ in range(repeat_count)]
    return [min(times) for times in zip(*rounds, strict=True)]


def run_cli(*arguments):
    """Run an `lcrst` command in this process, and show its output only if it fails."""
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        exit_status = cli_main([*map(str, arguments), "--overwrite"])
    if exit_status:
        raise RuntimeError(output.getvalue())


def run_python(*arguments):
    """Run a new interpreter, and return its standard output."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=SUBPROCESS_ENVIRONMENT, check=True, capture_output=True
    ).stdout


def run_plain_loop(images, boxes, tracker_name):
    trackers, first_image = [create_tracker(tracker_name) for _ in boxes], next(images)
    for tracker, box in zip(trackers, boxes, strict=True):
        tracker.init(first_image, box)
    for image in images:
        for tracker in trackers:
            tracker.update(image)


def iter_video_images(path):
    capture = cv2.VideoCapture(str(path))
    while True:
        is_valid, image = capture.read()
        if not is_valid:
            return
        yield image


def iter_bag_images(path):
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            if hasattr(message, "format"):
                yield cv2.imdecode(message.data, cv2.IMREAD_COLOR)
            else:
                yield message.data.reshape(message.height, message.width, 3)


def format_roi_options(boxes):
    return [f"--roi={','.join(map(str, box))}" for box in boxes]


def write_annotated_video(scene, frame_count, video_path, truth_path):
    with VideoWriter(video_path, scene.frame_rate) as video, GroundTruthWriter(truth_path) as truth:
        for frame_number, scene_frame in enumerate(islice(scene, frame_count), 1):
            video.write(scene_frame.frame.image)
            for target_index, box in enumerate(scene_frame.boxes):
                truth.write_box(frame_number, str(target_index), box)


def measure_interface_row(directory, size_name, target_count, args):
    scene = make_multi_target_scene(target_count, IMAGE_SIZES[size_name])
    frame_count = FRAME_COUNT_BY_TARGET_COUNT[target_count]
    if size_name == "4K":
        frame_count //= 2
    video_path, truth_path = directory / "video.mp4", directory / "truth.csv"
    write_annotated_video(scene, frame_count, video_path, truth_path)
    boxes = scene[0].boxes
    track_arguments = ["track", video_path, "--tracker", args.tracker, *format_roi_options(boxes)]
    track_arguments += ["--out", directory / "tracks.csv"]

    def run_eval():
        with tempfile.TemporaryDirectory() as output_directory:  # has no cached runs
            options = "--truth", truth_path, "--tracker", args.tracker, "--out", output_directory
            run_cli("eval", video_path, *options)

    jobs = [
        lambda: sum(1 for _ in iter_video_images(video_path)),
        lambda: run_plain_loop(iter_video_images(video_path), boxes, args.tracker),
        lambda: run_cli(*track_arguments),
        lambda: run_cli(*track_arguments, "--video", directory / "annotated.mp4"),
        run_eval,
    ]
    decode_time, loop_time, *command_times = measure_best_times(jobs, args.repeats)
    milliseconds = [f"{1e3 * seconds / frame_count:.1f}" for seconds in (decode_time, loop_time)]
    ratios = [f"{seconds / loop_time:.2f}" for seconds in command_times]
    return [size_name, target_count, *milliseconds, *ratios]


def benchmark_interfaces(directory, args):
    header = ["image", "targets", "decoding, ms", "Python loop with decoding, ms"]
    header += ["`track` / loop", "`track --video` / loop", "`eval` / loop"]
    measure_interface_row(directory, "QVGA", 1, args)  # a warm-up, which does the imports
    rows = [
        measure_interface_row(directory, size_name, target_count, args)
        for size_name in args.sizes.split(",")
        for target_count in FRAME_COUNT_BY_TARGET_COUNT
    ]
    common.print_table(header, rows)


def benchmark_startup(directory, args):
    jobs = [
        partial(run_python, "-m", "lcrst_tracker", "--help"),
        partial(run_python, "-c", "import numpy"),
    ]
    help_time, numpy_time = measure_best_times(jobs, repeat_count=5)
    row = [f"{1e3 * help_time:.0f}", f"{1e3 * numpy_time:.0f}", f"{help_time / numpy_time:.2f}"]
    common.print_table(["`lcrst --help`, ms", "`import numpy`, ms", "ratio"], [row])


def write_bag(path, images, frame_count, is_jpeg):
    compressed_image_class = get_bag_message_type("sensor_msgs/msg/CompressedImage")
    with contextlib.closing(BagWriter(path)) as writer:
        for index, image in enumerate(islice(cycle(images), frame_count)):
            stamp = 10**18 + index * 10**9 // 30
            message = array_to_image_msg(get_bag_message_type, image, stamp, "camera")
            if is_jpeg:
                _, jpeg = cv2.imencode(".jpg", image)
                message = compressed_image_class(message.header, "jpeg", jpeg.ravel())
            writer.write_message("/image", stamp, message)


def measure_peak_megabytes(*arguments):
    """Read the peak from /proc, because that of `getrusage` would include this process's."""
    script = (
        "import sys; from lcrst_tracker.cli.main import main; assert not main(sys.argv[1:]); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    return int(run_python("-c", script, *arguments, "--overwrite")) / 1e3


def measure_bag_row(directory, images, boxes, is_jpeg, args):
    short_bag, long_bag = directory / "short", directory / "long"
    write_bag(short_bag, images, SHORT_BAG_FRAME_COUNT, is_jpeg)
    write_bag(long_bag, images, LONG_BAG_FRAME_COUNT, is_jpeg)
    options = "--tracker", args.tracker, *format_roi_options(boxes), "--out", directory / "out.csv"
    jobs = [
        lambda: run_plain_loop(iter_bag_images(short_bag), boxes, args.tracker),
        lambda: run_cli("track", short_bag, *options),
    ]
    loop_time, track_time = measure_best_times(jobs, args.repeats + 2)
    return [
        "JPEG" if is_jpeg else "raw",
        f"{1e3 * loop_time / SHORT_BAG_FRAME_COUNT:.1f}",
        f"{track_time / loop_time:.2f}",
        *(f"{measure_peak_megabytes('track', bag, *options):.0f}" for bag in (short_bag, long_bag)),
    ]


def benchmark_bags(directory, args):
    scene = make_multi_target_scene(1, IMAGE_SIZES["VGA"])
    images = [scene_frame.frame.image for scene_frame in scene]
    header = ["VGA bag", "Python loop with decoding, ms", "`track` / loop"]
    header += [
        f"peak MB, {count} frames" for count in (SHORT_BAG_FRAME_COUNT, LONG_BAG_FRAME_COUNT)
    ]
    rows = []
    for is_jpeg in (False, True):
        with tempfile.TemporaryDirectory(dir=directory) as bag_directory:
            rows.append(measure_bag_row(Path(bag_directory), images, scene[0].boxes, is_jpeg, args))
    common.print_table(header, rows)


PARTS = {"interfaces": benchmark_interfaces, "help": benchmark_startup, "bag": benchmark_bags}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", default=",".join(PARTS))
    parser.add_argument("--sizes", default=",".join(IMAGE_SIZES))
    parser.add_argument("--tracker", default="lcrst")
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    print(common.describe_hardware())
    with tempfile.TemporaryDirectory() as directory:
        for part in args.parts.split(","):
            PARTS[part](Path(directory), args)


if __name__ == "__main__":
    main()
