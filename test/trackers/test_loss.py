"""Detection of a target's loss, and its re-detection."""

from itertools import islice
from typing import NamedTuple

import numpy as np
import pytest

from lcrst_tracker import Box, Estimate, State, create_tracker
from lcrst_tracker.core.priors import DepthGateResult, TrackingPriors
from lcrst_tracker.evaluation.sequences import find_sequences
from lcrst_tracker.simulation.sprites import Scene, Sprite, interpolate_keyframes
from lcrst_tracker.simulation.textures import (
    make_object_texture,
    make_pillar_texture,
    make_room_texture,
)
from testbed.inpainting import PatchInpainter
from testbed.scenes import make_distractor_scene, make_multi_target_scene

IMAGE_SIZE = (400, 300)
PILLAR_BOX = Box(200, 0, 80, 300)


class TrackedFrame(NamedTuple):
    estimate: Estimate
    truth_box: Box | None
    visible_fraction: float


@pytest.fixture(params=["lcrst", "psc"])
def tracker(request):
    return create_tracker(request.param)


def make_box(center_x, center_y, side=48):
    return Box.from_center(center_x, center_y, side, side)


def make_path(centers_by_frame_index):
    boxes = {index: make_box(*center) for index, center in centers_by_frame_index.items()}
    return interpolate_keyframes(boxes)


def make_scene(frame_count, *paths, occluder_box=None):
    """Return a scene with one identical object on each path. The first is the target."""
    sprites = [Sprite(make_pillar_texture(), lambda index: occluder_box, is_scenery=True)]
    sprites += [Sprite(make_object_texture(1), path) for path in paths]
    return Scene(make_room_texture(1, IMAGE_SIZE), sprites, frame_count, target_index=1)


def track_scene(tracker, scene):
    """Return a `TrackedFrame` for each frame after the first."""
    first, *later = scene
    tracker.init(first.frame.image, first.target_box, first.frame.seconds)
    return [
        TrackedFrame(
            tracker.update(scene_frame.frame.image, scene_frame.frame.seconds),
            scene_frame.target_box,
            scene_frame.visible_fractions[0],
        )
        for scene_frame in later
    ]


def find_false_positives(results):
    """Return the indices of the frames that report an invisible target, or a box off the target."""
    return [
        index
        for index, (estimate, truth_box, visible_fraction) in enumerate(results, start=1)
        if estimate.seen
        and (estimate.box.iou(truth_box) < 0.25 if truth_box else visible_fraction == 0)
    ]


def is_on_target(estimate, truth_box, min_iou):
    return estimate.seen and estimate.box.iou(truth_box) > min_iou


def ends_on_target(results):
    return is_on_target(results[-1].estimate, results[-1].truth_box, min_iou=0.6)


@pytest.mark.parametrize("intensity", [0, 128, 255])
def test_uniform_frames_cause_coasting_then_loss_and_the_target_is_reacquired(tracker, intensity):
    [scene_frame] = make_scene(1, lambda index: make_box(200, 150))
    image, box = scene_frame.frame.image, scene_frame.target_box
    uniform_image = np.full_like(image, intensity)
    tracker.init(image, box, 0.0)
    states = [tracker.update(uniform_image, 0.2 * index).state for index in range(1, 6)]
    assert states == [State.COASTING] * 2 + [State.LOST] * 3
    estimates = [tracker.update(image, 1 + 0.03 * index) for index in range(1, 6)]
    assert not estimates[0].seen
    assert is_on_target(estimates[-1], box, min_iou=0.8)


def test_loss_reason_gives_its_values_and_is_constant_until_reacquisition():
    [scene_frame] = make_scene(1, lambda index: make_box(200, 150))
    image, tracker = scene_frame.frame.image, create_tracker()
    tracker.init(image, scene_frame.target_box)
    [reason] = {tracker.update(np.zeros_like(image)).reason for _ in range(5)}
    assert reason.startswith("no image contrast") and "is 0.0 (limit 1.5)" in reason
    estimates = [tracker.update(image) for _ in range(5)]
    first_reason, *later_reasons = [estimate.reason for estimate in estimates if estimate.seen]
    assert first_reason.startswith("re-detected at the predicted position: verifier logit")
    assert set(later_reasons) == {""}


@pytest.mark.parametrize("intensity", [0, 255])
def test_target_initialized_on_a_uniform_frame_is_never_tracked(tracker, intensity):
    image = np.full((120, 160), intensity, np.uint8)
    tracker.init(image, (50, 40, 30, 30))
    assert not any(tracker.update(image).seen for _ in range(10))


