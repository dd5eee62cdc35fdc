"""Jumps of the camera's reported pose and of the stamps, through the pipeline."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from tf_jump_scenario import (
    CAMERA,
    JUMP_INDEX,
    STEP_DURATION,
    JumpScenario,
    compute_camera_pose,
    make_planar_pose,
)

from lcrst_tracker import FrameInputs, Pipeline, Roi
from lcrst_tracker.localization.pose_jumps import Continuity, PoseJumpDetector
from lcrst_tracker.localization.thumbnail import Thumbnail
from lcrst_tracker.simulation.textures import make_object_texture, make_room_texture
from testbed.robot import CAMERA_HEIGHT, Billboard, MobileBase, RgbdCamera

YAW_JUMP = (0, 0, 0.25)  # it puts the search window on a twin
FORWARD_JUMP, BACKWARD_JUMP = (2.5, 0, 0), (-2.5, 0, 0)
MAX_VELOCITY_ERROR = 0.1  # m/s
HIDDEN_INDICES = range(JUMP_INDEX - 4, JUMP_INDEX + 5)

SCENARIOS = {
    "yaw": JumpScenario(YAW_JUMP),
    "yaw against a turn": JumpScenario((0, 0, -0.25), angular_speed=0.5),
    "yaw over two frames": JumpScenario(YAW_JUMP, spread_frame_count=2),
    "yaw over six frames": JumpScenario(YAW_JUMP, spread_frame_count=6),
    "yaw, plain walls": JumpScenario(YAW_JUMP, spread_frame_count=2, has_plain_walls=True),
    "yaw, large moving target": JumpScenario(YAW_JUMP, target_x=0.8, target_speed=0.5),
    "yaw, walking bystander": JumpScenario(YAW_JUMP, spread_frame_count=3, has_bystander=True),
    "yaw, blur": JumpScenario(YAW_JUMP, blur_size=9),
    "half a turn, walking target": JumpScenario((0, 0, np.pi), target_speed=1.0),
    "forward": JumpScenario(FORWARD_JUMP),
    "backward, plain walls": JumpScenario(BACKWARD_JUMP, has_plain_walls=True),
    "backward over ten frames": JumpScenario(BACKWARD_JUMP, spread_frame_count=10),
    "sideways over two frames": JumpScenario((0, 2.5, 0), spread_frame_count=2),
    "short, near target": JumpScenario((-0.14, 0, 0), target_x=1.6, has_plain_walls=True),
    "small clock step": JumpScenario(clock_step=-0.3),
    "simulator reset": JumpScenario(clock_step=-100.6, teleport=(-1.5, 0, 0)),
    "teleport with wrong odometry": JumpScenario((-3, 0, 0), teleport=(1, 0, 0)),
}


def assert_jump_is_harmless(outcome, max_velocity_error=MAX_VELOCITY_ERROR):
    assert outcome.missed_indices == outcome.unlocalized_indices == []
    assert outcome.max_velocity_error < max_velocity_error
    assert outcome.jump_count == 1


@pytest.mark.parametrize("name", SCENARIOS)
def test_jump_costs_no_frame_and_gives_no_false_velocity(name):
    assert_jump_is_harmless(SCENARIOS[name].run())


def test_yaw_jump_is_harmless_without_depth():
    assert_jump_is_harmless(JumpScenario(YAW_JUMP, has_depth=False).run(), max_velocity_error=0.3)


def test_teleport_that_tf_reports_correctly_resets_the_range():
    outcome = JumpScenario(teleport=(-1.5, 0, 0)).run()
    assert_jump_is_harmless(outcome, max_velocity_error=0.2)


@pytest.mark.parametrize(
    ("name", "delay_frame_count"), [("yaw", 1), ("yaw", 3), ("sideways over two frames", 2)]
)
def test_jump_is_harmless_if_tf_is_late_and_extrapolated(name, delay_frame_count):
    assert_jump_is_harmless(SCENARIOS[name].run(delay_frame_count))


@pytest.mark.parametrize(
    ("scenario", "delay_frame_count"),
    [
        (JumpScenario(YAW_JUMP), 0),
        (JumpScenario(BACKWARD_JUMP), 0),
        (JumpScenario(BACKWARD_JUMP), 2),
        (JumpScenario(clock_step=-5.0), 0),
    ],
)
def test_jump_during_an_occlusion_does_not_delay_the_reacquisition(scenario, delay_frame_count):
    outcome = replace(scenario, hidden_indices=HIDDEN_INDICES).run(delay_frame_count)
    # Also without a jump, the tracker confirms the target in the second frame.
    assert outcome.missed_indices == outcome.unlocalized_indices == [HIDDEN_INDICES.stop]
    assert outcome.max_velocity_error < MAX_VELOCITY_ERROR


def test_jump_during_a_gap_in_tf_does_not_lose_the_target():
    captures = list(JumpScenario(BACKWARD_JUMP, linear_speed=0.0).render_captures())
    before, after = captures[0], captures[-1]
    poses = [before.camera_pose] * 5 + [None] * 25 + [after.camera_pose] * 5
    pipeline = Pipeline([Roi(before.true_box)])
    for index, pose in enumerate(poses):
        inputs = FrameInputs(before.image, 1 + index * STEP_DURATION, before.depth_mm, CAMERA, pose)
        result = pipeline.process(inputs)
        assert result.tracks[0].estimate.seen
    assert np.linalg.norm(result.localized_targets["1"].state.velocity) < MAX_VELOCITY_ERROR


def measure_floor_ranges(**jump):
    camera, base = RgbdCamera(CAMERA), MobileBase()
    target = Billboard(make_object_texture(0), 3.0, 0.0, height=0.8, elevation=0.4 - CAMERA_HEIGHT)
    pipeline, ranges = Pipeline([Roi(camera.project_billboard(base, target))]), []
    for index in range(25):
        floor_pose = compute_camera_pose(base)
        if index >= 8:
            floor_pose = make_planar_pose(**jump).compose(floor_pose)
        image, _ = camera.render_images(base, [target])
        inputs = FrameInputs(image, 1 + index * STEP_DURATION, camera=CAMERA, floor_pose=floor_pose)
        ranges.append(pipeline.process(inputs).localized_targets["1"].measurement.range.z)
    return ranges


@pytest.mark.parametrize("jump", [{"yaw": 0.25}, {"x": 2.5}, {"z": -0.3}], ids=str)
def test_jump_of_the_floor_frame_does_not_change_the_range(jump):
    assert measure_floor_ranges(**jump) == pytest.approx(measure_floor_ranges(), rel=0.05)


def check_headings(headings, draw_image, target_boxes=()):
    """Return the set of `Continuity` values for a camera that really has these headings."""
    camera, detector, continuities = RgbdCamera(CAMERA), PoseJumpDetector(), set()
    for index, heading in enumerate(headings):
        base = MobileBase(heading=heading)
        image = draw_image(camera.render_images(base, [])[0])
        thumbnail = Thumbnail(image, CAMERA, None, target_boxes)
        check = detector.check_pose(index * STEP_DURATION, compute_camera_pose(base), thumbnail)
        continuities.add(check.continuity)
    return continuities


def cover_with_object(image):
    """An object that is not a target moves with the camera, and covers 60% of the image."""
    image[48:, 40:280] = make_room_texture(1, (240, 192))
    return image


def draw_vignetted_wall(image):
    v, u = np.mgrid[-1:1:240j, -1:1:320j]
    return (200 - 60 * (u * u + v * v) + image[..., 0] % 4).astype(np.uint8)


@pytest.mark.parametrize(
    "draw_image",
    [np.copy, cover_with_object, draw_vignetted_wall, lambda image: cv2.blur(image, (40, 1))],
    ids=["sharp", "large object", "plain wall", "blur"],
)
def test_real_abrupt_rotation_is_no_jump(draw_image):
    headings = [0, 0, 0, 0.25, 0.25, 0, -0.1, -0.2, -0.2, 0.2, 0.25]
    assert check_headings(headings, draw_image) == {Continuity.CONTINUOUS}


def test_following_a_large_target_along_a_plain_wall_is_no_jump():
    def draw_image(image):
        return cover_with_object(cv2.cvtColor(draw_vignetted_wall(image), cv2.COLOR_GRAY2BGR))

    headings = np.cumsum([0, 0, 0.03, 0.06, 0.09, 0.09, 0.05, 0.01, -0.03])
    target_box = RgbdCamera(CAMERA).project_billboard(MobileBase(), Billboard(None, 1, 0, 1.1))
    assert check_headings(headings, draw_image, [target_box]) == {Continuity.CONTINUOUS}


def test_speed_of_a_road_vehicle_is_accepted():
    detector = PoseJumpDetector()
    continuities = [
        detector.check_pose(time, compute_camera_pose(MobileBase(25 * time)), None).continuity
        for time in np.arange(0, 3, STEP_DURATION)
    ]
    assert set(continuities[25:]) == {Continuity.CONTINUOUS}
