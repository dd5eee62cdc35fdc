"""Download three networks (7.2 MB), so that the more accurate lcrst-reid becomes the default.

They are NanoTrack v3, YOLOX-Nano and OSNet x0.25. No other command downloads anything.
"""

import argparse
import signal
import sys

from ..core.errors import InputError
from ..inference.weights import (
    describe_missing_scene_networks,
    find_nanotrack_directory,
    get_cache_directory,
)
from ..trackers.registry import AUTO, resolve_tracker_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        dest="source",
        default="",
        metavar="DIR",
        help="a directory that has the files at any depth and under any names, or a mirror's URL",
    )


def run(args: argparse.Namespace) -> int:
    # As KeyboardInterrupt, these signals unwind the stack, which removes the temporary files.
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    try:
        is_successful = _install_networks(args.source)
    except (InputError, OSError) as error:
        _print_error(str(error))
        is_successful = False
    print(_describe_default_tracker())
    return 0 if is_successful else 1


def _install_networks(location: str) -> bool:
    """Return whether no network failed. One that is absent from a given `location` is skipped."""
    from ..inference import download

    source = download.open_source(location)
    installed_count = failure_count = 0
    for network in download.NETWORKS:
        print(f"{network.name}, {network.credit}.", flush=True)
        cache_directory = get_cache_directory(network.cache_name)
        try:
            if download.is_network_installed(network):
                print(f"  Already installed in {cache_directory}.", flush=True)
            else:
                origins = " and ".join(download.install_network(network, source))
                print(f"  Installed in {cache_directory}, from {origins}.", flush=True)
            installed_count += 1
        except (InputError, OSError) as error:
            if location and isinstance(error, download.MissingWeightsError):
                print(f"  Skipped: {error}.", flush=True)
            else:
                _print_error(f"cannot install {network.name}: {error}")
                failure_count += 1
    if not installed_count and not failure_count:
        raise InputError(f"{location} has none of the networks")
    return not failure_count


def _describe_default_tracker() -> str:
    if find_nanotrack_directory(""):
        missing_description = describe_missing_scene_networks("")
    else:
        missing_description = "NanoTrack v3 is missing, which lcrst-nano and lcrst-reid need."
    tracker_name = resolve_tracker_name(AUTO)
    return f"The default tracker, auto, now selects {tracker_name}. {missing_description}".rstrip()


def _print_error(message: str) -> None:
    print(f"lcrst weights: {message}", file=sys.stderr)
