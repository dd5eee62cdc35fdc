"""A saved target is loaded and found by another node, and no stranger is followed instead."""

from action_harness import CAMERA_MODEL, LEFT_TARGET, RIGHT_TARGET, ActionScene
from closed_loop import ControllerLoop
from rgbd_harness import capture_rgbd

# isort: split
import cv2
import numpy as np
import pytest

from lcrst_tracker import create_tracker
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.core.estimate import State
from lcrst_tracker.io.messages.tracks import track_from_msg
from lcrst_tracker.pipeline.roi import Roi
from lcrst_tracker.simulation.textures import make_distractor_texture
from lcrst_tracker.srv import LoadTarget, SaveTarget
from testbed.robot import Billboard, MobileBase, RgbdCamera

IMAGE_SCALE = 2  # of the second node's camera
FRAME_PERIOD_NS = 50_000_000
STEP_DURATION = 1 / 15  # seconds, of the closed loop
FOLLOW_DISTANCE = 1.0  # meters; the controller's default
# They have the outline and colors of LEFT_TARGET, and some of its markings.
STRANGERS = [
    Billboard(make_distractor_texture(0, similarity=5 / 9, variant=1), 3.0, -0.5),
    Billboard(make_distractor_texture(0, similarity=3 / 9), 3.0, -1.3),
]


def test_saved_target_is_found_by_another_node_with_another_resolution(harness):
    scene = ActionScene(harness)
    save_target = harness.create_service_caller(SaveTarget, "lcrst_tracker/save_target")
    assert "no target is followed" in save_target().message
    scene.tracker.start_tracking(Roi(scene.get_box(RIGHT_TARGET), "x", "parcel"), follow=True)
    scene.wait_for_motion(RIGHT_TARGET)
    saved_data = save_target().data

    other_tracker = harness.start_tracker(namespace="/other", image_timeout=600.0)
    load_target = harness.create_service_caller(LoadTarget, "other/lcrst_tracker/load_target")
    camera = RgbdCamera(CAMERA_MODEL)

    def track_frame(index, billboards):
        image, _ = camera.render_images(MobileBase(), billboards)
        image = cv2.resize(image, None, fx=IMAGE_SCALE, fy=IMAGE_SCALE)
        frame = Frame.from_image(image, index * FRAME_PERIOD_NS, "camera")
        return [track_from_msg(track) for track in other_tracker.publish_and_wait(frame).tracks]

    track_frame(1, [])
    corrupt_data = saved_data[:-9] + saved_data[-8:]
    assert "checksum" in load_target(data=corrupt_data).message
    assert load_target(data=saved_data, id="loaded", follow=True).success
    for index in range(2, 20):
        (track,) = track_frame(index, [LEFT_TARGET])
        assert track.estimate.state is State.LOST
    moved_target = RIGHT_TARGET._replace(x=2.6, y=0.1)
    for index in range(20, 45):
        (track,) = track_frame(index, [LEFT_TARGET, moved_target])

    assert (track.label, track.followed, track.estimate.seen) == ("parcel", True, True)
    expected_center = IMAGE_SCALE * np.array(scene.get_box(moved_target).center)
    assert track.estimate.box.center == pytest.approx(expected_center, abs=6)


def save_left_target():
    camera, base, tracker = RgbdCamera(CAMERA_MODEL), MobileBase(), create_tracker("lcrst")
    images = [camera.render_images(base, [LEFT_TARGET])[0] for _ in range(31)]
    tracker.init(images[0], camera.project_billboard(base, LEFT_TARGET))
    for image in images[1:]:
        tracker.update(image)
    return tracker.remember().to_bytes()


def test_base_ignores_strangers_and_drives_to_the_loaded_target(harness):
    loop = ControllerLoop(harness, STEP_DURATION)
    camera, base = RgbdCamera(CAMERA_MODEL), MobileBase()
    load_target = harness.create_service_caller(LoadTarget, "lcrst_tracker/load_target")

    def run_step(billboards):
        (track,) = loop.rgbd.publish_and_wait(
            *capture_rgbd(camera, base, billboards, loop.clock.now)
        )
        loop.drive_base(base)
        return track_from_msg(track).estimate

    first_frame, _ = capture_rgbd(camera, base, STRANGERS, loop.clock.now)
    loop.rgbd.calibrate_camera(CAMERA_MODEL, first_frame)
    assert load_target(data=save_left_target(), follow=True).success
    loop.run_step()

    estimates = [run_step(STRANGERS) for _ in range(45)]
    assert base == MobileBase()
    assert all(estimate.state is State.LOST and estimate.score < 0.5 for estimate in estimates)

    for _ in range(90):
        run_step([*STRANGERS, LEFT_TARGET])
    offset, distance = base.to_optical_xz(LEFT_TARGET.x, LEFT_TARGET.y)
    assert (offset, distance) == pytest.approx((0.0, FOLLOW_DISTANCE), abs=0.25)
