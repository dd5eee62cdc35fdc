"""Score trackers, or saved results, against ground truth, and write a report.

With only --roi, the report shows losses, timing and where the trackers disagree.
"""

from __future__ import annotations

import argparse
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError
from . import options

if TYPE_CHECKING:
    from ..evaluation.request import EvaluationRequest
    from ..evaluation.results import Evaluation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a recording, a directory of them, or a tracks CSV"
    )
    options.add_source_options(parser)
    options.add_auxiliary_topic_options(parser)
    options.add_tracking_options(
        parser, "one or more, as in lcrst,csrt or lcrst,lcrst:learn_every=4"
    )

    truth_group = parser.add_argument_group("ground truth and saved results")
    truth_group.add_argument(
        "--truth",
        action="append",
        default=[],
        metavar="FILE",
        help="a ground-truth file, if it is not beside the recording; repeatable",
    )
    truth_group.add_argument(
        "--truth-format", metavar="KIND", help="otb, xywh, tld, lasot, got10k, tlp, vot or mot"
    )
    truth_group.add_argument(
        "--first-frame",
        type=_parse_positive_integer,
        metavar="N",
        help="the frame of the ground truth's first row",
    )
    truth_group.add_argument(
        "--results",
        action="append",
        default=[],
        metavar="FILE",
        help="saved results: a tracks CSV, a file of boxes or a bag; repeatable",
    )
    truth_group.add_argument(
        "--results-topic",
        metavar="TOPIC",
        help="the Detection2DArray topic, if that bag has several",
    )

    run_group = parser.add_argument_group("running")
    run_group.add_argument(
        "--seeds",
        type=_parse_positive_integer,
        default=1,
        metavar="N",
        help="run each tracker with N seeds",
    )
    run_group.add_argument(
        "--jobs",
        type=_parse_positive_integer,
        default=1,
        metavar="N",
        help="process N sequences at a time",
    )
    run_group.add_argument(
        "--out", required=True, metavar="DIR", help="the output directory; a run resumes from it"
    )
    run_group.add_argument(
        "--overwrite", action="store_true", help="replace another evaluation's results there"
    )


def run(args: argparse.Namespace) -> int:
    # FFmpeg's threads would decode ahead while a tracker is being timed.
    os.environ.setdefault("OPENCV_FFMPEG_THREADS", "1")
    from ..evaluation.report.tables import format_terminal_summary
    from ..evaluation.results_directory import ResultsDirectory

    request = _build_request(args)
    _warn_about_unused_detections(args, request)
    output_directory = ResultsDirectory(Path(args.out).expanduser(), request, args.overwrite)
    # SIGTERM raises KeyboardInterrupt too, so that the worker processes are terminated.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        evaluation = request.run_evaluation(args.jobs, output_directory.cache_directory)
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes where this one stopped.", file=sys.stderr)
        raise
    finally:
        signal.signal(signal.SIGTERM, previous_handler)

    for result in evaluation.sequence_results:
        for message in result.warnings:
            print(f"lcrst: warning: {result.sequence_name}: {message}", file=sys.stderr)
    if evaluation.labels:
        report_path = output_directory.write_results(evaluation, args.jobs)
        print(f"{format_terminal_summary(evaluation)}\n\nReport: {report_path}", flush=True)
    if evaluation.failures:
        raise InputError(_describe_failures(evaluation))
    return 0


def _build_request(args: argparse.Namespace) -> EvaluationRequest:
    from ..evaluation.request import EvaluationRequest
    from ..evaluation.sequences import find_sequences

    config = options.build_config(args)
    sequences = find_sequences(
        args.paths,
        truth_files=args.truth,
        rois=tuple(roi.box for roi in options.parse_roi_options(args)),
        truth_format=args.truth_format,
        first_frame=args.first_frame,
        source_options=options.get_source_options(args),
    )
    return EvaluationRequest.from_options(
        sequences,
        options.parse_trackers(args),
        config,
        seed_count=args.seeds,
        result_paths=args.results,
        results_topic=args.results_topic,
    )


def _warn_about_unused_detections(args: argparse.Namespace, request: EvaluationRequest) -> None:
    input_settings = request.get_input_settings().values()
    has_detector = any(settings["detector_enabled"] for settings in input_settings)
    if args.detections_topic not in (None, "none") and not has_detector:
        print(
            "lcrst: warning: --detections-topic is ignored without --set detector_enabled=true",
            file=sys.stderr,
        )


def _describe_failures(evaluation: Evaluation) -> str:
    lines = [f"{name}: {cause}" for name, cause in evaluation.failures.items()]
    sequence_count = len(evaluation.sequence_results)
    if sequence_count > 1:
        lines.insert(0, f"{len(lines)} of {sequence_count} sequences failed")
    return "\n".join(lines)


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)
