"""A detector's boxes on generated scenes. By default they come at 2 Hz, 300 ms late."""

import numpy as np
import pytest

from lcrst_tracker import Box, Detection, FrameInputs, Pipeline, Roi
from lcrst_tracker.core.detection import DetectionSet
from lcrst_tracker.simulation.sprites import Scene, Sprite, interpolate_keyframes
from lcrst_tracker.simulation.textures import (
    make_object_texture,
    make_pillar_texture,
    make_room_texture,
)
from testbed.scenes import make_multi_target_scene

IMAGE_SIZE = 320, 240
DETECTION_INTERVAL, DETECTION_DELAY = 15, 9  # frames


def detect_toys(scene_frame, index):
    return [Detection(box, "toy", 0.9) for box in scene_frame.boxes if box]


def run_scene(scene, detect=detect_toys, rois=(), follow=False, delay=DETECTION_DELAY, **settings):
    """Return the tracks in state TRACKING of each frame by id, and the final detector status."""
    pipeline = Pipeline(detector_enabled=True, **settings)
    tracked_by_frame = []
    for index, scene_frame in enumerate(scene):
        result = pipeline.process(FrameInputs(scene_frame.frame))
        if rois and index == 0:
            pipeline.start_targets(rois, follow=follow)
        detected_index = index - delay
        if detected_index % DETECTION_INTERVAL == 0 and detected_index < len(scene):
            detected_frame = scene[detected_index]
            detections = detect(detected_frame, detected_index)
            pipeline.add_detections(DetectionSet(detected_frame.frame.stamp, detections))
        tracked_by_frame.append({track.id: track for track in result.tracks if track.estimate.seen})
    return tracked_by_frame, pipeline.get_detector_status()


def make_occlusion_scene():
    """The target is behind a pillar from about frame 35 to frame 75."""
    x_by_frame = {0: 30, 40: 135, 70: 135, 100: 250, 139: 250}
    path = interpolate_keyframes({index: Box(x, 100, 50, 50) for index, x in x_by_frame.items()})
    pillar = Sprite(make_pillar_texture(), lambda index: Box(120, 0, 80, 240), is_scenery=True)
    sprites = [pillar, Sprite(make_object_texture(1), path)]
    return Scene(make_room_texture(0, IMAGE_SIZE), sprites, 140, target_index=1)


def test_targets_start_by_class_and_score_and_keep_their_ids_between_detections():
    scene = make_multi_target_scene(4, IMAGE_SIZE, target_size=44, frame_count=90)
    rng = np.random.default_rng(0)

    def detect(scene_frame, index):
        toy, ball, chair, low_score_toy = (
            Box(*(box + rng.normal(0, 1, 4))) for box in scene_frame.boxes
        )
        detections = [
            Detection(toy, "toy", 0.9),
            Detection(toy, "ball", 0.6),  # the same object, as another class
            Detection(toy._replace(height=12), "toy", 0.6),  # a part of the same object
            Detection(ball, "ball", 0.8),
            Detection(chair, "chair", 0.9),
            Detection(low_score_toy, "toy", 0.3),
            Detection(Box(np.nan, 0, 10, 10), "toy", 0.9),
        ]
        return [detections[position] for position in rng.permutation(len(detections))]

    tracked_by_frame, status = run_scene(scene, detect, detector_classes="toy, ball")
    assert status.action_counts["started"] == 2
    assert "not finite" in status.problem
    for index in range(DETECTION_DELAY + 1, len(scene)):
        tracks = tracked_by_frame[index].values()
        assert [(track.id, track.label) for track in tracks] == [("1", "toy"), ("2", "ball")]
        for track, true_box in zip(tracks, scene[index].boxes, strict=False):
            assert track.estimate.box.iou(true_box) > 0.7
            assert not track.followed


@pytest.mark.parametrize("delay", [DETECTION_DELAY, -2])
def test_correction_is_applied_at_its_own_stamp(delay):
    scene = make_multi_target_scene(1, IMAGE_SIZE, target_size=50, frame_count=70)
    first_box = scene[0].target_box
    assert first_box.iou(scene[DETECTION_DELAY].target_box) < 0.3  # the current box cannot match
    offset_roi = Roi(first_box._replace(x=first_box.x + 9, y=first_box.y + 6), "a")
    tracked_by_frame, status = run_scene(scene, rois=[offset_roi], delay=delay)
    assert "started" not in status.action_counts
    for index in range(DETECTION_INTERVAL + 2, len(scene)):
        assert tracked_by_frame[index]["a"].estimate.box.iou(scene[index].target_box) > 0.8


