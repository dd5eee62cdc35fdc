"""Range from one camera, also when the box covers only part of the target or fails to grow."""

from contextlib import suppress

import numpy as np
import pytest

from lcrst_tracker import Box, CameraModel, FrameInputs, Pipeline, Roi
from lcrst_tracker.camera.rigid_transform import BODY_FROM_OPTICAL
from lcrst_tracker.core.errors import RangeUnavailableError
from lcrst_tracker.localization.errors import RangeErrorCause
from lcrst_tracker.localization.floor_range import estimate_floor_range
from lcrst_tracker.localization.monocular_range import MonocularRangeEstimator
from lcrst_tracker.localization.range import NormalizedBoxSize
from lcrst_tracker.simulation.sprites import Scene, Sprite, interpolate_keyframes
from lcrst_tracker.simulation.textures import (
    make_object_texture,
    make_pillar_texture,
    make_room_texture,
)
from testbed.robot import CAMERA_HEIGHT, Billboard, MobileBase, RgbdCamera, TiltedRgbdCamera
from testbed.textures import make_person_texture

CAMERA = CameraModel(320, 240, fx=300.0, fy=300.0, cx=160.0, cy=120.0)
INITIAL_BOX = Box(130, 60, 60, 60)
TARGET_HEIGHT = 0.5  # meters
TARGET_RANGE = 2.5  # meters, implied by the three constants above
WALL_BOX = Box(0, 140, 320, 100)
PERSON_HEIGHT = 1.75


def measure_range(estimator, image, box, camera=CAMERA, is_partially_occluded=False):
    box_size = NormalizedBoxSize.from_box(box, camera)
    return estimator.measure_range(image, box, box_size, is_partially_occluded)


def measure_first_range(box, is_partially_occluded=False):
    camera = CameraModel(640, 480, fx=500.0, fy=520.0, cx=320.0, cy=240.0)
    estimator, image = MonocularRangeEstimator(real_height=1.7), np.zeros((480, 640), np.uint8)
    return measure_range(estimator, image, box, camera, is_partially_occluded)


def make_sinking_scene(wall_box, frame_count):
    """Return a scene in which the target sinks behind a wall or out of the image, and its path."""
    final_y = CAMERA.height if wall_box is None else wall_box.y
    path = interpolate_keyframes({0: INITIAL_BOX, 70: INITIAL_BOX._replace(y=final_y)})
    sprites = [
        Sprite(make_pillar_texture(), lambda index: wall_box, is_scenery=True),
        Sprite(make_object_texture(2), path),
    ]
    return Scene(make_room_texture(1, (320, 240)), sprites, frame_count, target_index=1), path


def make_person(x, y):
    return Billboard(make_person_texture(), x, y, PERSON_HEIGHT, aspect_ratio=1 / 3)


def test_first_range_is_real_height_over_normalized_box_height():
    assert measure_first_range(Box(50, 30, 80, 520 * 1.7 / 4)).z == pytest.approx(4)


@pytest.mark.parametrize(
    ("x", "y", "is_partially_occluded"),
    [(200, 120, True), (1, 100, False), (539, 100, False), (200, -20, False), (200, 279, False)],
    ids=["occluded", "left", "right", "top", "bottom"],
)
def test_occluded_or_truncated_box_gives_no_first_range(x, y, is_partially_occluded):
    with pytest.raises(RangeUnavailableError) as raised:
        measure_first_range(Box(x, y, 100, 200), is_partially_occluded)
    assert raised.value.cause is RangeErrorCause.NO_COMPLETE_BOX


@pytest.mark.parametrize("wall_box", [None, WALL_BOX], ids=["edge", "wall"])
def test_range_does_not_increase_while_the_target_sinks_out_of_view(wall_box):
    scene, _ = make_sinking_scene(wall_box, frame_count=70)
    pipeline = Pipeline([Roi(INITIAL_BOX, real_height=TARGET_HEIGHT)])
    ranges = {}
    for frame_index, scene_frame in enumerate(scene):
        result = pipeline.process(FrameInputs(scene_frame.frame, camera=CAMERA))
        for target in result.localized_targets.values():
            ranges[frame_index] = target.measurement.range.z
            assert scene_frame.target_box is not None
    assert set(range(15)) <= set(ranges)
    assert 0.8 * TARGET_RANGE < min(ranges.values()) <= max(ranges.values()) < 1.1 * TARGET_RANGE


