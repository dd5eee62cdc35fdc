"""`on_loss:=turn`, with the tracker and the controller in a closed loop."""

import math

from closed_loop import ControllerLoop
from rgbd_harness import capture_rgbd

# isort: split
import numpy as np
import pytest

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.io.messages.tracks import track_from_msg
from lcrst_tracker.simulation.textures import make_object_texture
from testbed.robot import Billboard, MobileBase, RgbdCamera

STEP_DURATION = 1 / 15
CAMERA_MODEL = CameraModel.from_fov(256, 192, np.radians(70))
SCENE_COUNT = 10


@pytest.fixture
def loop(harness):
    return ControllerLoop(
        harness, STEP_DURATION, on_loss="turn", max_turn=0.7, max_speed=0, loss_time=5
    )


def follow_billboard(loop, camera, base, target):
    frame, depth_mm = capture_rgbd(camera, base, [target], loop.clock.now)
    loop.rgbd.follow_only(CAMERA_MODEL, frame, depth_mm, camera.project_billboard(base, target))


def run_sideways_exit(loop, camera, seed):
    """Move a target round the base faster than that can turn. Return whether it is reacquired."""
    rng, base, texture = np.random.default_rng(seed), MobileBase(), make_object_texture(seed)
    radius, angular_speed, final_angle = rng.uniform((1.5, 1.3, 1.4), (2.5, 1.8, 2.0))
    direction = rng.choice([-1, 1])
    has_left_view = False
    for index, time in enumerate(np.arange(-0.3, 4.5, STEP_DURATION)):
        angle = direction * np.clip(angular_speed * time, 0, final_angle)
        target = Billboard(texture, radius * math.cos(angle), radius * math.sin(angle))
        if index == 0:
            follow_billboard(loop, camera, base, target)
        (track,) = loop.rgbd.publish_and_wait(*capture_rgbd(camera, base, [target], loop.clock.now))
        estimate = track_from_msg(track).estimate
        loop.drive_base(base)
        true_box = camera.project_billboard(base, target)
        if not (true_box and true_box.clip_to_image(CAMERA_MODEL.width, CAMERA_MODEL.height).area):
            has_left_view = True
        if has_left_view and estimate.seen and estimate.box.iou(true_box) > 0.5:
            return True
    assert has_left_view, "the target must leave the view"
    return False


def test_turn_reacquires_a_target_that_leaves_the_view_sideways(loop):
    camera = RgbdCamera(CAMERA_MODEL)
    reacquired_count = sum(run_sideways_exit(loop, camera, seed) for seed in range(SCENE_COUNT))
    print(f"\nreacquired in {reacquired_count} of {SCENE_COUNT} scenes")
    assert reacquired_count >= 0.9 * SCENE_COUNT


def test_turn_ends_after_loss_time(loop):
    camera, base = RgbdCamera(CAMERA_MODEL), MobileBase()
    target = Billboard(make_object_texture(0), 2.0, 0.9)
    follow_billboard(loop, camera, base, target)
    angular_speeds = []
    for index in range(90):
        # The target moves left for five frames, and then vanishes permanently.
        billboards = [target._replace(y=0.9 + index / 20)] if index < 5 else []
        loop.rgbd.publish_and_wait(*capture_rgbd(camera, base, billboards, loop.clock.now))
        angular_speeds.append(loop.run_step().angular.z)
    assert min(angular_speeds[11:30]) > 0
    assert not any(angular_speeds[83:])