@pytest.mark.parametrize("follow", [False, True])
def test_occluded_target_returns_with_its_id(follow):
    scene = make_occlusion_scene()
    rois = [Roi(scene[0].target_box, "1")] if follow else []
    tracked_by_frame, _ = run_scene(scene, rois=rois, follow=follow)
    assert not tracked_by_frame[60]
    assert set().union(*tracked_by_frame) == {"1"}
    assert tracked_by_frame[-1]["1"].followed == follow


def test_overlapping_neighbor_does_not_take_over_the_followed_target():
    def detect_neighbor(scene_frame, index):
        box = scene_frame.target_box
        return [Detection(box._replace(x=box.x + 25), "toy", 0.9)]

    scene = make_multi_target_scene(1, IMAGE_SIZE, frame_count=90)
    rois = [Roi(scene[0].target_box, "1", "toy")]
    tracked_by_frame, _ = run_scene(scene, detect_neighbor, rois, follow=True)
    assert list(tracked_by_frame[-1]) == ["1"]
    assert tracked_by_frame[-1]["1"].estimate.box.iou(scene[-1].target_box) > 0.8


def test_target_from_a_false_positive_ends_after_detector_drop_after():
    def detect(scene_frame, index):
        false_positives = [Detection(Box(10, 10, 50, 40), "toy", 0.6)] if index == 0 else []
        return detect_toys(scene_frame, index) + false_positives

    scene = make_multi_target_scene(1, IMAGE_SIZE, frame_count=75)
    tracked_by_frame, _ = run_scene(scene, detect, detector_drop_after=1.2)
    assert list(tracked_by_frame[20]) == ["1", "2"]
    assert list(tracked_by_frame[-1]) == ["1"]


@pytest.mark.parametrize(
    ("parameter", "value", "expected_start_count"),
    [("detector_max_age", 0.2, 0), ("detector_max_targets", 1, 1)],
)
def test_limit_is_enforced_and_named(parameter, value, expected_start_count):
    scene = make_multi_target_scene(2, IMAGE_SIZE, frame_count=12)
    _, status = run_scene(scene, **{parameter: value})
    assert status.action_counts.get("started", 0) == expected_start_count
    assert parameter in status.problem


def test_detection_is_followed_by_its_id_and_its_class_gives_the_height():
    scene = make_multi_target_scene(2, IMAGE_SIZE, target_size=44, frame_count=20)
    pipeline = Pipeline(
        detector_enabled=True, detector_heights={"toy": 0.3}, detector_max_targets=0
    )
    pipeline.set_follow_id("detector:8")
    for scene_frame in scene:
        first_box, second_box = scene_frame.boxes
        detections = [Detection(first_box, "toy", id="7"), Detection(second_box, "toy", id="8")]
        result = pipeline.process(FrameInputs(scene_frame.frame, detections=detections))
    (track,) = result.tracks
    assert track.followed and pipeline.follow_id == track.id
    assert track.real_height == 0.3
    assert track.estimate.box.iou(second_box) > 0.7


def test_verifier_accepts_the_right_detection_and_the_others_stay_unconfirmed():
    """In an image this large, the tracker's own search would take seconds to reach the target."""
    first_box, return_box = Box(50, 50, 30, 30), Box(1800, 980, 30, 30)
    other_box = Box(900, 500, 30, 30)

    def get_target_box(index):
        if index < 15:
            return first_box
        return return_box if index > 45 else None

    sprites = [
        Sprite(make_object_texture(1), get_target_box),
        Sprite(make_object_texture(7), lambda index: other_box),
    ]
    scene = Scene(make_room_texture(0, (1920, 1080)), sprites, 56)
    pipeline = Pipeline(detector_enabled=True)
    unconfirmed_boxes = set()
    for index, scene_frame in enumerate(scene):
        detections = None
        if index > 15 and index % 3 == 0:
            detections = [
                Detection(box, "toy") for box in (other_box, scene_frame.target_box) if box
            ]
        result = pipeline.process(FrameInputs(scene_frame.frame, detections=detections))
        if index == 0:
            pipeline.start_targets([Roi(first_box, "a", "toy")], follow=True)
        if unconfirmed := pipeline.take_unconfirmed_detections():
            unconfirmed_boxes.update((item.id, item.box) for item in unconfirmed.detections)
    assert unconfirmed_boxes == {("a", other_box)}
    estimate = result.tracks[0].estimate
    assert estimate.seen and estimate.box.iou(return_box) > 0.5
