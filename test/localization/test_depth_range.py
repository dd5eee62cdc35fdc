"""Range from depth messages, in scenes with known distances."""

import struct
from functools import partial
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.core.box import Box
from lcrst_tracker.core.errors import InconsistentRangeError, InputError, RangeUnavailableError
from lcrst_tracker.io.messages.depth import depth_image_from_msg
from lcrst_tracker.localization.depth_range import DepthRangeEstimator
from lcrst_tracker.localization.errors import RangeErrorCause
from lcrst_tracker.localization.range import NormalizedBoxSize

BOX = Box(200, 120, 100, 200)
CAMERA = CameraModel(640, 480, fx=500.0, fy=520.0, cx=320.0, cy=240.0)
HEADER = SimpleNamespace(stamp=SimpleNamespace(sec=1, nanosec=0), frame_id="camera")


def make_depth(target_z=2.0, target_columns=(200, 300)):
    """Return meters: the target in front of a wall at 4 m, with 1 cm of noise."""
    meters = np.full((480, 640), 4.0, np.float32)
    meters[120:320, slice(*target_columns)] = target_z
    return meters + 0.01 * np.random.default_rng(0).standard_normal(meters.shape, np.float32)


def make_raw_msg(meters, encoding="32FC1", byte_order="<"):
    if encoding == "32FC1":
        values = meters.astype(byte_order + "f4")
    else:
        values = np.nan_to_num(meters * 1000).astype(byte_order + "u2")
    height, width = meters.shape
    return SimpleNamespace(
        header=HEADER,
        encoding=encoding,
        is_bigendian=byte_order == ">",
        height=height,
        width=width,
        step=values.strides[0],
        data=values.tobytes(),
    )


def make_compressed_msg(meters, encoding, codec="compressedDepth png"):
    """Encode as compressed_depth_image_transport does with its default parameters."""
    depth_quantization, depth_max = 100.0, 10.0
    quantization_a = depth_quantization * (depth_quantization + 1)
    quantization_b = 1 - quantization_a / depth_max
    values = quantization_a / meters + quantization_b if encoding == "32FC1" else meters * 1000
    _, png = cv2.imencode(".png", np.nan_to_num(values).astype(np.uint16))
    data = struct.pack("<iff", 0, quantization_a, quantization_b) + png.tobytes()
    return SimpleNamespace(header=HEADER, format=f"{encoding}; {codec}", data=data)


def make_truncated_msg(format_text):
    return SimpleNamespace(header=HEADER, format=format_text, data=b"123")


def make_scene_msg(target_z=2.0):
    return make_raw_msg(make_depth(target_z))


def measure_z(message, estimator=None, seconds=0.0, is_partially_occluded=False, box_scale=1.0):
    box = Box.from_center(*BOX.center, box_scale * BOX.width, box_scale * BOX.height)
    statistics = depth_image_from_msg(message).sample_roi(box, CAMERA.width, CAMERA.height)
    box_size = NormalizedBoxSize.from_box(box, CAMERA)
    estimator = estimator or DepthRangeEstimator()
    return estimator.measure_range(statistics, box_size, is_partially_occluded, seconds).z


@pytest.mark.parametrize("size", [(640, 480), (160, 120), (1280, 960)])
@pytest.mark.parametrize(
    "make_message",
    [
        make_raw_msg,
        partial(make_raw_msg, encoding="16UC1"),
        partial(make_raw_msg, encoding="16UC1", byte_order=">"),
        partial(make_compressed_msg, encoding="16UC1", codec="compressedDepth"),
        partial(make_compressed_msg, encoding="32FC1"),
    ],
)
def test_every_encoding_and_resolution_gives_the_range_despite_holes(make_message, size):
    meters = cv2.resize(make_depth(), size, interpolation=cv2.INTER_NEAREST)
    meters[np.random.default_rng(1).random(meters.shape) < 0.6] = np.nan
    assert measure_z(make_message(meters)) == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("message", "expected_text"),
    [
        (make_truncated_msg("16UC1; compressedDepth rvl"), "RVL"),
        (make_truncated_msg("32FC1; compressedDepth"), "PNG"),
        (make_compressed_msg(make_depth(), "16UC1", "jpeg compressed"), "only 8 bits"),
        (make_raw_msg(make_depth(), "rgb8"), "'rgb8' is not depth"),
    ],
)
def test_invalid_message_is_an_input_error(message, expected_text):
    with pytest.raises(InputError, match=expected_text):
        depth_image_from_msg(message)


@pytest.mark.parametrize(
    ("message", "expected_text"),
    [
        (make_scene_msg(np.nan), "no surface"),
        (make_scene_msg(np.inf), "no surface"),
        (make_raw_msg(make_depth(np.nan, (226, 274))), "no large surface in the center"),
    ],
)
def test_missing_depth_gives_no_range_but_is_not_inconsistent(message, expected_text):
    with pytest.raises(RangeUnavailableError, match=expected_text) as raised:
        measure_z(message)
    assert not isinstance(raised.value, InconsistentRangeError)


