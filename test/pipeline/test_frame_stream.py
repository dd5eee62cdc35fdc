"""The frame buffer, targets that start in the past, and invalid stamps."""

import weakref

import pytest
from fake_tracker import (
    SECOND_NS,
    FakePipeline,
    get_boxes,
    get_stamp,
    get_true_box,
    make_corrupt_inputs,
    make_frame,
)

from lcrst_tracker import FrameInputs, InputError, Roi
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.core.detection import Detection, DetectionSet
from lcrst_tracker.core.errors import InvalidFrameError


def get_time_steps(tracker):
    return [inputs.dt for inputs in tracker.inputs]


def test_late_target_is_not_reported_until_it_has_caught_up():
    pipeline = FakePipeline([Roi(get_true_box(0), "old")], frame_count=40)
    pipeline.start_targets([Roi(get_true_box(5, row=1), "late")], stamp=get_stamp(5))
    pipeline.add_frame(make_frame(40))
    assert get_boxes(pipeline.track_without_geometry()) == {"old": get_true_box(40)}
    expected_boxes = {"old": get_true_box(41), "late": get_true_box(41, row=1)}
    assert get_boxes(pipeline.process_frame(41)) == expected_boxes
    time_steps = get_time_steps(pipeline.created_trackers[1])
    assert sum(time_steps) == pytest.approx(3.6)
    assert len(time_steps) >= 35


def test_target_started_during_an_update_is_not_reported_in_the_older_frame():
    pipeline = FakePipeline([Roi(get_true_box(0))], frame_count=1)
    (tracker,) = pipeline.created_trackers

    def start_second_target():
        tracker.on_propose = lambda: None
        pipeline.add_frame(make_frame(2))
        pipeline.start_targets([Roi(get_true_box(2, row=1))])

    tracker.on_propose = start_second_target
    assert get_boxes(pipeline.process_frame(1)) == {"1": get_true_box(1)}
    expected_boxes = {"1": get_true_box(2), "2": get_true_box(2, row=1)}
    assert get_boxes(pipeline.track_without_geometry()) == expected_boxes


def test_catching_up_finishes_with_one_background_step_per_frame():
    pipeline = FakePipeline(frame_count=30)
    pipeline.start_targets([Roi(get_true_box(0))], stamp=get_stamp(0))
    for index in range(30, 62):
        pipeline.add_frame(make_frame(index))
        result = pipeline.track_without_geometry()
        assert get_boxes(result) in ({}, {"1": get_true_box(index)})
        pipeline.run_background_step()
    assert result.tracks


def test_catching_up_skips_a_corrupt_frame():
    pipeline = FakePipeline(frame_count=2)
    pipeline.process(make_corrupt_inputs(2))
    pipeline.process_frame(3)
    pipeline.start_targets([Roi(get_true_box(0))], stamp=get_stamp(0))
    assert get_boxes(pipeline.process_frame(4)) == {"1": get_true_box(4)}


@pytest.mark.parametrize("stamp", [0, get_stamp(15)])
def test_request_can_carry_a_frame_that_is_no_longer_buffered(stamp):
    pipeline = FakePipeline(frame_count=20, history_seconds=0.25)
    with pytest.raises(InputError, match="send the image"):
        pipeline.start_targets([Roi(get_true_box(15))], stamp=get_stamp(15))
    pipeline.start_targets([Roi(get_true_box(15))], frame=make_frame(15, stamp=stamp))
    assert get_boxes(pipeline.process_frame(20)) == {"1": get_true_box(20)}


def test_request_frame_is_used_instead_of_a_buffered_frame_with_the_same_stamp():
    pipeline = FakePipeline(frame_count=3)
    pipeline.start_targets([Roi(get_true_box(2))], frame=make_frame(2, gray_values=(100, 200)))
    assert pipeline.created_trackers[0].gray_value == 100


def test_buffer_is_bounded_in_bytes_and_keeps_only_the_current_frame_decoded():
    pipeline = FakePipeline([Roi(get_true_box(0))], history_megabytes=1)
    decoded_images = weakref.WeakValueDictionary()
    for index in range(30):

        def decode(index=index):
            image = decoded_images[index] = make_frame(index).image
            return image

        pipeline.process(FrameInputs(Frame(decode, 300, 60, 300_000, get_stamp(index))))
    pipeline.created_trackers[0].inputs.clear()
    assert list(decoded_images) == [29]
    pipeline.start_targets([Roi(get_true_box(27))], stamp=get_stamp(27))
    with pytest.raises(InputError, match="buffered"):
        pipeline.start_targets([Roi(get_true_box(26))], stamp=get_stamp(26))


