"""Publish a video, a directory of images or a bag as a ROS 2 camera.

A recording's camera info, depth, TF and detections are also published. Arguments from --ros-args on
are passed to ROS.
"""

import argparse
from importlib.util import find_spec

from ..core.errors import InputError
from . import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_source_argument(parser)
    options.add_auxiliary_topic_options(parser)
    group = parser.add_argument_group("publishing")
    group.add_argument(
        "--image-geometry",
        choices=("auto", "raw", "rectified"),
        help="auto: by the name of the image topic",
    )
    group.add_argument(
        "--follow", type=int, default=0, metavar="N", help="make the node follow its Nth target"
    )
    group.add_argument(
        "--publish-topic", default="image", metavar="NAME", help="for the images (default: image)"
    )
    group.add_argument(
        "--speed", type=float, default=1.0, metavar="X", help="multiple of the recorded speed"
    )
    group.add_argument("--loop", action="store_true", help="restart at the end")
    group.add_argument(
        "--clock", action="store_true", help="keep the recorded stamps, and publish /clock"
    )
    group.add_argument("--compressed", action="store_true", help="publish raw images as JPEG")
    group.add_argument("--no-wait", action="store_true", help="do not wait for a subscriber")
    group.add_argument(
        "--lock-step",
        nargs="?",
        const="lcrst_tracker",
        default="",
        metavar="NODE",
        help="publish each image once this tracker node has processed the previous one",
    )


def run(args: argparse.Namespace) -> int:
    if find_spec("rclpy") is None:
        raise InputError("this command needs ROS 2: source its setup.bash first")
    from ..ros.player import PlaybackOptions, play_recording

    playback_options = PlaybackOptions(
        topic=args.publish_topic,
        rate=args.speed,
        loop=args.loop,
        publish_clock=args.clock,
        lock_step_node=args.lock_step,
        wait_for_subscriber=not args.no_wait,
        compressed=args.compressed,
        follow_index=args.follow,
    )
    image_count = play_recording(
        options.open_source_argument(args), playback_options, args.ros_args
    )
    print(f"Published {image_count} images.")
    return 0
