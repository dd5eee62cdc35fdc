"""How a pipeline starts, updates and ends its targets."""

import numpy as np
import pytest
from fake_tracker import (
    FAILING_GRAY_VALUE,
    SECOND_NS,
    FakePipeline,
    get_boxes,
    get_stamp,
    get_true_box,
    make_corrupt_inputs,
    make_frame,
)

from lcrst_tracker import Box, InputError, Roi, State
from lcrst_tracker.core.errors import InvalidFrameError

TOP_BOX, BOTTOM_BOX = get_true_box(0), get_true_box(0, row=1)


def test_initial_rois_are_reported_as_given_and_then_tracked():
    pipeline = FakePipeline([Roi(TOP_BOX), Roi(BOTTOM_BOX, "b", "cup", 0.1)])
    assert get_boxes(pipeline.process_frame(0)) == {"1": TOP_BOX, "b": BOTTOM_BOX}
    result = pipeline.process_frame(1)
    assert get_boxes(result) == {"1": get_true_box(1), "b": get_true_box(1, row=1)}
    cup = result.tracks[1]
    assert (cup.label, cup.real_height, cup.last_seen) == ("cup", 0.1, get_stamp(1))


def test_initial_rois_start_on_the_first_frame_even_if_it_is_skipped():
    pipeline = FakePipeline([Roi(TOP_BOX)])
    for index in range(4):
        pipeline.add_frame(make_frame(index))
    result = pipeline.track_without_geometry()
    assert get_boxes(result) == {"1": get_true_box(3)}
    assert result.skipped_frame_count == 3
    assert pipeline.track_without_geometry() is None


def test_initial_rois_wait_for_a_frame_that_can_be_decoded():
    pipeline = FakePipeline([Roi(TOP_BOX)])
    with pytest.raises(InvalidFrameError):
        pipeline.process(make_corrupt_inputs(0))
    assert get_boxes(pipeline.process_frame(1)) == {"1": TOP_BOX}


def test_assigned_ids_are_never_reused_and_avoid_requested_ids():
    pipeline = FakePipeline(frame_count=1)
    assert pipeline.start_targets([Roi(TOP_BOX), Roi(BOTTOM_BOX, "1")]) == ["2", "1"]
    pipeline.stop_targets()
    pipeline.reset("restarted")
    pipeline.process_frame(1)
    assert pipeline.start_targets([Roi(get_true_box(1))]) == ["3"]


def test_starting_an_existing_id_replaces_the_target():
    pipeline = FakePipeline([Roi(TOP_BOX, "a")], frame_count=1)
    (old_track,) = pipeline.process_frame(1).tracks
    pipeline.start_targets([Roi(get_true_box(1, row=1), "a")])
    result = pipeline.process_frame(2)
    assert get_boxes(result) == {"a": get_true_box(2, row=1)}
    assert result.tracks[0].instance_id != old_track.instance_id


@pytest.mark.parametrize(
    ("rois", "options", "expected_message"),
    [
        ([], {}, "no ROI"),
        ([Roi(Box(5, 5, 0, 9))], {}, "empty"),
        ([Roi(Box(float("nan"), 5, 9, 9))], {}, "not finite"),
        ([Roi(Box(5, 5, 2, 2))], {}, "too small"),
        ([Roi(BOTTOM_BOX, "a"), Roi(Box(400, 5, 9, 9))], {}, "outside the 300 x 60"),
        ([Roi(TOP_BOX, "b"), Roi(TOP_BOX, "b")], {}, "given twice"),
        ([Roi(TOP_BOX, "x" * 257)], {}, "limit is 256"),
        ([Roi(TOP_BOX, label="x" * 257)], {}, "limit is 256"),
        ([Roi(TOP_BOX, real_height=-1)], {}, "real_height"),
        ([Roi(TOP_BOX)] * 3, {}, "max_targets is 3"),
        ([Roi(TOP_BOX)], {"tracker": "csr"}, "did you mean 'csrt'"),
        ([Roi(TOP_BOX)], {"stamp": SECOND_NS}, "only 5.000 to 5.100"),
        ([Roi(TOP_BOX)], {"frame": make_frame(0, width=200)}, "200 x 60"),
        ([Roi(TOP_BOX)] * 2, {"follow": True}, "only one"),
        ([Roi(TOP_BOX, "a")], {"follow": True, "tracker": "csrt"}, "cannot be followed"),
    ],
)
def test_rejected_request_names_the_cause_and_changes_nothing(rois, options, expected_message):
    pipeline = FakePipeline([Roi(TOP_BOX, "a")], frame_count=2, max_targets=3)
    pipeline.set_follow_id("a")
    with pytest.raises(InputError, match=expected_message):
        pipeline.start_targets(rois, **options)
    result = pipeline.process_frame(2)
    assert get_boxes(result) == {"a": get_true_box(2)}
    assert result.events == []
    assert pipeline.follow_id == "a"


def test_request_before_the_first_image_is_rejected():
    with pytest.raises(InputError, match="no image"):
        FakePipeline().start_targets([Roi(TOP_BOX)])


def test_stop_with_an_unknown_id_ends_nothing():
    pipeline = FakePipeline([Roi(TOP_BOX, "a"), Roi(BOTTOM_BOX, "b")], frame_count=1)
    with pytest.raises(InputError, match="'c'"):
        pipeline.stop_targets(["a", "c"])
    assert pipeline.stop_targets(["b", "b"]) == ["b"]
    result = pipeline.process_frame(1)
    assert list(get_boxes(result)) == ["a"]
    assert [event.id for event in result.events] == ["b"]


