"""The ground truth of a synthetic scene matches its pixels and its description."""

import itertools

import numpy as np
import pytest

from lcrst_tracker.core.box import Box
from lcrst_tracker.simulation.scenes import make_demo_scene
from lcrst_tracker.simulation.sprites import Scene, Sprite, interpolate_keyframes
from testbed.scenes import make_distractor_scene, make_multi_target_scene


def make_uniform_texture(gray_level):
    return np.full((8, 8, 3), gray_level, np.uint8)


@pytest.fixture
def occlusion_scene():
    """A white 20 x 20 target passes behind a wall and out of the image."""
    wall = Sprite(make_uniform_texture(100), lambda index: Box(60, 0, 30, 60), is_scenery=True)
    path = interpolate_keyframes({0: Box(10, 20, 20, 20), 20: Box(110, 20, 20, 20)})
    target = Sprite(make_uniform_texture(255), path)
    background = np.zeros((60, 120, 3), np.uint8)
    return Scene(background, [wall, target], frame_count=22, target_index=1, noise_amplitude=0)


def get_target_mask(scene_frame):
    return scene_frame.frame.image[..., 0] == 255


def test_visible_fraction_matches_the_pixels(occlusion_scene):
    for scene_frame in occlusion_scene:
        (fraction,) = scene_frame.visible_fractions
        assert get_target_mask(scene_frame).sum() / 20**2 == pytest.approx(fraction, abs=0.08)
        assert (scene_frame.target_box is None) == (fraction < 0.25)


def test_sprite_covers_exactly_its_box(occlusion_scene):
    rows, columns = np.nonzero(get_target_mask(occlusion_scene[0]))
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (10, 20, 29, 39)


def test_box_is_clipped_to_the_image_and_absent_after_the_last_keyframe(occlusion_scene):
    assert occlusion_scene[20].target_box == (110, 20, 10, 20)
    assert occlusion_scene[-1].target_box is None


def test_demo_target_grows_passes_the_distractor_and_is_briefly_occluded():
    scene_frames = list(make_demo_scene())
    assert scene_frames[-1].target_box.area > 2 * scene_frames[0].target_box.area
    assert any(
        scene_frame.target_box.iou(distractor_box) > 0.1
        for scene_frame in scene_frames
        for distractor_box in scene_frame.distractor_boxes
        if scene_frame.target_box is not None
    )
    assert 5 <= sum(scene_frame.target_box is None for scene_frame in scene_frames) <= 30
    assert min(scene_frame.visible_fractions[0] for scene_frame in scene_frames) == 0


def test_demo_scene_is_deterministic():
    assert np.array_equal(make_demo_scene()[7].frame.image, make_demo_scene()[7].frame.image)


@pytest.mark.parametrize("seed", range(8))
def test_distractor_is_visible_only_while_the_target_is_not(seed):
    scene_frames = list(make_distractor_scene(seed))
    target_fractions, distractor_fractions = np.transpose(
        [scene_frame.visible_fractions for scene_frame in scene_frames]
    )
    assert not np.any((target_fractions > 0) & (distractor_fractions > 0))
    assert sum(bool(scene_frame.distractor_boxes) for scene_frame in scene_frames) > 30
    assert min(target_fractions[0], target_fractions[-1]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("target_count", "width", "height"), [(1, 320, 240), (10, 640, 480), (64, 1920, 1080)]
)
def test_multiple_targets_stay_fully_visible(target_count, width, height):
    scene = make_multi_target_scene(target_count, (width, height))
    for scene_frame in itertools.islice(scene, 0, None, 30):
        assert scene_frame.visible_fractions == pytest.approx([1] * target_count)
        assert scene_frame.frame.image.shape == (height, width, 3)
