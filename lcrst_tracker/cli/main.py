"""The `lcrst` command. NumPy, OpenCV and ROS are not imported until a subcommand runs."""

from __future__ import annotations

import argparse
import importlib
import io
import logging
import os
import re
import signal
import sys

from .. import __version__
from ..core.errors import InputError
from ..core.threads import use_one_thread

# Modules of this package, each with `add_arguments(parser)` and `run(args)`.
COMMANDS = ("track", "eval", "play", "select", "label", "weights")
SIGNAL_EXIT_STATUS_BASE = 128  # the shell convention: this plus the signal's number
_ROI_VALUE_COUNT = 4


def build_parser() -> argparse.ArgumentParser:
    """Build the parser. A subcommand's help text is the docstring of its module."""
    parser = argparse.ArgumentParser(prog="lcrst", description="Track objects through images.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f".{name}", __package__)
        description = module.__doc__ or ""
        summary, _, _ = description.partition("\n")
        subparser = subparsers.add_parser(name, help=summary, description=description)
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser


def main(argv: list[str] | None = None) -> int:
    """Run the command with these arguments, by default the process's; return the exit status."""
    use_one_thread()
    disable_opencv_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file name need not be UTF-8
    argv = sys.argv[1:] if argv is None else argv
    ros_args_index = argv.index("--ros-args") if "--ros-args" in argv else len(argv)
    args = build_parser().parse_args(_join_roi_arguments(argv[:ros_args_index]))
    args.ros_args = argv[ros_args_index:]
    logging.basicConfig(format="lcrst: warning: %(message)s")
    try:
        return int(args.run(args))
    except (InputError, OSError) as error:
        print(f"lcrst {args.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return SIGNAL_EXIT_STATUS_BASE + signal.SIGINT


def disable_opencv_logging() -> None:
    """Silence OpenCV and FFmpeg, whose errors this package reports itself.

    Call it before OpenCV is imported.
    """
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # AV_LOG_QUIET


def _join_roi_arguments(argv: list[str]) -> list[str]:
    """Make `--roi -5,0,40,40` and `--roi 5, 0, 40, 40` one argument each, for argparse."""
    joined: list[str] = []
    for argument in argv:
        previous = joined[-1] if joined else ""
        option, _, value = previous.partition("=")
        is_roi_incomplete = (
            option == "--roi" and len(re.findall(r"[\d.]+", value)) < _ROI_VALUE_COUNT
        )
        if is_roi_incomplete and re.fullmatch(r"-?[\d.,][-\d., ]*", argument):
            separator = "=" if previous == "--roi" else " "
            joined[-1] += separator + argument
        else:
            joined.append(argument)
    return joined
