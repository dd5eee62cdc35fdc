"""Code that the benchmarks share. Import it before NumPy: it sets the thread limit."""

import argparse
import atexit
import multiprocessing
import os
import platform
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY_ROOT))

from lcrst_tracker.cli.main import disable_opencv_logging  # noqa: E402
from lcrst_tracker.core.threads import use_one_thread  # noqa: E402

use_one_thread()
disable_opencv_logging()
os.environ.setdefault("OPENCV_FFMPEG_THREADS", "1")

_NETWORK_DIRECTORIES = {  # below DATA/peers, by tracker name
    "nano": "nanotrackv2",
    "nano3": "nanotrackv3",
    "lcrst-nano": "nanotrackv3",
    "lightfc": "lightfc",
    "lcrst-lightfc": "lightfc",
}
_REID_NETWORK_DIRECTORIES = ("nanotrackv3", "yolox", "osnet")


def make_data_parser(description):
    """Return a parser with `--data`, the directory of real sequences; by default LCRST_DATA."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    default_directory = os.environ.get("LCRST_DATA")
    parser.add_argument(
        "--data", type=Path, default=default_directory, required=not default_directory
    )
    return parser


def make_evaluation_parser(description, default_seed_count):
    """Return a parser with all the options that `run_evaluation` reads."""
    parser = make_data_parser(description)
    parser.add_argument("--seeds", type=int, default=default_seed_count)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    return parser


def run_evaluation(args, sequences, trackers, seeds=None, jobs=None):
    """Return the `Evaluation`. Exit on a failure: a mean over fewer sequences would mislead.

    Args:
        trackers: `Variant`s, or texts for `parse_variant`.
        seeds, jobs: override `args.seeds` and `args.jobs`.
    """
    from lcrst_tracker.evaluation.runner import evaluate

    variants = [add_weights_setting(args.data, tracker) for tracker in trackers]
    evaluation = evaluate(sequences, variants, seeds=seeds or args.seeds, jobs=jobs or args.jobs)
    for result in evaluation.sequence_results:
        if result.failure:
            print(f"{result.sequence_name}: {result.failure}")
        if any(_has_ended_early(run.trace) for run in result.runs):
            for message in result.warnings:
                print(f"{result.sequence_name}: {message}")
    if evaluation.failures:
        raise SystemExit(1)
    return evaluation


def map_in_new_processes(job_count, function, *iterables):
    """Return the results as a list. The workers are spawned, and log no recording's warnings."""
    with ProcessPoolExecutor(job_count, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(partial(_call_without_warnings, function), *iterables))


def parse_variant(text):
    from lcrst_tracker.evaluation.runner import Variant

    return Variant.parse(text)


def add_weights_setting(data_directory, tracker):
    """Return the `Variant` of `tracker`, a text or a `Variant`, with a default for `weights`."""
    variant = parse_variant(tracker) if isinstance(tracker, str) else tracker
    settings = get_weights_setting(data_directory, variant.tracker) | variant.settings
    return variant._replace(settings=settings)


def get_weights_setting(data_directory, tracker_name):
    """Return the `weights` setting for this tracker's network, or no setting if it has none."""
    if tracker_name == "lcrst-reid":
        return {"weights": _link_reid_networks(data_directory)}
    directory_name = _NETWORK_DIRECTORIES.get(tracker_name)
    return {"weights": str(data_directory / "peers" / directory_name)} if directory_name else {}


def print_table(header, rows):
    """Print a Markdown table."""
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def describe_hardware():
    """Return one line with the processor and the library versions."""
    import cv2
    import numpy

    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    model_names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    processor = model_names[0] if model_names else platform.machine()
    return (
        f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, "
        f"NumPy {numpy.__version__}, OpenCV {cv2.__version__}"
    )


def _call_without_warnings(function, *arguments):
    from lcrst_tracker.io.recordings.base import suppress_warning_log

    with suppress_warning_log():
        return function(*arguments)


@cache
def _link_reid_networks(data_directory):
    """Return a directory with links to the files of all three networks. It is deleted at exit."""
    directory = tempfile.mkdtemp(prefix="lcrst-weights-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    for name in _REID_NETWORK_DIRECTORIES:
        for path in (data_directory / "peers" / name).glob("*.onnx"):
            Path(directory, path.name).symlink_to(path.resolve())
    return directory


def _has_ended_early(trace):
    """Return whether the pipeline ended the target, for example because its tracker raised."""
    import numpy

    return len(trace.frame_numbers) > 1 and numpy.isnan(trace.update_seconds[-1])