@pytest.mark.parametrize("exit_position", [(-60, 150), (460, 150), (200, -60), (200, 360)])
def test_target_that_leaves_the_image_is_lost_and_redetected_elsewhere(tracker, exit_position):
    exit_path = make_path({0: (200, 150), 35: exit_position})

    def get_box(index):
        return exit_path(min(index, 35)) if index < 60 else make_box(330, 70, side=56)

    results = track_scene(tracker, make_scene(90, get_box))
    assert not find_false_positives(results)
    assert results[55].estimate.state is State.LOST
    assert results[55].estimate.score < 0.2
    assert ends_on_target(results)


@pytest.mark.parametrize(
    ("dt", "expected_displacement", "tolerance"), [(0.03, 2.7, 1), (0.1, 9, 2.5)]
)
def test_coasting_uses_the_time_between_stamps(tracker, dt, expected_displacement, tolerance):
    scene = make_scene(20, lambda index: make_box(100 + 3 * index, 150))
    estimates = [result.estimate for result in track_scene(tracker, scene)]
    # The box is refined in every second frame, so the velocity of one frame is noisy.
    velocity = np.mean([estimate.velocity for estimate in estimates[-6:]], axis=0)
    assert velocity == pytest.approx((90, 0), abs=10)

    last_frame = scene[-1].frame
    coasting_estimate = tracker.update(np.zeros_like(last_frame.image), last_frame.seconds + dt)
    displacement = coasting_estimate.box.x - estimates[-1].box.x
    assert displacement == pytest.approx(expected_displacement, abs=tolerance)


def test_partially_occluded_target_stays_tracked_and_is_flagged(tracker):
    path = make_path({0: (120, 150), 25: (195, 150), 50: (195, 150), 75: (120, 150)})
    results = track_scene(tracker, make_scene(75, path, occluder_box=PILLAR_BOX))
    assert all(is_on_target(result.estimate, result.truth_box, min_iou=0.7) for result in results)
    assert all(result.estimate.partly_hidden for result in results[26:48])
    unoccluded_results = [result for result in results if result.visible_fraction == 1]
    assert not any(result.estimate.partly_hidden for result in unoccluded_results)


def test_occluder_is_not_learned(tracker):
    path = make_path({0: (120, 150), 60: (240, 150), 120: (240, 150), 160: (340, 150)})
    results = track_scene(tracker, make_scene(160, path, occluder_box=PILLAR_BOX))
    assert not find_false_positives(results)
    assert ends_on_target(results)


@pytest.mark.parametrize("seed", range(2))
def test_similar_distractor_is_not_redetected_as_the_target(tracker, seed):
    results = track_scene(tracker, make_distractor_scene(seed))
    assert not find_false_positives(results)
    assert ends_on_target(results)


def test_identical_distractor_that_was_visible_with_the_target_is_rejected(tracker):
    def get_target_box(index):
        return None if 50 <= index < 105 else make_box(90, 110)

    distractor_path = make_path({0: (310, 200), 130: (290, 120)})
    results = track_scene(tracker, make_scene(130, get_target_box, distractor_path))
    assert not find_false_positives(results)
    assert ends_on_target(results)


def test_ten_targets_are_tracked_with_lengthened_update_intervals():
    first, *later = make_multi_target_scene(10, frame_count=40)
    boxes, trackers = first.boxes, [create_tracker() for _ in range(10)]
    for tracker, box in zip(trackers, boxes, strict=True):
        tracker.init(first.frame.image, box)
    for scene_frame in later:
        estimates = [
            tracker.update(scene_frame.frame.image, others=boxes[:index] + boxes[index + 1 :])
            for index, tracker in enumerate(trackers)
        ]
        boxes = [estimate.box for estimate in estimates]
        for estimate, truth_box in zip(estimates, scene_frame.boxes, strict=True):
            assert is_on_target(estimate, truth_box, min_iou=0.7)


def find_detections_after_removal(sequence):
    """Track for 30 frames, then inpaint the target while depth still matches its position.

    Returns whether the target is reported at that position, for each of 15 more frames.
    """
    first, *later = islice(sequence.iter_frames(), 31)
    target_id, first_box = next(iter(first.truth_boxes.items()))
    tracker = create_tracker("lcrst")
    tracker.init(first.frame.image, first_box)
    for annotated in later:
        tracker.update(annotated.frame.image)
    last_box = later[-1].truth_boxes[target_id]
    image = PatchInpainter().inpaint_boxes(later[-1].frame.image.copy(), [last_box])

    def classify_depth(box, is_continuous):
        if box.iou(last_box) > 0.4:
            return DepthGateResult.AT_STATIC_POSITION
        return DepthGateResult.NO_CONFLICT

    priors = TrackingPriors(depth_gate=classify_depth)
    estimates = [tracker.update(image, hints=priors) for _ in range(15)]
    return [is_on_target(estimate, last_box, min_iou=0.4) for estimate in estimates]


def test_removed_flat_target_is_not_tracked_although_depth_is_unchanged(data):
    sequences = find_sequences([data / "short"])[::2]
    assert np.mean([find_detections_after_removal(sequence) for sequence in sequences]) < 0.02
