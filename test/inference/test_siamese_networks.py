"""The third-party networks: accuracy, agreement of the runtimes, and invalid weight files."""

import shutil
from itertools import islice

import cv2
import numpy as np
import pytest

from lcrst_tracker import InputError, create_tracker
from lcrst_tracker.evaluation.sequences import find_sequences
from lcrst_tracker.inference.batching import run_batched
from lcrst_tracker.inference.loading import load_nanotrack
from lcrst_tracker.inference.runtime import OPENCV_VERSION
from lcrst_tracker.simulation.scenes import make_demo_scene
from testbed.scenes import make_multi_target_scene

HEAD_FILE = "nanotrack_head.onnx"


def track_crossing(data, name, frame_count, **settings):
    """Return the boxes and the true boxes of the sequence "Crossing", after its first frame."""
    (sequence,) = find_sequences([data / "short/Crossing"])
    first, *later_frames = islice(sequence.iter_frames(), frame_count)
    weights_directory = data / "peers" / ("lightfc" if "lightfc" in name else "nanotrackv3")
    tracker = create_tracker(name, weights=str(weights_directory), **settings)
    tracker.init(first.frame.image, first.truth_boxes[""])
    boxes = [tracker.update(annotated.frame.image).box for annotated in later_frames]
    return boxes, [annotated.truth_boxes[""] for annotated in later_frames]


@pytest.mark.parametrize("name", ["nano3", "lcrst-nano"])
def test_opencv_and_onnx_runtime_give_the_same_boxes(data, name):
    pytest.importorskip("onnxruntime")
    opencv_boxes, _ = track_crossing(data, name, 12, runtime="opencv")
    onnx_runtime_boxes, _ = track_crossing(data, name, 12, runtime="onnxruntime")
    assert np.abs(np.subtract(opencv_boxes, onnx_runtime_boxes)).max() < 0.5


@pytest.mark.parametrize("name", ["nano3", "lcrst-nano", "lightfc", "lcrst-lightfc"])
def test_network_trackers_are_accurate_on_a_real_person(data, name):
    if "lightfc" in name and OPENCV_VERSION < (5, 0):
        with pytest.raises(InputError, match="needs ONNX Runtime"):
            track_crossing(data, name, 2, runtime="opencv")
        pytest.importorskip("onnxruntime")
    boxes, true_boxes = track_crossing(data, name, 40)
    assert np.mean([box.iou(truth) for box, truth in zip(boxes, true_boxes, strict=True)]) > 0.7


def test_network_redetects_a_target_that_returns_rotated(data):
    scene = make_demo_scene(size=(320, 240))
    tracker = create_tracker("lcrst-nano", weights=str(data / "peers/nanotrackv3"))
    tracker.init(scene[0].frame.image, scene[0].target_box)
    for index in range(1, 60):
        tracker.update(scene[index].frame.image)
    image, true_box = scene[60].frame.image, scene[60].target_box
    assert not any(tracker.update(np.full_like(image, 90)).seen for _ in range(10))

    rotation = cv2.getRotationMatrix2D(true_box.center, 20, 1)
    rotated_image = cv2.warpAffine(image, rotation, (320, 240), borderMode=cv2.BORDER_REFLECT)
    estimates = [tracker.update(rotated_image) for _ in range(20)]
    assert estimates[-1].seen
    assert estimates[-1].box.iou(true_box) > 0.5


def test_targets_share_one_search_operation(data):
    scene = make_multi_target_scene(2, (320, 240))
    trackers = [create_tracker("nano3", weights=str(data / "peers/nanotrackv3")) for _ in range(2)]
    for tracker, box in zip(trackers, scene[0].boxes, strict=True):
        tracker.init(scene[0].frame.image, box)
    image = scene[1].frame.image
    first_request, second_request = (next(tracker.propose(image)) for tracker in trackers)
    assert first_request.operation == second_request.operation

    outcomes = run_batched([tracker.propose(image) for tracker in trackers])
    batched_estimates = [outcome.result.estimate for outcome in outcomes]
    assert batched_estimates == [tracker.update(image) for tracker in trackers]


def test_embeddings_do_not_depend_on_the_batch(data):
    network = load_nanotrack(str(data / "peers/nanotrackv3"), "auto")
    crops = list(np.random.default_rng(0).integers(256, size=(5, 96, 96, 3), dtype=np.uint8))
    expected = np.concatenate([network.extract_embeddings([crop]) for crop in crops])
    np.testing.assert_array_equal(network.extract_embeddings(crops), expected)


def test_invalid_weight_file_is_rejected_by_name(data, tmp_path):
    shutil.copy(data / "peers/nanotrackv3/nanotrack_backbone.onnx", tmp_path)
    valid_head = (data / "peers/nanotrackv3" / HEAD_FILE).read_bytes()
    v2_head = (data / "peers/nanotrackv2/nanotrack_head_sim.onnx").read_bytes()
    html_page, git_lfs_pointer = b"<!DOCTYPE html>", b"version https://"
    for content in (b"", html_page, valid_head[:-99], valid_head[:9999], v2_head, git_lfs_pointer):
        (tmp_path / HEAD_FILE).write_bytes(content)
        with pytest.raises(InputError, match=HEAD_FILE):
            create_tracker("lcrst-nano", weights=str(tmp_path))


def test_directory_of_another_network_is_rejected(data):
    with pytest.raises(InputError, match="must contain exactly one"):
        create_tracker("lcrst-lightfc", weights=str(data / "peers/nanotrackv3"))