def test_truncated_roi_is_accepted_without_its_real_height():
    pipeline = FakePipeline(frame_count=1)
    pipeline.start_targets([Roi(Box(5, -5, 10, 20), real_height=1.8)])
    (track,) = pipeline.get_tracks_at(0)
    assert (track.estimate.box, track.real_height) == (Box(5, 0, 10, 15), 0)


def test_stop_cancels_initial_rois_that_have_not_started():
    pipeline = FakePipeline([Roi(TOP_BOX)])
    pipeline.stop_targets()
    assert pipeline.process_frame(0).tracks == []


def test_canceled_rois_are_neither_tracked_nor_followed():
    pipeline = FakePipeline(frame_count=1)
    with pytest.raises(InputError, match="canceled"):
        pipeline.start_targets([Roi(TOP_BOX, "a")], follow=True, is_canceled=lambda target_id: True)
    rois = [Roi(TOP_BOX, "a"), Roi(BOTTOM_BOX, "b")]
    pipeline.start_targets(rois, is_canceled=lambda target_id: target_id == "a")
    assert list(get_boxes(pipeline.process_frame(1))) == ["b"]
    assert pipeline.follow_id == ""


def test_tracker_exception_ends_only_its_own_target():
    pipeline = FakePipeline([Roi(TOP_BOX), Roi(BOTTOM_BOX)])
    gray_values = FAILING_GRAY_VALUE, 100
    pipeline.process_frame(0, gray_values=gray_values)
    result = pipeline.process_frame(1, gray_values=gray_values)
    assert get_boxes(result) == {"2": get_true_box(1, row=1)}
    (event,) = result.events
    assert event.failed and "injected failure" in event.reason


@pytest.mark.parametrize(("drop_after", "expected_end_indices"), [(0.45, [7]), (0, [])])
def test_lost_target_ends_after_drop_after(drop_after, expected_end_indices):
    pipeline = FakePipeline([Roi(TOP_BOX)], frame_count=2, drop_after=drop_after)
    results = {index: pipeline.process_frame(index, gray_values=()) for index in range(2, 30)}
    assert [index for index, result in results.items() if result.events] == expected_end_indices
    assert results[6].tracks[0].last_seen == get_stamp(1)


def test_image_timeout_makes_targets_lost_and_then_ends_them():
    pipeline = FakePipeline([Roi(TOP_BOX)], frame_count=2, drop_after=5)
    assert pipeline.report_without_frame().tracks[0].estimate.seen
    assert pipeline.report_without_frame(1.0).tracks[0].estimate.state is State.LOST
    assert pipeline.process_frame(2).tracks[0].estimate.seen
    assert pipeline.report_without_frame(1.0).tracks
    assert pipeline.report_without_frame(5.9).tracks
    assert "lost for more than 5 s" in pipeline.report_without_frame(6.1).events[0].reason


def test_each_tracker_is_given_the_boxes_of_the_other_tracked_targets():
    pipeline = FakePipeline([Roi(TOP_BOX), Roi(BOTTOM_BOX)], frame_count=2)
    top_tracker, bottom_tracker = pipeline.created_trackers
    assert top_tracker.inputs[-1].other_target_boxes == [BOTTOM_BOX]
    assert bottom_tracker.inputs[-1].other_target_boxes == [TOP_BOX]
    for index in (2, 3):
        pipeline.process_frame(index, gray_values=(200,))
    assert top_tracker.inputs[-1].other_target_boxes == []


def test_target_that_moves_onto_another_is_suppressed_before_its_tracker_commits():
    pipeline = FakePipeline([Roi(TOP_BOX), Roi(BOTTOM_BOX)], frame_count=2)
    owner, duplicate = pipeline.created_trackers
    duplicate.gray_value = owner.gray_value
    results = [pipeline.process_frame(index) for index in range(2, 20)]
    assert all(result.tracks[0].estimate.seen for result in results)
    duplicate_states = [result.tracks[1].estimate.state for result in results]
    assert duplicate_states == [State.COASTING] * 10 + [State.LOST] * 8
    assert owner.decisions == [True] * 19
    assert duplicate.decisions == [True] + [False] * 18


def test_targets_that_were_started_on_one_object_may_share_it():
    pipeline = FakePipeline([Roi(TOP_BOX), Roi(TOP_BOX)], frame_count=2)
    assert all(track.estimate.seen for track in pipeline.process_frame(2).tracks)
    assert pipeline.created_trackers[0].inputs[-1].other_target_boxes == []


@pytest.mark.parametrize("seed", range(5))
def test_results_hold_only_current_boxes_of_existing_targets_in_any_call_order(seed):
    rng = np.random.default_rng(seed)
    pipeline = FakePipeline(frame_count=1, drop_after=0)
    index, target_ids = 0, set()
    for action in rng.choice(["add", "start", "stop", "catch up", "track"], size=300):
        if action == "add" and index < 130:
            index += 1
            pipeline.add_frame(make_frame(index))
        elif action == "start":
            past_index = max(index - int(rng.integers(8)), 0)
            roi = Roi(get_true_box(past_index))
            target_ids.update(pipeline.start_targets([roi], stamp=get_stamp(past_index)))
        elif action == "stop" and target_ids:
            pipeline.stop_targets([target_ids.pop()])
        elif action == "catch up":
            pipeline.run_background_step()
        elif result := pipeline.track_without_geometry():
            assert set(get_boxes(result)) <= target_ids
            tracked_boxes = {track.estimate.box for track in result.tracks if track.estimate.seen}
            assert tracked_boxes <= {get_true_box(index)}
    assert set(get_boxes(pipeline.process_frame(index + 1))) == target_ids
