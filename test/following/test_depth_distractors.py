"""With depth, the tracker node keeps its target when an identical distractor crosses in front."""

import itertools

from rgbd_harness import SECOND, RgbdTrackerClient, capture_rgbd

# isort: split
import numpy as np

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.io.messages.tracks import track_from_msg
from lcrst_tracker.simulation.textures import make_object_texture
from testbed.robot import Billboard, MobileBase, RgbdCamera

STEP_DURATION = 1 / 15
CAMERA_MODEL = CameraModel.from_fov(256, 192, np.radians(70))
SCENE_COUNT = 50


def generate_crossing(seed):
    """Yield the target and the distractor for each frame. The distractor may pause in front."""
    rng, texture = np.random.default_rng(seed), make_object_texture(seed)
    target_x, depth_gap, distractor_speed, target_speed = rng.uniform(
        (2.2, 0.5, 0.7, -0.25), (3.5, 1.2, 1.4, 0.25)
    )
    direction, pause_duration = rng.choice([-1, 1]), rng.choice([0, 0, 0.8])
    for time in np.arange(-1.0, 1.2 + pause_duration, STEP_DURATION):
        target = Billboard(texture, target_x, target_speed * time)
        line_of_sight_y = target.y * (1 - depth_gap / target_x)
        offset_y = direction * distractor_speed * (min(time, 0) + max(time - pause_duration, 0))
        yield target, target._replace(x=target_x - depth_gap, y=line_of_sight_y + offset_y)


def test_identical_distractor_in_front_never_causes_an_identity_switch(harness):
    rgbd, camera, base = RgbdTrackerClient(harness), RgbdCamera(CAMERA_MODEL), MobileBase()
    step_nanoseconds = round(STEP_DURATION * SECOND)
    stamps = itertools.count(100 * SECOND + step_nanoseconds, step_nanoseconds)
    switched_seeds, retained_count = set(), 0
    for seed in range(SCENE_COUNT):
        for index, billboards in enumerate(generate_crossing(seed)):
            frame, depth_mm = capture_rgbd(camera, base, billboards, next(stamps))
            target_box, distractor_box = (
                camera.project_billboard(base, billboard) for billboard in billboards
            )
            if index == 0:
                rgbd.follow_only(CAMERA_MODEL, frame, depth_mm, target_box)
                continue
            (track,) = rgbd.publish_and_wait(frame, depth_mm)
            estimate = track_from_msg(track).estimate
            target_iou = estimate.box.iou(target_box)
            is_on_distractor = target_iou < 0.25 and estimate.box.iou(distractor_box) > target_iou
            if estimate.seen and is_on_distractor:
                switched_seeds.add(seed)
        if estimate.seen and target_iou > 0.5:
            retained_count += 1

    print(
        f"\nidentity switches in {len(switched_seeds)} of {SCENE_COUNT} scenes; "
        f"{retained_count} ended on the target"
    )
    assert not switched_seeds
    assert retained_count >= 45
