"""The controller in real time, with a wall clock that only it and the camera's stamps use."""

import glob
import os
import time

from approach_scenario import CAMERA_MODEL, FOLLOW_DISTANCE, STEP_DURATION
from rgbd_harness import SECOND, RgbdTrackerClient, capture_rgbd

# isort: split
import numpy as np
import pytest
from geometry_msgs.msg import Twist

from lcrst_tracker.simulation.textures import make_object_texture
from testbed.robot import Billboard, MobileBase, RgbdCamera

MAX_STEP_COUNT = 900


class FakeWallClock:
    """A wall clock with an adjustable offset, for processes that are started with `env`."""

    def __init__(self, directory):
        libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
        if not libraries:
            pytest.skip("needs libfaketime")
        self.offset = 0  # seconds
        self._offset_file = directory / "offset"
        self.env = {
            "LD_PRELOAD": libraries[0],
            "FAKETIME_TIMESTAMP_FILE": str(self._offset_file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }
        self.set_offset(0)

    def set_offset(self, seconds):
        temporary_file = self._offset_file.with_suffix(".tmp")
        temporary_file.write_text(f"{seconds:+d}")
        os.replace(temporary_file, self._offset_file)  # libfaketime must never read a partial file
        self.offset = seconds

    def get_stamp(self):
        return time.time_ns() + self.offset * SECOND


def test_robot_arrives_safely_when_the_wall_clock_steps_back_at_speed(harness, tmp_path):
    clock = FakeWallClock(tmp_path)
    target = Billboard(make_object_texture(0), 4.0, 0.3)
    camera, base = RgbdCamera(CAMERA_MODEL), MobileBase()
    rgbd = RgbdTrackerClient(harness)
    harness.env |= clock.env
    commands = harness.record_topic(Twist, "cmd_vel")
    harness.start_node(executable="follow_controller", max_speed=1.2, require_obstacle_sensor=False)
    first_frame, _ = capture_rgbd(camera, base, [target], clock.get_stamp())
    rgbd.calibrate_camera(CAMERA_MODEL, first_frame)
    assert rgbd.tracker.start_tracking(camera.project_billboard(base, target), follow=True).success

    distances = []
    for _ in range(MAX_STEP_COUNT):
        if base.linear_speed > 1 and not clock.offset:
            clock.set_offset(-10)
        rgbd.publish_in_any_order(*capture_rgbd(camera, base, [target], clock.get_stamp()))
        time.sleep(STEP_DURATION)  # the camera's frame period
        command = commands[-1] if commands else Twist()
        base.apply_command(command.linear.x, command.angular.z, STEP_DURATION)
        distances.append(np.hypot(*base.to_optical_xz(target.x, target.y)))
        if clock.offset and distances[-1] < FOLLOW_DISTANCE + 0.25 and base.linear_speed == 0:
            break

    print(f"\nthe wall clock steps back: nearest {min(distances):.2f} m")
    assert clock.offset, "the robot must reach the speed at which the clock steps"
    assert 0.7 * FOLLOW_DISTANCE <= min(distances) < FOLLOW_DISTANCE + 0.25