@pytest.mark.parametrize(
    "stamps", [[0] * 4, [SECOND_NS] * 4, [SECOND_NS, 0, 0, 0], [0, 0, 10**18, 0]]
)
def test_zero_and_repeated_stamps_advance_at_the_nominal_rate(stamps):
    pipeline = FakePipeline([Roi(get_true_box(0))])
    for index, stamp in enumerate(stamps):
        assert get_boxes(pipeline.process_frame(index, stamp=stamp)) == {"1": get_true_box(index)}
    assert get_time_steps(pipeline.created_trackers[0]) == pytest.approx([1 / 30] * 3)


def test_out_of_order_frame_is_dropped():
    pipeline = FakePipeline([Roi(get_true_box(0))], frame_count=4)
    with pytest.raises(InvalidFrameError, match=r"5\.200 is older than .* 5\.300"):
        pipeline.process_frame(2)
    assert get_boxes(pipeline.process_frame(4)) == {"1": get_true_box(4)}


def test_looping_recording_restarts_the_initial_rois_and_ends_following():
    pipeline = FakePipeline([Roi(get_true_box(0))], frame_count=20)
    pipeline.set_follow_id("1")
    result = pipeline.process_frame(0)
    assert get_boxes(result) == {"2": get_true_box(0)}
    assert pipeline.follow_id == ""
    expected_event = "target 1 ended: time jumped back by 1.9 s, to the start of the recording"
    assert str(result.events[0]) == expected_event
    with pytest.raises(InputError, match="buffered"):
        pipeline.start_targets([Roi(get_true_box(9))], stamp=get_stamp(9))


@pytest.mark.parametrize(
    ("get_stamp_error", "max_dropped_count"),
    [
        (lambda index: -2 if index == 25 else 0, 1),
        (lambda index: 100 if index == 25 else 0, 0),
        (lambda index: -2.5 if index == 25 else 0, 1),  # exactly the first frame's stamp
        (lambda index: -4 if index >= 25 else 0, 1),
        (lambda index: -0.3 if index >= 25 else 0, 2),
        (lambda index: -1 if index % 10 > 6 else 0, 1),
        (lambda index: -(index // 10), 4),
    ],
)
def test_wrong_stamps_cost_at_most_their_own_frames(get_stamp_error, max_dropped_count):
    pipeline = FakePipeline([Roi(get_true_box(0), "a")])
    dropped_indices = []
    for index in range(50):
        pipeline.set_follow_id("a")
        stamp = get_stamp(index) + round(get_stamp_error(index) * 1e9)
        try:
            result = pipeline.process_frame(index, stamp=stamp)
        except InvalidFrameError:
            dropped_indices.append(index)
        else:
            assert get_boxes(result) == {"a": get_true_box(index)}
            assert result.events == []
    assert len(dropped_indices) <= max_dropped_count
    assert all(get_stamp_error(index) for index in dropped_indices)
    (tracker,) = pipeline.created_trackers
    long_step_count = sum(time_step > 0.45 for time_step in get_time_steps(tracker))
    assert long_step_count == (1 if get_stamp_error(25) > 0 else 0)


@pytest.mark.parametrize(
    ("frame_options", "expected_reason"),
    [({"width": 200}, "to 200 x 60"), ({"frame_id": "rear"}, "'rear'")],
)
def test_camera_change_ends_the_targets(frame_options, expected_reason):
    result = FakePipeline([Roi(get_true_box(0))], frame_count=2).process_frame(2, **frame_options)
    assert result.tracks == []
    assert expected_reason in result.events[0].reason


def test_late_correction_is_applied_to_the_next_box_and_following_continues():
    def widen_box(box):
        return box._replace(x=box.x - 1, width=12.0)

    pipeline = FakePipeline([Roi(get_true_box(0), "a")], frame_count=6, detector_enabled=True)
    pipeline.set_follow_id("a")
    pipeline.add_detections(DetectionSet(get_stamp(2), [Detection(widen_box(get_true_box(2)))]))
    (track,) = pipeline.process_frame(6).tracks
    assert track.estimate.box == widen_box(get_true_box(6))
    assert track.followed
