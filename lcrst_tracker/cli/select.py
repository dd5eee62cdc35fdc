"""Show a running tracker node's images, and start a target with each drag of the mouse."""

import argparse

from ..core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--node", default="lcrst_tracker", help="the tracker node (default: %(default)s)"
    )
    parser.add_argument(
        "--image", metavar="TOPIC", help="raw or compressed images (default: the node's input)"
    )
    parser.add_argument("--follow", action="store_true", help="follow the latest selected target")
    parser.add_argument(
        "--real-height", type=float, default=0.0, metavar="M", help="for range without depth"
    )
    parser.add_argument("--label", default="", help="the class of the targets")
    parser.add_argument("--tracker", default="", metavar="NAME", help="default: the node's setting")


def run(args: argparse.Namespace) -> int:
    try:
        from ..ros.select import RequestOptions, run_selector
    except ImportError as error:
        raise InputError(
            f"this command needs ROS 2 and the built package: source their setup.bash ({error})"
        ) from None

    request_options = RequestOptions(
        label=args.label, real_height=args.real_height, tracker=args.tracker, follow=args.follow
    )
    run_selector(args.node, args.image, request_options, args.ros_args)
    return 0
