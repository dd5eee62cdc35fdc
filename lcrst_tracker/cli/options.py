"""Options that several subcommands share, and their conversion."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError, make_unknown_name_error
from ..core.settings import parse_setting
from ..pipeline.roi import Roi, parse_rois

if TYPE_CHECKING:
    from ..io.recordings.base import Source
    from ..pipeline.config import Config

_SOURCE_KEYWORDS = (
    "topic",
    "start",
    "end",
    "max_rate",
    "rate",
    "info_topic",
    "depth_topic",
    "detections_topic",
    "image_geometry",
)
_TRACKER_SPECIFICATION = re.compile(
    r"""
    [^\s,:]+                                    # [LABEL=]TRACKER
    (?::[^\s,]*                                 # :NAME=VALUE
        (?:,[^\s,:]*=[^\s,:]*(?![^\s,]))*       # ,NAME=VALUE, unless it is LABEL=TRACKER:...
    )?
    """,
    re.VERBOSE,
)


def add_source_argument(parser: argparse.ArgumentParser) -> None:
    """Add the positional SOURCE, and the options of `add_source_options`."""
    parser.add_argument("source", metavar="SOURCE", help="a video, a directory of images or a bag")
    add_source_options(parser)


def add_source_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that select a recording's frames."""
    group = parser.add_argument_group("reading a recording")
    group.add_argument("--topic", help="the image topic, if a bag has several")
    group.add_argument(
        "--start", type=float, metavar="S", help="start this many seconds into the recording"
    )
    group.add_argument(
        "--end", type=float, metavar="S", help="stop this many seconds into the recording"
    )
    group.add_argument(
        "--max-rate", type=float, metavar="HZ", help="drop frames as a slower computer would"
    )
    group.add_argument(
        "--rate", type=float, metavar="HZ", help="frame rate of a video or images (images: 30)"
    )


def add_auxiliary_topic_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that select a bag's camera info, depth and detections."""
    group = parser.add_argument_group("a bag's other topics, if several match; or none")
    group.add_argument("--info-topic", metavar="TOPIC", help="the camera info")
    group.add_argument("--depth-topic", metavar="TOPIC", help="the depth images")
    group.add_argument(
        "--detections-topic",
        metavar="TOPIC",
        help="a detector's Detection2DArray, which is used if detector_enabled is set",
    )


def add_tracking_options(parser: argparse.ArgumentParser, tracker_help: str) -> None:
    """Add the options for `parse_roi_options`, `parse_trackers` and `build_config`."""
    group = parser.add_argument_group("tracking")
    group.add_argument(
        "--roi",
        action="append",
        default=[],
        metavar="X,Y,W,H",
        help="a target's first box, in pixels; repeatable",
    )
    group.add_argument("--tracker", action="append", default=[], metavar="NAME", help=tracker_help)
    group.add_argument("--config", metavar="YAML", help="a parameter file, as for the node")
    group.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="override one setting; repeatable",
    )
    group.add_argument("--seed", type=int, help="seed of the random number generators")
    group.add_argument("--weights", metavar="DIR", help="directory with a network's ONNX files")


def get_source_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments for `open_source` that were given on the command line."""
    values = {name: getattr(args, name, None) for name in _SOURCE_KEYWORDS}
    return {name: value for name, value in values.items() if value is not None}


def open_source_argument(args: argparse.Namespace) -> Source:
    """Open the recording that the options of `add_source_argument` describe."""
    from ..io.recordings.source import open_source

    return open_source(args.source, **get_source_options(args))


def parse_trackers(args: argparse.Namespace) -> list[str]:
    """Split `--tracker` into its comma-separated "[LABEL=]TRACKER[:NAME=VALUE,...]" items."""
    return [item for text in args.tracker for item in _TRACKER_SPECIFICATION.findall(text)]


def parse_roi_options(args: argparse.Namespace) -> list[Roi]:
    """Return one ROI for each `--roi`."""
    rois = []
    for text in args.roi:
        try:
            (roi,) = parse_rois(text.strip("()"))
        except ValueError:
            raise InputError(f"--roi takes four numbers X,Y,W,H, not {text!r}") from None
        rois.append(roi)
    return rois


def build_config(args: argparse.Namespace) -> Config:
    """Apply `--config` and then the other options. The first `--tracker` is the selected one.

    A tracker-specific setting without a prefix applies to every `--tracker` that has it.
    """
    from ..io.parameter_file import load_config
    from ..io.recordings.offline_runner import configure_tracker, get_tracker_specific_settings
    from ..pipeline.config import Config

    config = load_config(args.config) if args.config else Config()
    settings = dict(map(parse_setting, args.set))
    if args.seed is not None:
        settings["seed"] = args.seed
    if args.weights is not None:
        settings["weights"] = args.weights
    # These two determine which preset an empty or `auto` tracker name resolves to.
    config = config.with_overrides(
        {name: settings.pop(name) for name in ("tracker", "weights") if name in settings}
    )

    requested_names = [_get_tracker_name(item) for item in parse_trackers(args)] or [""]
    specific_names_by_tracker = {
        tracker_name: get_tracker_specific_settings(tracker_name)
        for tracker_name in map(config.resolve_tracker_name, requested_names)
    }
    specific_names = set().union(*specific_names_by_tracker.values())
    shared_names = {name for name in config.get_parameters() if "." not in name}
    valid_names = specific_names | shared_names
    for name in settings:
        if "." not in name and name not in valid_names:
            raise make_unknown_name_error("setting", name, sorted(valid_names))

    for tracker_name in reversed(specific_names_by_tracker):
        inapplicable_names = specific_names - specific_names_by_tracker[tracker_name]
        tracker_settings = {
            name: value for name, value in settings.items() if name not in inapplicable_names
        }
        config = configure_tracker(config, tracker_name, tracker_settings)
    return config


def _get_tracker_name(specification: str) -> str:
    labeled_name, _, _ = specification.partition(":")
    _, _, tracker_name = labeled_name.rpartition("=")
    return tracker_name
