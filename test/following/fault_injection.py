"""Faults for `approach_scenario`.

A camera fault maps the current `CameraSample`, and the last one before the fault, to the sample
that is published. A process fault is called once with the `ControllerLoop`.
"""

from dataclasses import dataclass, replace

from rgbd_harness import SECOND
from ros_harness import wait_until

# isort: split
import numpy as np

NO_DEPTH, SATURATED_DEPTH = 0, 65535  # values of a 16UC1 pixel


@dataclass(frozen=True)
class CameraSample:
    time: float  # of the capture, in seconds since the scenario's start
    stamp: int
    image: np.ndarray
    depth_mm: np.ndarray | None


def freeze_camera(sample, last_valid_sample):
    return replace(sample, image=last_valid_sample.image, depth_mm=last_valid_sample.depth_mm)


def freeze_depth(sample, last_valid_sample):
    return replace(sample, depth_mm=last_valid_sample.depth_mm)


def make_constant_depth_fault(value):
    """Every depth pixel has this `value`."""
    return lambda sample, _: replace(sample, depth_mm=np.full_like(sample.depth_mm, value))


def make_depth_jump_fault(threshold_mm):
    """Pixels nearer than `threshold_mm` read further, so that 1 m reads as `threshold_mm`."""

    def shift_depth(sample, _):
        depth_mm = sample.depth_mm.copy()
        depth_mm[(depth_mm > 0) & (depth_mm < threshold_mm)] += threshold_mm - 1000
        return replace(sample, depth_mm=depth_mm)

    return shift_depth


def make_stamp_fault(get_offset):
    """The stamp of the sample at `time` is `get_offset(time)` seconds early."""

    def shift_stamp(sample, _):
        return replace(sample, stamp=sample.stamp - round(get_offset(sample.time) * SECOND))

    return shift_stamp


def make_signal_fault(signal_number):
    """The controller receives this signal. It must exit with status 0, after commanding a stop."""

    def send_signal(loop):
        start_index = len(loop.commands)
        loop.controller.stop_with_signal(signal_number)
        wait_until(
            lambda: loop.commands[start_index:] and loop.commands[-1].twist.linear.x == 0,
            "a stop command",
        )

    return send_signal