@pytest.mark.parametrize(
    ("message", "expected_text"),
    [
        (make_raw_msg(np.full((480, 640), 65.5355), "16UC1"), "saturated"),
        (make_raw_msg(1000 * make_depth()), "32FC1 in millimeters"),
        (make_raw_msg(make_depth() / 1000, "16UC1"), "16UC1 in meters"),
    ],
)
def test_saturated_depth_or_a_wrong_unit_is_inconsistent(message, expected_text):
    with pytest.raises(InconsistentRangeError, match=expected_text):
        measure_z(message)


def test_box_that_is_mostly_background_gives_the_targets_range():
    meters = make_depth(target_columns=(237, 263))
    meters[120:320:10, 263:267] = (2.4, 2.8, 3.2, 3.6)  # flying pixels at the target's edge
    assert measure_z(make_raw_msg(meters)) == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("tracker_reports_occlusion", [False, True])
def test_passing_occluder_never_gives_the_range(tracker_reports_occlusion):
    estimator, rejected_count = DepthRangeEstimator(), 0
    for frame_index, occluder_left in enumerate(range(80, 320, 8)):
        seconds = frame_index / 30
        target_z = 2 + seconds
        meters = make_depth(target_z)
        meters[:, occluder_left : occluder_left + 90] = target_z - 0.7
        is_occluded = tracker_reports_occlusion and 110 < occluder_left < 300
        try:
            z = measure_z(make_raw_msg(meters), estimator, seconds, is_occluded, 2 / target_z)
        except InconsistentRangeError as error:
            assert error.cause is RangeErrorCause.SURFACE_IN_FRONT
            rejected_count += 1
        else:
            assert z == pytest.approx(target_z, abs=0.02)
    assert 1 <= rejected_count <= 6


def test_occluders_depth_is_never_accepted_while_the_tracker_reports_occlusion():
    estimator, occluded_message = DepthRangeEstimator(), make_scene_msg(1.0)
    measure_z(make_scene_msg(), estimator)
    for seconds in np.arange(0.1, 3, 0.1):
        with pytest.raises(InconsistentRangeError, match="in front of"):
            measure_z(occluded_message, estimator, seconds, is_partially_occluded=True)


def test_dominant_nearer_surface_replaces_a_wrong_initial_one():
    estimator = DepthRangeEstimator()
    assert measure_z(make_scene_msg(4.0), estimator) == pytest.approx(4, abs=0.01)
    two_surfaces = make_raw_msg(make_depth(target_columns=(228, 300)))
    ranges = [measure_z(two_surfaces, estimator, seconds) for seconds in np.arange(0.1, 1.5, 0.1)]
    assert ranges[-1] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("first_seconds", [0.03, 5], ids=["next frame", "after a gap"])
@pytest.mark.parametrize("wall_z", [2.6, 4.0, 20.0])
def test_further_surface_is_accepted_only_if_the_box_shrinks(wall_z, first_seconds):
    estimator, wall_message = DepthRangeEstimator(), make_scene_msg(wall_z)
    measure_z(make_scene_msg(), estimator)
    for seconds in np.geomspace(first_seconds, 600, 30):
        with pytest.raises(InconsistentRangeError, match=r"depth \S+ m rejected"):
            measure_z(wall_message, estimator, seconds)
    assert measure_z(make_scene_msg(), estimator, 601) == pytest.approx(2, abs=0.01)
    receded_z = measure_z(make_scene_msg(3.0), estimator, 603, box_scale=2 / 3)
    assert receded_z == pytest.approx(3, abs=0.01)


def test_rejection_names_the_depth_and_the_range_that_the_box_size_implies():
    estimator = DepthRangeEstimator()
    measure_z(make_scene_msg(2.0), estimator)
    with pytest.raises(InconsistentRangeError) as raised:
        measure_z(make_scene_msg(3.0), estimator, seconds=2, box_scale=1.25)
    assert str(raised.value) == "depth 3.00 m rejected: the box size implies 1.60 m"
    assert raised.value.cause is RangeErrorCause.DEPTH_CONTRADICTS_BOX_SIZE


def test_range_recovers_after_a_long_occlusion():
    estimator, depths = DepthRangeEstimator(), [2, 0.8, 0.8, 0.8, 2]
    ranges = [
        measure_z(make_scene_msg(z), estimator, seconds=2 * index) for index, z in enumerate(depths)
    ]
    assert ranges == pytest.approx(depths, abs=0.01)


def test_first_depth_must_agree_with_real_height():
    real_height = 2 * BOX.height / CAMERA.fy
    z = measure_z(make_scene_msg(2.0), DepthRangeEstimator(real_height))
    assert z == pytest.approx(2, abs=0.01)
    with pytest.raises(InconsistentRangeError, match="real_height"):
        measure_z(make_scene_msg(4.0), DepthRangeEstimator(real_height))
