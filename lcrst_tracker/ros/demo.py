"""The `demo` executable: publishes a generated scene, starts a target and scores the output."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..core.errors import InputError
from ..core.threads import use_one_thread
from .isolation import reserve_private_domain
from .runtime import init_ros_context, spin_in_thread


def main() -> int:
    arguments = _parse_arguments()
    use_one_thread()
    with ExitStack() as stack:
        if not arguments.no_node:
            stack.enter_context(_run_tracker_node())
        try:
            shutdown_event = stack.enter_context(init_ros_context())
            from .demo_camera import DemoCameraNode  # imports NumPy, so after `use_one_thread`

            camera = DemoCameraNode(shutdown_event)
            stack.enter_context(spin_in_thread(camera))
            return 0 if camera.run_demo(arguments.tracker, arguments.video) else 1
        except InputError as error:
            print(f"error: {error}", file=sys.stderr)
            return 1


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Track a generated target over DDS, and score it.")
    parser.add_argument("--video", type=Path, default="demo.mp4", help="the video to write")
    parser.add_argument("--tracker", default="", help="a tracker, instead of the node's default")
    parser.add_argument("--no-node", action="store_true", help="use a node that is already running")
    arguments = sys.argv[1:]
    if "--ros-args" in arguments:
        arguments = arguments[: arguments.index("--ros-args")]
    return parser.parse_args(arguments)


@contextmanager
def _run_tracker_node() -> Iterator[None]:
    """Move this process to a private domain, and run a tracker node there."""
    with reserve_private_domain() as domain_id:
        os.environ["ROS_DOMAIN_ID"] = str(domain_id)
        executable = Path(sys.argv[0]).with_name("tracker_node")
        with subprocess.Popen([executable, "--ros-args", "-p", "annotated_rate:=60"]) as process:
            try:
                yield
            finally:
                process.terminate()
