"""Each frame gets the depth of its own stamp, in any order of arrival, or the reason for none."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.camera.depth import DepthImage
from lcrst_tracker.camera.distortion import DistortionModel
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.core.box import Box
from lcrst_tracker.core.estimate import Estimate, State
from lcrst_tracker.core.stream_status import StreamStatus
from lcrst_tracker.core.track import Track
from lcrst_tracker.localization.errors import RangeErrorCause
from lcrst_tracker.localization.range_estimator import RangeEstimator

CAMERA = CameraModel(64, 48, fx=50.0, fy=50.0, cx=32.0, cy=24.0)
NOISE_RNG = np.random.default_rng(0)
TRACK = Track("a", "", "lcrst", Estimate(Box(22, 14, 20, 20), 0.9, State.TRACKING), last_seen=0)
LOST_TRACK = replace(TRACK, estimate=replace(TRACK.estimate, state=State.LOST))
TRACK_WITH_HEIGHT = replace(TRACK, real_height=2.0)  # its box then implies a range of 5 m


@pytest.fixture
def estimator():
    return RangeEstimator(depth_topic="/depth")


def add_image(estimator, seconds, track=TRACK, camera=CAMERA):
    frame = Frame.from_image(np.zeros((48, 64), np.uint8), round(seconds * 1e9), "camera")
    return estimator.add_tracks(frame, [track], StreamStatus.LIVE, camera)


def add_depth(estimator, seconds, z=2.0, frame_id="camera", shape=(24, 32)):
    values = z + 1e-4 * NOISE_RNG.random(shape)  # without noise, the stream would be static
    return estimator.add_depth(DepthImage.from_array(values, round(seconds * 1e9), frame_id))


def get_ranges(*ranged_frames):
    return [
        round(measurement.range.z, 3)
        for ranged_frame in ranged_frames
        if ranged_frame is not None
        for _, measurement in ranged_frame.targets
    ]


def get_range_result(estimator):
    return estimator.get_status().ranges[TRACK.id]


def replace_box(track, box):
    return replace(track, estimate=replace(track.estimate, box=box))


@pytest.mark.parametrize("frame_rate", [15, 30, 90])
@pytest.mark.parametrize("depth_delay", [-0.1, 0.001, 0.05, 0.4])
@pytest.mark.parametrize("depth_stride", [1, 2])
def test_late_early_or_sparse_depth_gives_one_range_per_depth_image(
    estimator, frame_rate, depth_delay, depth_stride
):
    image_times = 1 + np.arange(200) / frame_rate
    depth_times = image_times[::depth_stride]
    depth_times = depth_times + np.random.default_rng(0).uniform(-0.002, 0.002, len(depth_times))
    # Each depth image encodes its stamp in its value.
    arrivals = [(time, partial(add_image, estimator, time)) for time in image_times] + [
        (time + depth_delay, partial(add_depth, estimator, time, z=2 + time / 10))
        for time in depth_times
    ]
    arrivals.sort(key=lambda arrival: arrival[0])
    ranged_frames = [frame for frame in (add() for _, add in arrivals) if get_ranges(frame)]

    assert len(ranged_frames) >= 0.98 * len(depth_times)
    times = np.array([frame.stamp * 1e-9 for frame in ranged_frames])
    assert np.all(np.diff(times) > 0)
    assert get_ranges(*ranged_frames)[2:] == pytest.approx(2 + times[2:] / 10, abs=0.0008)


@pytest.mark.parametrize(
    "later_track",
    [LOST_TRACK, replace(TRACK, instance_id=TRACK.instance_id + 1)],
    ids=["lost", "restarted"],
)
def test_late_depth_gives_no_range_for_a_lost_or_restarted_target(estimator, later_track):
    add_image(estimator, 1.0)
    add_image(estimator, 1.1, later_track)
    assert not get_ranges(add_depth(estimator, 1.0))


@pytest.mark.parametrize(
    ("depth_options", "expected_difference"),
    [
        ({"frame_id": "infrared"}, "the depth's frame_id is 'infrared'"),
        ({"shape": (48, 85)}, "the depth's size 85 x 48 has another aspect ratio"),
    ],
)
def test_unregistered_depth_is_rejected_with_the_difference(
    estimator, depth_options, expected_difference
):
    for seconds in (1.0, 1.1):
        assert not get_ranges(
            add_depth(estimator, seconds, **depth_options), add_image(estimator, seconds)
        )
    expected_message = f"/depth: the depth is not registered to the images: {expected_difference}"
    assert expected_message in estimator.get_status().depth_problem
    assert expected_message in str(get_range_result(estimator))


def test_error_names_the_silent_depth_topic_and_the_missing_real_height(estimator):
    assert not get_ranges(add_image(estimator, 1))
    expected_message = "no message has been received on /depth, and the ROI had no real_height"
    assert expected_message in str(get_range_result(estimator))


def test_error_names_depth_tolerance_if_the_stamps_never_match(estimator):
    for seconds in np.arange(1.1, 3, 0.1):
        assert not get_ranges(add_depth(estimator, seconds - 100), add_image(estimator, seconds))
    assert "depth_tolerance (0.02 s)" in str(get_range_result(estimator))


def test_invalid_depth_is_reported_until_valid_depth_is_matched(estimator):
    estimator.report_invalid_depth("corrupt PNG")
    assert estimator.get_status().depth_problem == "/depth: corrupt PNG"
    add_depth(estimator, 1.0)
    add_image(estimator, 1.0)
    assert estimator.get_status().depth_problem == ""


def test_status_is_a_snapshot(estimator):
    add_depth(estimator, 1.0)
    add_image(estimator, 1.0, replace_box(TRACK, Box.from_center(52, 24, 20, 20)))
    status = estimator.get_status()
    add_image(estimator, 1.1, LOST_TRACK)
    assert status.ranges[TRACK.id].is_from_depth
    assert status.distances[TRACK.id] == pytest.approx(np.hypot(2, 0.8), abs=0.001)
    assert not estimator.get_status().ranges


def test_real_height_is_used_only_while_depth_gives_no_range(estimator):
    def measure_ranges(seconds, z=None):
        ranged_frames = [add_image(estimator, seconds, TRACK_WITH_HEIGHT)]
        if z is not None:
            ranged_frames.append(add_depth(estimator, seconds, z))
        return get_ranges(*ranged_frames)

    assert measure_ranges(1.0, z=2.0) == [5]
    assert measure_ranges(1.1, z=2.0) == [2]
    assert measure_ranges(1.2) == []
    assert measure_ranges(1.3, z=np.nan) == []
    # Depth has shown the target to be shorter than real_height, which would give too large a range.
    assert measure_ranges(1.4, z=np.nan) == [2]
    assert measure_ranges(2.5) == [2]


def test_looping_bag_and_zero_stamps_give_ranges(estimator):
    for seconds in (50.0, 50.1, 1.0, 1.1, 0, 0, 0):
        assert get_ranges(add_depth(estimator, seconds), add_image(estimator, seconds)) == [2]


def test_depth_is_not_consumed_by_a_frame_without_tracked_targets(estimator):
    add_image(estimator, 1.0, LOST_TRACK)
    assert get_ranges(add_depth(estimator, 1.0), add_image(estimator, 1.0)) == [2]


@pytest.mark.parametrize("has_depth", [False, True])
def test_box_outside_the_image_has_no_range(estimator, has_depth):
    add_image(estimator, 1.0, TRACK_WITH_HEIGHT)
    for seconds in (1.1, 1.2, 1.3):
        if has_depth:
            add_depth(estimator, seconds)
        add_image(estimator, seconds, replace_box(TRACK_WITH_HEIGHT, Box(200, 14, 20, 20)))
        assert get_range_result(estimator).cause is RangeErrorCause.BOX_OUTSIDE_IMAGE


def test_box_outside_the_distortion_models_field_of_view_has_no_range(estimator):
    distortion = DistortionModel.from_coefficients("plumb_bob", [-0.9])
    track = replace_box(TRACK_WITH_HEIGHT, Box(0, 0, 8, 8))
    assert not get_ranges(add_image(estimator, 1.0, track, replace(CAMERA, distortion=distortion)))
    assert get_range_result(estimator).cause is RangeErrorCause.BOX_OUTSIDE_CALIBRATION
