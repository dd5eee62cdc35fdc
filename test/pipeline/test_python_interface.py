"""The documented `Pipeline` interface, with the default tracker."""

import re
from pathlib import Path

import numpy as np
import pytest

from lcrst_tracker import (
    Box,
    CameraModel,
    Detection,
    FrameInputs,
    InputError,
    Memory,
    Pipeline,
    RigidTransform,
    Roi,
    create_tracker,
)
from lcrst_tracker.simulation.sprites import Scene, Sprite, interpolate_keyframes
from lcrst_tracker.simulation.textures import make_object_texture, make_room_texture

IMAGE_SIZE = 320, 240
FOCAL_LENGTH = 250.0
CAMERA = CameraModel(*IMAGE_SIZE, FOCAL_LENGTH, FOCAL_LENGTH, 160.0, 120.0)


@pytest.fixture(scope="module")
def scene():
    """The target moves to the right by 2 pixels per frame, at 30 Hz."""
    sprite = Sprite(make_object_texture(1), lambda index: Box(80 + 2 * index, 60, 50, 50))
    return list(Scene(make_room_texture(0, IMAGE_SIZE), [sprite], 20))


def render_depth(box, target_depth=2.0, wall_depth=5.0):
    depth = np.full(IMAGE_SIZE[::-1], wall_depth, np.float32)
    x, y, width, height = map(round, box)
    depth[y : y + height, x : x + width] = target_depth
    return depth


def test_pipeline_with_one_target_equals_the_single_target_interface(scene):
    tracker = create_tracker("lcrst")
    pipeline = Pipeline([Roi(scene[0].target_box)], tracker="lcrst")
    tracker.init(scene[0].frame.image, scene[0].target_box, 0.0)
    pipeline.process(FrameInputs(scene[0].frame.image, stamp=0.0))
    for index, item in enumerate(scene[1:], 1):
        (track,) = pipeline.process(FrameInputs(item.frame.image, stamp=index / 16)).tracks
        assert track.estimate.box == pytest.approx(tracker.update(item.frame.image, index / 16).box)


@pytest.mark.parametrize("has_stamps", [True, False])
@pytest.mark.parametrize("in_millimeters", [True, False])
def test_depth_and_camera_pose_give_the_position_in_the_fixed_frame(
    scene, in_millimeters, has_stamps
):
    camera_pose = RigidTransform.from_quaternion((1.0, 2.0, 0.5), (-0.5, 0.5, -0.5, 0.5))
    pipeline = Pipeline([Roi(scene[0].target_box, "toy")])
    for item in scene:
        depth = render_depth(item.target_box)
        inputs = FrameInputs(
            item.frame.image,
            stamp=item.frame.seconds if has_stamps else None,
            depth=(depth * 1000).astype(np.uint16) if in_millimeters else depth,
            camera=CAMERA,
            camera_pose=camera_pose,
        )
        target = pipeline.process(inputs).localized_targets["toy"]
        right, down = (np.array(item.target_box.center) - (160, 120)) * 2.0 / FOCAL_LENGTH
        expected_position = 1.0 + 2.0, 2.0 - right, 0.5 - down
        assert target.measurement.range.z == pytest.approx(2.0)
        assert target.measurement.position == pytest.approx(expected_position, abs=0.05)
    assert target.state.position == pytest.approx(expected_position, abs=0.05)
    expected_velocity = 0.0, -2 * 30 * 2.0 / FOCAL_LENGTH, 0.0
    assert target.state.velocity == pytest.approx(expected_velocity, abs=0.1)


def test_detections_start_a_target(scene):
    pipeline = Pipeline(detector_enabled=True)
    detection = Detection(tuple(scene[0].target_box), "toy", 0.9)
    assert pipeline.process(FrameInputs(scene[0].frame.image, detections=[detection])).tracks == []
    (track,) = pipeline.process(FrameInputs(scene[1].frame.image)).tracks
    assert track.label == "toy"
    assert track.estimate.box.iou(scene[1].target_box) > 0.7


