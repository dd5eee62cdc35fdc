"""lcrst-reid on real people, alone and in the pipeline."""

import time

import pytest
from people_scenes import make_frame, read_room_scene, read_stranger_image

from lcrst_tracker import FrameInputs, Pipeline, Roi, create_tracker
from lcrst_tracker.simulation.scenes import make_demo_scene

MIN_IOU = 0.6


def track_images(tracker, box, images):
    tracker.init(images[0], box)
    return [tracker.update(image) for image in images[1:]]


def test_stranger_at_the_targets_position_is_rejected_and_the_target_is_reidentified(
    data, reid_weights
):
    scene = read_room_scene(data)
    images = [image for image, _ in scene]
    stranger_images = [read_stranger_image(data, scene[39][1], images[0].shape)] * 30
    tracker = create_tracker("lcrst-reid", weights=reid_weights)
    estimates = track_images(tracker, scene[0][1], images[:40] + stranger_images + images[40:])

    for estimate, (_, box) in zip(estimates[:39], scene[1:40], strict=True):
        assert estimate.seen and estimate.box.iou(box) > MIN_IOU
    assert not any(estimate.seen for estimate in estimates[45:69])
    assert all(estimate.reason for estimate in estimates if not estimate.seen)
    assert estimates[-1].seen and estimates[-1].box.iou(scene[-1][1]) > MIN_IOU


def test_target_that_is_no_person_is_tracked_as_by_lcrst_nano(reid_weights):
    scene = make_demo_scene(size=(320, 240))
    images = [scene[index].frame.image for index in range(15)]
    reid_estimates, nano_estimates = (
        track_images(create_tracker(name, weights=reid_weights), scene[0].target_box, images)
        for name in ("lcrst-reid", "lcrst-nano")
    )
    for actual, expected in zip(reid_estimates, nano_estimates, strict=True):
        assert actual.state is expected.state
        assert actual.box == pytest.approx(expected.box, abs=0.01)


def run_pipeline(pipeline, scene, delay=0.0):
    results = []
    for index, (image, _) in enumerate(scene):
        results.append(pipeline.process(FrameInputs(make_frame(image, index))))
        time.sleep(delay)
    return results


def test_offline_results_are_deterministic(data, reid_weights):
    scene = read_room_scene(data)[:12]
    pipelines = [
        Pipeline([Roi(scene[0][1])], tracker="lcrst-reid", weights=reid_weights) for _ in range(2)
    ]
    first, second = (
        [result.tracks[0].estimate for result in run_pipeline(pipeline, scene, delay)]
        for pipeline, delay in zip(pipelines, (0.0, 0.02), strict=True)
    )
    assert first == second


def test_background_detections_keep_their_own_stamp_and_a_stable_id(data, reid_weights):
    scene = read_room_scene(data)
    pipeline = Pipeline(
        [Roi(scene[0][1])], tracker="lcrst-reid", weights=reid_weights, detect_in_background=True
    )
    results = run_pipeline(pipeline, scene, delay=0.02)
    box_by_stamp = {
        result.frame.stamp: box for result, (_, box) in zip(results, scene, strict=True)
    }
    person_ids = []
    for result in results:
        if detection_set := result.scene_detections:
            assert detection_set.stamp < result.frame.stamp
            box = box_by_stamp[detection_set.stamp]
            person_ids += [
                item.id for item in detection_set.detections if item.box.iou(box) > MIN_IOU
            ]
    assert len(person_ids) >= 2 and len(set(person_ids)) == 1
    assert results[-1].tracks[0].estimate.box.iou(scene[-1][1]) > MIN_IOU
