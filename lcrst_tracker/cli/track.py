"""Track targets through a video, a directory of images or a bag.

Without --roi, a saved target or a detector, drag the boxes on the first frame.
"""

from __future__ import annotations

import argparse
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..pipeline.roi import Roi, parse_rois
from . import options
from .main import SIGNAL_EXIT_STATUS_BASE

if TYPE_CHECKING:
    from ..io.recordings.base import Source
    from ..io.recordings.writers import WriterFactory
    from ..pipeline.config import Config
    from ..pipeline.pipeline import Pipeline
    from ..pipeline.results import FrameResult

_OUTPUT_OPTIONS = "video", "bag", "out", "save_target"  # as attributes of the parsed arguments
_DEFAULT_IMAGE_TOPIC = "/image"  # for --bag-images, if the source is not a bag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_source_argument(parser)
    options.add_tracking_options(
        parser, "auto (the default), lcrst, lcrst-reid, lcrst-nano, csrt, ..."
    )
    options.add_auxiliary_topic_options(parser)
    group = parser.add_argument_group("targets")
    group.add_argument(
        "--real-height", type=float, metavar="M", help="of each ROI, for range without depth"
    )
    group.add_argument(
        "--load-target",
        action="append",
        default=[],
        metavar="FILE",
        help="search for a saved target; repeatable",
    )
    group = parser.add_argument_group("output")
    group.add_argument("--out", metavar="CSV", help="a row for each target in each frame")
    group.add_argument("--video", metavar="MP4", help="the frames, annotated with the boxes")
    group.add_argument("--bag", metavar="DIR", help="the detections as a ROS 2 bag")
    group.add_argument("--bag-images", action="store_true", help="add the images to that bag")
    group.add_argument(
        "--save-target", metavar="FILE", help="the single target's appearance, for --load-target"
    )
    group.add_argument("--overwrite", action="store_true", help="replace existing outputs")


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    from ..io.recordings.base import Role
    from ..io.recordings.frame_inputs_reader import FrameInputsReader
    from ..io.recordings.offline_runner import OfflineRunner
    from ..io.recordings.writers import ResultWriterGroup

    _validate_arguments(args)
    config = options.build_config(args)
    option_rois = options.parse_roi_options(args)
    source = options.open_source_argument(args)
    output_paths = _prepare_output_paths(args, source)
    rois = _collect_rois(args, option_rois, config, source)
    if args.save_target and len(rois) != 1:
        raise InputError(f"--save-target needs exactly one initial target, not {len(rois)}")
    if source.camera_ambiguity and args.out:
        source.add_warning(source.camera_ambiguity)
    has_selected_detections = args.detections_topic and Role.DETECTIONS in source.topics
    if has_selected_detections and not config.detector.detector_enabled:
        source.add_warning("--detections-topic is ignored without --set detector_enabled=true")

    reader = FrameInputsReader(source, config, any(roi.real_height for roi in rois))
    runner = OfflineRunner(
        config, source.add_warning, rois, depth_topic=source.topics.get(Role.DEPTH, "")
    )
    writer_factories = _make_writer_factories(
        args, output_paths, source, runner.pipeline, reader.can_measure_range
    )
    summary = _RunSummary()
    termination = _TerminationHandler()
    with (
        termination.handle_signals(),
        logging_redirect_tqdm(),
        ResultWriterGroup(writer_factories) as writers,
        tqdm(reader, total=source.selected_frame_count, unit=" frames", disable=None) as frames,
        termination.allow_interruption(),
    ):
        for frame_number, inputs in frames:
            result = runner.process_frame(frame_number, inputs)
            if result is None:
                continue
            writers.write_result(frame_number, result)
            summary.add_result(result)
            if termination.received_signals:
                break

    received_signals = termination.received_signals
    summary.print_counts(config.resolve_tracker_name(), is_interrupted=bool(received_signals))
    print(f"Wrote {', '.join(map(str, output_paths.values()))}", file=sys.stderr)
    if received_signals:
        return SIGNAL_EXIT_STATUS_BASE + received_signals[0]
    return 1 if summary.has_tracker_failed else 0


@dataclass
class _RunSummary:
    frame_count: int = 0
    tracked_counts: Counter[str] = field(default_factory=Counter)  # frames, by target id
    has_tracker_failed: bool = False

    def add_result(self, result: FrameResult) -> None:
        self.frame_count += 1
        for track in result.tracks:
            self.tracked_counts[track.id] += 1 if track.estimate.seen else 0
        if any(event.failed for event in result.events):
            self.has_tracker_failed = True

    def print_counts(self, tracker_name: str, is_interrupted: bool) -> None:
        outcome = "Interrupted after" if is_interrupted else "Tracked"
        print(f"{outcome} {self.frame_count} frames with {tracker_name}.", file=sys.stderr)
        for target_id, count in self.tracked_counts.items():
            fraction = count / self.frame_count
            print(f"  target {target_id}: tracked in {count} ({fraction:.0%})", file=sys.stderr)