def test_saved_target_is_found_by_another_pipeline(scene):
    first_pipeline = Pipeline([Roi(scene[0].target_box, "a", "toy")])
    for item in scene:
        first_pipeline.process(FrameInputs(item.frame.image))
    memory = Memory.from_bytes(first_pipeline.save_target("a").to_bytes())
    second_pipeline = Pipeline([Roi.from_memory(memory)])
    for item in [*scene, *reversed(scene), *scene]:
        (track,) = second_pipeline.process(FrameInputs(item.frame.image)).tracks
    assert track.label == "toy" and track.estimate.seen
    assert track.estimate.box.iou(scene[-1].target_box) > 0.5


@pytest.mark.parametrize(
    ("invalid_inputs", "expected_message"),
    [
        ({"image": np.zeros((240, 320), np.float32)}, "uint8"),
        ({"stamp": float("nan")}, "stamp"),
        ({"depth": np.zeros((240, 320), np.uint8)}, "uint16"),
        ({"camera": CameraModel.from_fov(640, 480, 1.0)}, "640 x 480"),
        ({"detections": []}, "detector_enabled"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(scene, invalid_inputs, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Pipeline().process(FrameInputs(**{"image": scene[0].frame.image, **invalid_inputs}))


def test_examples_in_the_manual_run(scene):
    page = (Path(__file__).parents[2] / "docs" / "python-interface.md").read_text()
    box = scene[0].target_box
    variables = dict(zip("xywh", box, strict=True))
    variables["image"] = scene[0].frame.image
    variables["frames"] = [
        (item.frame.image, render_depth(item.target_box), item.frame.seconds) for item in scene
    ]
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, variables)
    assert variables["estimate"].box.iou(box) > 0.8
    assert variables["z"] == pytest.approx(2.0)


@pytest.mark.parametrize("seed", range(4))
def test_target_that_moves_behind_an_identical_object_does_not_take_it_over(seed):
    front_path = interpolate_keyframes({0: Box(200, 90, 50, 50), 89: Box(190, 100, 50, 50)})
    rear_path = interpolate_keyframes(
        {0: Box(40, 100, 44, 44), 45: Box(198, 98, 44, 44), 89: Box(193, 103, 44, 44)}
    )
    sprites = [Sprite(make_object_texture(seed), path) for path in (front_path, rear_path)]
    scene = Scene(make_room_texture(seed, IMAGE_SIZE), sprites, 90)
    pipeline = Pipeline(map(Roi, scene[0].boxes))
    results = [pipeline.process(FrameInputs(item.frame)) for item in scene]
    for index in range(50, 90):
        tracked = [track for track in results[index].tracks if track.estimate.seen]
        assert [track.id for track in tracked] == ["1"]
        assert tracked[0].estimate.box.iou(front_path(index)) > 0.5


@pytest.mark.parametrize("seed", range(4))
def test_any_box_on_any_image_is_rejected_or_tracked_with_finite_values(seed):
    rng = np.random.default_rng(seed)
    accepted_count = 0
    for _ in range(15):
        width, height = np.exp(rng.uniform(0, 6.5, 2)).astype(int)
        shape = (height, width, 3)[: rng.integers(2, 4)]
        image = rng.integers(256, size=shape, dtype=np.uint8)
        box = Box(*rng.uniform([-0.5, -0.5, 0, 0], [0.7, 0.7, 2, 2]) * ([width, height] * 2))
        pipeline = Pipeline()
        pipeline.process(FrameInputs(image))
        clipped_box = box.clip_to_image(width, height)
        if min(clipped_box.width, clipped_box.height) < 4:
            with pytest.raises(InputError):
                pipeline.start_targets([Roi(box)])
            continue
        pipeline.start_targets([Roi(box)])
        accepted_count += 1
        for shift in (1, 2, 50):
            result = pipeline.process(FrameInputs(np.roll(image, shift, axis=1)))
            assert result.events == []
            estimate = result.tracks[0].estimate
            assert np.isfinite([*estimate.box, *estimate.velocity]).all()
            assert 0 <= estimate.score <= 1
    assert accepted_count > 0
