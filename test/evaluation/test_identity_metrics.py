"""Boxes on other objects and identity switches, in scenes of three stationary objects."""

import math

import pytest
from sample_data import format_roi, write_sequence

from lcrst_tracker import Box, State
from lcrst_tracker.core.estimate import Estimate
from lcrst_tracker.evaluation.ground_truth.scene_truth import SceneTruth
from lcrst_tracker.evaluation.metrics import compute_metrics
from lcrst_tracker.evaluation.results import SequenceResult
from lcrst_tracker.evaluation.runner import evaluate
from lcrst_tracker.evaluation.saved_results import score_saved_results
from lcrst_tracker.evaluation.sequences import find_sequences
from lcrst_tracker.evaluation.trace import TraceBuilder
from lcrst_tracker.evaluation.transforms import copies

# T is the target, A and B are other objects, and "." is background.
BOXES = {
    "T": Box(10, 10, 20, 40),
    "A": Box(50, 10, 20, 40),
    "B": Box(90, 10, 20, 40),
    ".": Box(10, 60, 20, 40),
}
OBJECT_IDS = {"A": 1, "T": 2, "B": 3}
FRAME_COUNT = 8
RESULT_NAMES = "TTTAB.TA"
EXPECTED_ERRORS = (3 / 8, 3)


def select_errors(metrics):
    return metrics["on_other_object"], metrics["identity_switches"]


def measure_errors(estimates, scene_boxes):
    builder = TraceBuilder("target")
    scene_truth = SceneTruth(scene_boxes, {"target": "T"})
    for number, estimate in enumerate(estimates, 1):
        builder.add_frame(number, estimate, {"target": scene_boxes.get("T")}, scene_truth)
    return select_errors(compute_metrics(builder.build_trace()))


def format_one_based(box):
    return format_roi(box._replace(x=box.x + 1, y=box.y + 1))


def write_objects(path, names="ATB"):
    """Write a CSV file if that is the suffix of `path`, and otherwise MOTChallenge's format."""
    is_csv = path.suffix == ".csv"
    rows = ["frame,id,x,y,w,h"] if is_csv else []
    for number in range(1, FRAME_COUNT + 1):
        for name in names:
            cells = format_roi(BOXES[name]) if is_csv else f"{format_one_based(BOXES[name])},1,1,1"
            rows.append(f"{number},{OBJECT_IDS[name]},{cells}")
    path.write_text("\n".join(rows))
    return path


def write_boxes(path, names):
    path.write_text("\n".join(format_one_based(BOXES[name]) for name in names))
    return path


def score_results(directory, truth_files=()):
    (sequence,) = find_sequences([directory], truth_files)
    result = SequenceResult(sequence.name)
    path = write_boxes(directory.parent / "results.txt", RESULT_NAMES)
    score_saved_results(sequence, "saved", path, None, result)
    return result


@pytest.fixture
def directory(tmp_path):
    path = write_sequence(tmp_path / "walk", FRAME_COUNT)
    write_boxes(path / "groundtruth_rect.txt", "T" * FRAME_COUNT)
    return path


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("TTTT", (0, 0)),
        ("T..T", (0, 0)),
        ("TAAT", (2 / 4, 1)),
        ("TABA", (3 / 4, 3)),
        ("TATA", (2 / 4, 2)),
        ("TA.A", (2 / 4, 1)),
        ("TaaT", (0, 0)),
        ("TAtA", (2 / 3, 1)),
        ("AATT", (2 / 4, 1)),
    ],
)
def test_identity_errors_of_known_traces(names, expected):
    """A box with a lowercase name is not reported."""
    estimates = [
        Estimate(BOXES[name.upper()], 1.0, State.LOST if name.islower() else State.TRACKING)
        for name in names
    ]
    scene_boxes = {name: BOXES[name] for name in OBJECT_IDS}
    assert measure_errors(estimates, scene_boxes) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scene_boxes", "expected"),
    [
        ({"T": Box(5, 0, 20, 40), "A": Box(0, 0, 20, 40)}, (0, 0)),  # it is on the target too
        ({"A": Box(0, 0, 20, 40)}, (1, 1)),  # the target is absent
        ({"A": Box(0, 0, 20, 20)}, (0, 0)),  # an IoU of exactly 0.5
        ({"A": Box(0, 0, 20, 21)}, (1, 1)),
    ],
)
def test_overlap_thresholds(scene_boxes, expected):
    estimates = [Estimate(Box(0, 0, 20, 40), 1.0, State.TRACKING)] * 2
    assert measure_errors(estimates, scene_boxes) == expected