def test_range_does_not_increase_if_the_box_shrinks_to_the_part_above_a_wall():
    scene, path = make_sinking_scene(WALL_BOX, frame_count=55)
    estimator, ranges = MonocularRangeEstimator(TARGET_HEIGHT), []
    for frame_index, scene_frame in enumerate(scene):
        box = path(frame_index).intersection(Box(0, 0, CAMERA.width, WALL_BOX.y))
        with suppress(RangeUnavailableError):
            ranges.append(measure_range(estimator, scene_frame.frame.image, box).z)
    assert box.height < INITIAL_BOX.height / 3
    assert len(ranges) > 35
    assert max(ranges) < 1.3 * TARGET_RANGE


@pytest.mark.parametrize("margin_px", [0, 3, 8])
def test_real_height_is_ignored_for_a_roi_near_the_top_and_bottom_edges(margin_px):
    person, rgbd_camera = make_person(1.2, 0.0), RgbdCamera(CAMERA)
    region = Box(0, margin_px, CAMERA.width, CAMERA.height - 2 * margin_px)
    box = rgbd_camera.project_billboard(MobileBase(), person).intersection(region)
    pipeline = Pipeline([Roi(box, id="person", real_height=PERSON_HEIGHT)])
    for frame_index in range(25):
        image, _ = rgbd_camera.render_images(MobileBase(x=-frame_index / 15), [person])
        result = pipeline.process(FrameInputs(image, stamp=(frame_index + 1) / 15, camera=CAMERA))
        assert not result.localized_targets
    assert "top or bottom edge" in str(pipeline.get_range_status().ranges["person"])


@pytest.mark.parametrize("height_fraction", [1.0, 0.3], ids=["whole person", "plain coat"])
@pytest.mark.parametrize("growth_exponent", [0.0, 0.5, 1.0])
def test_range_decreases_during_an_approach_even_if_the_box_does_not_grow(
    height_fraction, growth_exponent
):
    person, rgbd_camera = make_person(4.0, 0.2), RgbdCamera(CAMERA)
    estimator, relative_errors = MonocularRangeEstimator(PERSON_HEIGHT * height_fraction), []
    first_box = rgbd_camera.project_billboard(MobileBase(), person)
    for base_x in np.r_[np.arange(0, 2.4, 0.08), np.full(100, 2.4)]:
        base = MobileBase(x=base_x)
        true_box = rgbd_camera.project_billboard(base, person)
        center_x, center_y = true_box.center
        if height_fraction < 1:
            center_y -= 0.15 * true_box.height  # on the coat
        scale = (true_box.height / first_box.height) ** growth_exponent
        width = scale * first_box.width * height_fraction**0.4
        height = scale * first_box.height * height_fraction
        box = Box.from_center(center_x, center_y, width, height)
        image, _ = rgbd_camera.render_images(base, [person])
        measured = measure_range(estimator, image, box.clip_to_image(CAMERA.width, CAMERA.height))
        relative_errors.append(measured.z / (person.x - base.x) - 1)
    assert np.abs(relative_errors).max() < 0.2
    assert (measured.sigma / measured.z > 0.4) == (growth_exponent == 0)


@pytest.mark.parametrize("tilt", [0, 0.3])
def test_floor_gives_the_range_of_a_standing_target_below_the_horizon(tilt):
    camera = CameraModel.from_fov(320, 240, np.radians(70))
    rgbd_camera = TiltedRgbdCamera(camera, tilt)
    target = Billboard(texture=None, x=2.5, y=0.4, height=0.8, elevation=-0.2)
    box = rgbd_camera.project_billboard(MobileBase(), target)
    floor_pose = BODY_FROM_OPTICAL.compose(rgbd_camera.level_from_tilted)._replace(
        translation=np.array([0, 0, CAMERA_HEIGHT])
    )
    z = estimate_floor_range(camera, box, floor_pose).z
    x, _, _ = floor_pose.transform_point(z * np.array([*camera.unproject_pixel(*box.center), 1]))
    assert x == pytest.approx(target.x, abs=0.01)
    assert estimate_floor_range(camera, box._replace(y=-box.height), floor_pose) is None