def _validate_arguments(args: argparse.Namespace) -> None:
    if not any(getattr(args, option) for option in _OUTPUT_OPTIONS):
        raise InputError("no output is given; pass --out, --video, --bag or --save-target")
    if args.bag_images and not args.bag:
        raise InputError("--bag-images needs --bag")
    if len(options.parse_trackers(args)) > 1 or any(":" in text for text in args.tracker):
        raise InputError(
            "give one tracker, and its settings with --set; `lcrst eval` compares several"
        )


def _prepare_output_paths(args: argparse.Namespace, source: Source) -> dict[str, Path]:
    """Validate the outputs before any work is done, and return their paths by option."""
    from ..io.recordings.outputs import check_replaceable_bag, prepare_output_path
    from ..io.recordings.source import require_rosbags
    from ..io.recordings.video import get_codec

    if args.video:
        get_codec(Path(args.video))  # raises InputError for an unsupported suffix
    input_paths = [*source.files, *map(Path, args.load_target)]
    if args.config:
        input_paths.append(Path(args.config))
    paths = {
        option: prepare_output_path(getattr(args, option), args.overwrite, input_paths)
        for option in _OUTPUT_OPTIONS
        if getattr(args, option)
    }
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise InputError(f"the outputs need different names: {', '.join(map(str, paths.values()))}")
    if args.bag:
        require_rosbags()
        check_replaceable_bag(paths["bag"])
    for option, path in paths.items():
        if option != "bag" and path.is_dir():
            raise InputError(f"{path} is a directory, so it is not replaced by a file")
    return paths


def _collect_rois(
    args: argparse.Namespace, option_rois: list[Roi], config: Config, source: Source
) -> list[Roi]:
    """Return the initial targets: boxes first, then saved targets."""
    from ..io.recordings.base import Role

    saved_rois = [_load_saved_target(Path(name).expanduser()) for name in args.load_target]
    rois = option_rois
    if not (rois or saved_rois):
        rois = parse_rois(config.node.initial_rois)
        has_detector = config.detector.detector_enabled and Role.DETECTIONS in source.topics
        if not (rois or has_detector):
            if config.detector.detector_enabled and source.detections_ambiguity:
                raise InputError(f"{source.path}: {source.detections_ambiguity}")
            rois = _select_rois_with_mouse(source)
    real_height = config.node.initial_real_height if args.real_height is None else args.real_height
    return [roi._replace(real_height=real_height) for roi in rois] + saved_rois


def _load_saved_target(path: Path) -> Roi:
    from ..trackers.memory import MAX_SAVED_TARGET_BYTES, Memory

    with path.open("rb") as file:
        data = file.read(MAX_SAVED_TARGET_BYTES + 1)  # the extra byte reveals an oversized file
    try:
        return Roi.from_memory(Memory.from_bytes(data))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _select_rois_with_mouse(source: Source) -> list[Roi]:
    from ..drawing.selection import select_boxes

    first_frame = next(iter(source))
    try:
        return [Roi(box) for box in select_boxes(first_frame.image)]
    except InputError as error:
        raise InputError(f"{error}; or give the box as --roi X,Y,W,H") from None


def _make_writer_factories(
    args: argparse.Namespace,
    paths: dict[str, Path],
    source: Source,
    pipeline: Pipeline,
    has_positions: bool,
) -> dict[Path, WriterFactory]:
    from ..io.recordings.writers import AnnotatedVideoWriter, SavedTargetWriter, TracksWriter

    factories: dict[Path, WriterFactory] = {}
    if args.video:
        frame_rate = min(source.frame_rate, source.time_range.max_rate)
        factories[paths["video"]] = partial(AnnotatedVideoWriter, frame_rate=frame_rate)
    if args.bag:
        from ..io.recordings.bag_writer import BagWriter

        image_topic = (source.image_topic or _DEFAULT_IMAGE_TOPIC) if args.bag_images else ""
        factories[paths["bag"]] = partial(BagWriter, image_topic=image_topic)
    if args.out:
        factories[paths["out"]] = partial(TracksWriter, has_positions=has_positions)
    if args.save_target:
        factories[paths["save_target"]] = partial(SavedTargetWriter, pipeline=pipeline)
    return factories


class _TerminationHandler:
    """Defers SIGINT, SIGTERM and SIGHUP, so that the current frame and the outputs are finished."""

    def __init__(self) -> None:
        self.received_signals: list[int] = []
        self._is_interruptible = False

    @contextmanager
    def handle_signals(self) -> Iterator[None]:
        """Append the signals to `received_signals` instead of terminating."""
        signal_numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
            signal_numbers.append(signal.SIGHUP)
        previous_handlers = {
            number: signal.signal(number, self._on_signal) for number in signal_numbers
        }
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)

    @contextmanager
    def allow_interruption(self) -> Iterator[None]:
        """Let the second signal raise `KeyboardInterrupt`. Elsewhere, that takes a third."""
        self._is_interruptible = True
        try:
            yield
        finally:
            self._is_interruptible = False

    def _on_signal(self, signal_number: int, stack_frame: object) -> None:
        if signal_number == signal.SIGHUP and self.received_signals:
            return  # a closing terminal may send two
        self.received_signals.append(signal_number)
        max_deferred_count = 1 if self._is_interruptible else 2
        if len(self.received_signals) > max_deferred_count:
            raise KeyboardInterrupt
