import csv
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from sample_data import render_scene, write_sequence

from lcrst_tracker import InputError, create_tracker
from lcrst_tracker.evaluation.runner import Variant, evaluate
from lcrst_tracker.evaluation.sequences import find_sequences
from lcrst_tracker.pipeline.config import Config


def read_reference_scores(data):
    """Return the rows of the table that an independent evaluator computed."""
    with (data / "peers" / "scores.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_the_boxes_equal_those_of_the_single_target_interface(sequences):
    evaluation = evaluate(sequences, [Variant("seeded", "lcrst", {"seed": 4}), "lcrst"], seeds=2)
    runs = evaluation.get_runs("seeded")["walk"]
    assert [run.seed for run in runs] == [4, 5]

    images, _ = render_scene()
    trace, tracker = runs[1].trace, create_tracker(seed=5)
    tracker.init(images[0], trace.truth_boxes[0], 0.0)
    expected_boxes = [tracker.update(images[index], index / 30).box for index in range(1, 8)]
    assert trace.boxes[1:] == pytest.approx(np.array(expected_boxes), abs=0.01)
    assert evaluation.mean("lcrst")["overlap"] > 0.8


def test_a_deterministic_tracker_runs_with_only_one_seed(sequences):
    assert len(evaluate(sequences, ["kcf"], seeds=3).get_traces("kcf")) == 1


def test_a_failing_sequence_is_reported_and_parallel_jobs_change_no_box(tmp_path):
    for name in ("a", "b", "c", "nested/a"):
        write_sequence(tmp_path / name, frame_count=5)
    (tmp_path / "b" / "img" / "5.png").unlink()
    (tmp_path / "c" / "groundtruth_rect.txt").write_text("1,2,x,4")
    sequences = find_sequences([tmp_path])
    serial, parallel = evaluate(sequences, ["lcrst"]), evaluate(sequences, ["lcrst"], jobs=2)

    assert list(parallel.get_runs("lcrst")) == ["a", "nested/a"]
    assert parallel.failures == serial.failures
    assert "ends at frame 5, but the recording ends at frame 4" in serial.failures["b"]
    assert "line 1" in serial.failures["c"]
    trace_pairs = zip(serial.get_traces("lcrst"), parallel.get_traces("lcrst"), strict=True)
    for serial_trace, parallel_trace in trace_pairs:
        assert np.array_equal(serial_trace.boxes, parallel_trace.boxes)


def test_a_tracker_that_cannot_be_created_is_an_error_before_any_run(sequences):
    with pytest.raises(InputError, match=r"weights|OpenCV"):
        evaluate(sequences, ["lcrst", "nano"])


def test_variants_with_different_input_settings_each_get_their_own_inputs(bag_sequences):
    variants = [
        Variant("optical frame", "lcrst"),
        Variant("fixed frame", "lcrst", {"target_frame": "odom"}),
        Variant("detector", "lcrst", {"detector_enabled": True}),
    ]
    combined = evaluate(bag_sequences, variants)
    assert combined.labels == [variant.label for variant in variants]
    distinct_boxes = set()
    for variant in variants:
        (actual,) = combined.get_traces(variant.label)
        (expected,) = evaluate(bag_sequences, [variant]).get_traces(variant.label)
        assert np.array_equal(actual.boxes, expected.boxes)
        distinct_boxes.add(actual.boxes.tobytes())
    assert len(distinct_boxes) == len(variants)


def test_lazy_inputs_are_decoded_before_any_tracker_runs(bag_sequences):
    calls = []

    def record_decoding(frames):
        for annotated in frames:
            depth_images = [
                replace(depth, decode=lambda depth=depth: calls.append("depth") or depth.values)
                for depth in annotated.inputs.depth
            ]
            yield annotated._replace(inputs=replace(annotated.inputs, depth=depth_images))

    def create_recorded_tracker(name, **settings):
        calls.append("tracker")
        return create_tracker(name, **settings)

    sequence = replace(bag_sequences[0], transform=record_decoding)
    evaluate([sequence], [Variant("lcrst", "lcrst", tracker_factory=create_recorded_tracker)])
    # The first tracker only validates the settings. The second is created on the first frame.
    assert calls[:3] == ["tracker", "depth", "tracker"]


@pytest.mark.parametrize("target_frame", ["", "odom"])
def test_a_range_is_the_distance_from_the_camera(moving_camera_bag, bag_sequences, target_frame):
    config = Config().with_overrides({"target_frame": target_frame})
    (trace,) = evaluate(bag_sequences, ["lcrst"], config).get_traces("lcrst")
    expected_ranges = [
        math.dist(pose.translation, moving_camera_bag.target_position)
        for pose in moving_camera_bag.camera_poses
    ]
    assert trace.ranges == pytest.approx(expected_ranges, abs=0.02)


def test_a_real_height_and_field_of_view_give_ranges_without_depth(sequences):
    config = Config().with_overrides({"horizontal_fov": 90, "initial_real_height": 0.5})
    (trace,) = evaluate(sequences, ["lcrst"], config).get_traces("lcrst")
    focal_length = 96  # pixels: half of the image's width
    *_, box_heights = trace.truth_boxes.T
    minimum_ranges = focal_length * 0.5 / box_heights  # on the optical axis
    assert (0.9 * minimum_ranges < trace.ranges).all() and (trace.ranges < 2 * minimum_ranges).all()


def test_every_target_of_the_real_data_is_found(data):
    sequences = find_sequences([data / name for name in ("short", "long", "varied", "crowds")])
    target_names = {
        f"{sequence.name}-{target_id}" if target_id else sequence.name
        for sequence in sequences
        for truth in sequence.read_ground_truths()
        for target_id in truth.boxes_by_target
    }
    assert target_names == {row["target"] for row in read_reference_scores(data)}


@pytest.mark.skipif(not hasattr(cv2, "TrackerNano_create"), reason="NanoTrack needs OpenCV 4.7")
def test_nanotrack_metrics_match_an_independent_evaluator(data):
    expected = {
        row["target"]: row for row in read_reference_scores(data) if row["tracker"] == "nano"
    }
    config = Config().with_overrides({"weights": str(data / "peers" / "nanotrackv2")})
    sequences = find_sequences([data / "short" / name for name in ("Football1", "vot_book")])
    actual = evaluate(sequences, ["nano"], config).compute_target_metrics("nano")
    assert list(actual) == ["Football1", "vot_book"]
    for name, metrics in actual.items():
        for key in ("auc", "overlap", "precision", "recall", "f"):
            assert metrics[key] == pytest.approx(float(expected[name][key]), abs=0.01)
