"""Which of a pipeline's targets is followed."""

import pytest
from fake_tracker import FakePipeline, get_true_box

from lcrst_tracker import InputError, Roi


def get_followed_ids(result):
    return [track.id for track in result.tracks if track.followed]


def test_following_ends_with_the_target_and_does_not_pass_to_the_next():
    pipeline = FakePipeline([Roi(get_true_box(0))], frame_count=1)
    assert get_followed_ids(pipeline.process_frame(1)) == []
    pipeline.start_targets([Roi(get_true_box(1, row=1), "a")], follow=True)
    assert get_followed_ids(pipeline.process_frame(2)) == ["a"]
    pipeline.stop_targets(["a"])
    pipeline.start_targets([Roi(get_true_box(2, row=1), "a")])
    assert get_followed_ids(pipeline.process_frame(3)) == []


def test_restarting_the_followed_id_ends_following():
    pipeline = FakePipeline(frame_count=1)
    pipeline.start_targets([Roi(get_true_box(0), "a")], follow=True)
    pipeline.start_targets([Roi(get_true_box(0, row=1), "a")])
    assert get_followed_ids(pipeline.process_frame(1)) == []
    assert pipeline.follow_id == ""


def test_pending_follow_id_matches_only_a_request_that_names_it():
    pipeline = FakePipeline([Roi(get_true_box(0)), Roi(get_true_box(0, row=1), "1")])
    pipeline.set_follow_id("1")
    assert get_followed_ids(pipeline.process_frame(0)) == []
    pipeline.stop_targets()
    pipeline.start_targets([Roi(get_true_box(0))])
    assert get_followed_ids(pipeline.process_frame(1)) == []
    pipeline.start_targets([Roi(get_true_box(1, row=1), "1")])
    assert get_followed_ids(pipeline.process_frame(2)) == ["1"]


def test_tracker_that_cannot_detect_loss_cannot_be_followed():
    pipeline = FakePipeline([Roi(get_true_box(0))], frame_count=1, tracker="csrt")
    with pytest.raises(InputError, match="cannot be followed"):
        pipeline.set_follow_id("1")
    assert get_followed_ids(pipeline.process_frame(1)) == []