def test_scene_file_beside_a_single_target(directory):
    write_objects(directory / "everyone.mot")
    result = score_results(directory)
    assert select_errors(result.runs[0].metrics) == EXPECTED_ERRORS and not result.warnings


def test_own_id_is_not_another_object_while_the_target_is_marked_absent(directory):
    write_objects(directory / "everyone.mot")
    rows = [format_one_based(BOXES["T"])] * FRAME_COUNT
    rows[1] = "0,0,0,0"
    (directory / "groundtruth_rect.txt").write_text("\n".join(rows))
    assert select_errors(score_results(directory).runs[0].metrics) == EXPECTED_ERRORS


@pytest.mark.parametrize("file_name", ["objects.csv", "objects.txt", "everyone.mot"])
def test_truth_with_several_ids(directory, file_name):
    result = score_results(directory, [write_objects(directory.parent / file_name)])
    (run,) = [run for run in result.runs if run.trace.is_tracked.any()]
    assert (run.target_id, select_errors(run.metrics)) == ("2", EXPECTED_ERRORS)


def test_identity_errors_are_undefined_with_only_single_target_files(directory):
    write_boxes(directory / "groundtruth_rect.2.txt", "A" * FRAME_COUNT)
    for run in score_results(directory).runs:
        assert all(map(math.isnan, select_errors(run.metrics)))


@pytest.mark.parametrize(
    ("write_scene_file", "message"),
    [
        (lambda path: write_objects(path, "AB"), "no id in everyone.mot"),
        (lambda path: path.write_text("1,2,3"), "everyone.mot is ignored"),
    ],
)
def test_unusable_scene_file_is_a_warning(directory, write_scene_file, message):
    write_scene_file(directory / "everyone.mot")
    result = score_results(directory)
    assert all(map(math.isnan, select_errors(result.runs[0].metrics)))
    assert message in result.warnings[0]


@pytest.mark.parametrize("kind", ["mirrored", "reversed", "every-second"])
def test_copies_keep_the_scene_aligned_with_the_target(tmp_path, kind):
    directory = write_sequence(tmp_path / "moving", FRAME_COUNT)
    rows = (directory / "groundtruth_rect.txt").read_text().split()
    scene_rows = [f"{number},7,{row},1,1,1" for number, row in enumerate(rows, 1)]
    (directory / "everyone.mot").write_text("\n".join(scene_rows))
    (sequence,) = copies(find_sequences([directory]), kind)
    for annotated in sequence.iter_frames():
        assert annotated.scene_truth == ({"7": annotated.truth_boxes[""]}, {"": "7"})


def test_run_cache_keeps_identity_errors_and_depends_on_the_scene_file(directory, tmp_path):
    def evaluate_from_other_object():
        truth_files = [directory / "groundtruth_rect.txt"]
        sequences = find_sequences([directory], truth_files, rois=(BOXES["A"],))
        evaluation = evaluate(sequences, ["lcrst"], cache_directory=tmp_path / "runs")
        return evaluation.sequence_results[0].is_cached, select_errors(evaluation.mean("lcrst"))

    write_objects(directory / "everyone.mot")
    is_cached, errors = evaluate_from_other_object()
    assert not is_cached and errors[0] > 0 and errors[1] == 1
    assert evaluate_from_other_object() == (True, errors)
    write_objects(directory / "everyone.mot", "T")
    assert evaluate_from_other_object() == (False, (0, 0))
