import base64
import csv
import json
import signal
import subprocess
import time
from html.parser import HTMLParser
from pathlib import Path

import cv2
import numpy as np
import pytest
from sample_data import (
    FRAME_PERIOD_NS,
    START_STAMP,
    format_roi,
    render_scene,
    write_bag,
    write_sequence,
)

from lcrst_tracker.evaluation.trace import compute_row_ious
from lcrst_tracker.trackers.registry import get_preset

IMAGES, BOXES = render_scene()
ROI = format_roi(BOXES[0][0])
TRUTH_PATH = Path("a walk/groundtruth_rect.txt")
POLL_INTERVAL = 0.01  # seconds
PROCESS_TIMEOUT = 30  # seconds
RELEASED_AUCS = {"2b96840": 0.792, "39573b6": 0.800}  # by commit


class ReportPage(HTMLParser):
    """The tags, URLs and text of the report in an output directory."""

    def __init__(self, output_directory):
        super().__init__()
        self.tags, self.urls, self.text = [], [], ""
        self.feed(Path(output_directory, "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


def read_results(output_directory):
    return json.loads(Path(output_directory, "results.json").read_text())


def read_mean_metrics(output_directory, label):
    return read_results(output_directory)["trackers"][label]["mean"]


def read_mean_iou(output_directory, label):
    return read_mean_metrics(output_directory, label)["overlap"]


def list_json_keys(value, prefix=()):
    """Return the path of every key in nested dictionaries."""
    if not isinstance(value, dict):
        return {prefix}
    return {path for key in value for path in list_json_keys(value[key], (*prefix, key))} | {prefix}


@pytest.fixture
def moving_camera_bag(tmp_path):
    pytest.importorskip("rosbags")
    from camera_bags import write_moving_camera_bag

    return write_moving_camera_bag(tmp_path / "moving", frame_count=12, with_detections=True)


@pytest.fixture(params=RELEASED_AUCS)
def released_directory(data, request):
    directory = data.parent / "released" / request.param
    if not directory.is_dir():
        pytest.skip("needs the released versions' files beside the data")
    return directory


def test_all_outputs_agree_and_names_are_escaped(run_lcrst):
    name = '<script>"&'
    Path("a walk").rename(name)
    write_sequence(Path("broken<b>")).joinpath("groundtruth_rect.txt").write_text("<i>")
    output = run_lcrst(
        "eval", ".", "--tracker", "lcrst,kcf", "--seeds", 2, "--out", "out", expected_status=1
    )

    results = read_results("out")
    assert (results["format_version"], list(results["failures"])) == (1, ["broken<b>"])
    target = results["trackers"]["lcrst"]["targets"][name]
    assert f"{target['mean']['auc']:.3f}" in output

    (boxes_path,) = Path("out/boxes/lcrst-seed1").iterdir()
    boxes = np.loadtxt(boxes_path, delimiter=",")
    truth_boxes = np.loadtxt(f"{name}/groundtruth_rect.txt", delimiter=",")
    mean_iou = compute_row_ious(boxes, truth_boxes).mean()
    assert mean_iou == pytest.approx(target["seeds"]["1"]["overlap"], abs=1e-3)

    page = ReportPage("out")
    assert name in page.text and "broken<b>" in page.text and "Calibration" in page.text
    assert "script" not in page.tags and sum("svg+xml" in url for url in page.urls) == 5
    assert all(url.startswith(("#", "data:")) for url in page.urls)


def test_identity_errors_are_reported_only_if_everyone_is_labeled(run_lcrst):
    rows = TRUTH_PATH.read_text().split()
    other_row = "500,500,20,40"
    Path("saved.txt").write_text("\n".join([*rows[:-5], *[other_row] * 5]))
    output = run_lcrst("eval", "a walk", "--results", "saved.txt", "--out", "single")
    (tracker,) = read_results("single")["trackers"].values()
    assert tracker["mean"]["on_other_object"] is tracker["mean"]["identity_switches"] is None
    assert "switches" not in output

    TRUTH_PATH.with_name("everyone.mot").write_text(
        "".join(
            f"{number},1,{other_row},1,1,1\n{number},2,{row},1,1,1\n"
            for number, row in enumerate(rows, 1)
        )
    )
    output = run_lcrst("eval", "a walk", "--results", "saved.txt", "--out", "everyone")
    (tracker,) = read_results("everyone")["trackers"].values()
    assert (tracker["mean"]["on_other_object"], tracker["mean"]["identity_switches"]) == (0.25, 1)
    for text in (output, ReportPage("everyone").text):
        assert "on other" in text and "25.0%" in text and "switches" in text


def test_with_only_a_roi_the_report_shows_timing_and_agreement(run_lcrst):
    output = run_lcrst("eval", "a walk", "--roi", ROI, "--tracker", "lcrst,kcf", "--out", "out")
    assert "losses" in output and "AUC" not in output
    assert read_mean_iou("out", "kcf") is None
    chart_url = next(url for url in ReportPage("out").urls if "svg" in url)
    assert b"agreement" in base64.b64decode(chart_url.partition(",")[2])


def test_the_report_shows_each_loss_and_reacquisition_with_its_reason(run_lcrst):
    for frame_number in range(8, 13):
        cv2.imwrite(f"a walk/img/{frame_number}.png", np.zeros_like(IMAGES[0]))
    run_lcrst("track", "a walk", "--roi", ROI, "--out", "tracks.csv")
    assert "no image contrast" in Path("tracks.csv").read_text().splitlines()[8]
    run_lcrst("eval", "a walk", "--tracker", "lcrst", "--results", "tracks.csv", "--out", "both")
    run_lcrst("eval", "a walk", "--roi", ROI, "--out", "one")
    for output_directory, tracker_count in (("both", 2), ("one", 1)):
        page = ReportPage(output_directory)
        assert page.text.count("Lost at 0.23 s, frame 8\nno image contrast") == tracker_count
        assert page.text.count("Reacquired at 0.4") == tracker_count
        assert sum("jpeg" in url for url in page.urls) == 4 + 2 * tracker_count


def test_a_long_target_id_gets_its_own_boxes_file(run_lcrst):
    rows = [f"{number},{'é' * 200}{suffix},{ROI}" for suffix in "ab" for number in (1, 2)]
    Path("truth.csv").write_text("\n".join(["frame,id,x,y,w,h", *rows]), encoding="utf-8")
    run_lcrst("eval", "a walk", "--truth", "truth.csv", "--out", "out")
    assert len(list(Path("out/boxes/lcrst").iterdir())) == 2


# Depth, TF and detections


@pytest.mark.parametrize(
    "settings",
    [
        ["--set", "target_frame=odom"],
        ["--set", "target_frame=odom", "--set", "detector_enabled=true"],
        ["--set", "initial_real_height=0.4", "--depth-topic", "none"],
    ],
    ids=["depth and TF", "detector", "real height"],
)
def test_eval_and_track_give_equal_boxes_and_ranges(run_lcrst, moving_camera_bag, settings):
    arguments = [moving_camera_bag.path, "--roi", format_roi(moving_camera_bag.roi), *settings]
    run_lcrst("track", *arguments, "--out", "tracks.csv")
    run_lcrst("eval", *arguments, "--out", "out")

    with Path("tracks.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(moving_camera_bag.stamps) and all(row["range"] for row in rows)
    expected_boxes = [",".join(row[key] for key in ("x", "y", "width", "height")) for row in rows]
    assert Path("out/boxes/lcrst/moving.txt").read_text().split() == expected_boxes
    assert Path("out/ranges/lcrst/moving.txt").read_text().split() == [row["range"] for row in rows]


def test_a_detections_topic_without_the_detector_gives_a_warning(run_lcrst, moving_camera_bag):
    arguments = ["moving", "--roi", format_roi(moving_camera_bag.roi), "--end", 0.1, "--out", "out"]
    output = run_lcrst("eval", *arguments, "--detections-topic", "/detector/detections")
    assert "--detections-topic is ignored" in output


def test_a_tracks_file_keeps_its_ranges_and_a_skipped_frame_has_none(run_lcrst, moving_camera_bag):
    roi = format_roi(moving_camera_bag.roi)
    Path("truth.csv").write_text(f"frame,x,y,w,h\n1,{roi}")
    run_lcrst("track", moving_camera_bag.path, "--roi", roi, "--max-rate", 12.5, "--out", "t.csv")
    run_lcrst("eval", "t.csv", "--truth", "truth.csv", "--out", "out")
    with Path("t.csv").open() as file:
        expected_ranges = [row["range"] for row in csv.DictReader(file)]
    ranges = Path("out/ranges/t/t.txt").read_text().split()
    assert ranges[::2] == expected_ranges and set(ranges[1::2]) == {"nan"}


def test_overwriting_with_a_run_without_ranges_removes_the_ranges(run_lcrst, moving_camera_bag):
    arguments = ["eval", "moving", "--roi", format_roi(moving_camera_bag.roi), "--out", "out"]
    run_lcrst(*arguments)
    assert Path("out/ranges").is_dir()
    run_lcrst(*arguments, "--depth-topic", "none", "--overwrite")
    names = {path.name for path in Path("out").iterdir()}
    assert names == {"boxes", "report.html", "results.json", "runs"}


# Settings


def test_a_setting_applies_to_the_trackers_that_have_it(run_lcrst):
    trackers = ["--tracker", "kcf", "--tracker", "lcrst"]
    run_lcrst("eval", "a walk", "--end", 0.1, *trackers, "--set", "recovery=false", "--out", "out")
    settings = read_results("out")["request"]["trackers"]
    assert settings["lcrst"]["recovery"] is False and "recovery" not in settings["kcf"]


def test_a_setting_that_no_selected_tracker_has_is_rejected(run_lcrst):
    arguments = ["eval", "a walk", "--tracker", "kcf", "--set", "recovery=false", "--out", "out"]
    assert "unknown setting" in run_lcrst(*arguments, expected_status=1)


def test_one_run_compares_settings(run_lcrst):
    trackers = "lcrst,lcrst:learn_every=9,peaks=1,kcf"
    run_lcrst("eval", "a walk", "--tracker", trackers, "--set", "peaks=2", "--out", "out")
    all_settings = read_results("out")["request"]["trackers"].values()
    assert [(settings.get("learn_every"), settings.get("peaks")) for settings in all_settings] == [
        (get_preset("lcrst").settings.learn_every, 2),
        (9, 1),
        (None, None),
    ]
    assert read_mean_iou("out", "lcrst") != read_mean_iou("out", "lcrst:learn_every=9,peaks=1")
    assert "learn_every" in ReportPage("out").text


# The output directory


def test_results_of_other_settings_are_replaced_only_with_overwrite(run_lcrst):
    arguments = ["eval", "a walk", "--end", "0.2", "--out", "out"]
    run_lcrst(*arguments)
    assert "Reused" in run_lcrst(*arguments)
    for setting in ("seed=1", "target_frame=odom", "detector_enabled=true"):
        assert "--overwrite" in run_lcrst(*arguments, "--set", setting, expected_status=1)
    assert "Reused" not in run_lcrst(*arguments, "--seed", 1, "--overwrite")


def test_outputs_are_replaced_and_never_modified_in_place(run_lcrst):
    arguments = ["eval", "a walk", "--end", "0.2", "--out", "out"]
    run_lcrst(*arguments)
    (cache_path,) = Path("out/runs").iterdir()
    names = ["results.json", "report.html", "boxes/lcrst/a walk.txt", f"runs/{cache_path.name}"]
    for index, name in enumerate(names):
        Path("out", name).write_text("old")
        Path(f"link{index}").hardlink_to(Path("out", name))
    run_lcrst(*arguments, "--overwrite")
    for index, name in enumerate(names):
        assert Path(f"link{index}").read_text() == "old", name
        assert Path("out", name).read_bytes() != b"old", name


@pytest.mark.parametrize(
    ("signal_number", "expected_status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)]
)
def test_an_interrupted_evaluation_ends_its_workers_and_resumes(
    run_lcrst, lcrst_command, signal_number, expected_status
):
    long_sequence = write_sequence(Path("long"))
    extra_images = [long_sequence / "img" / f"{number}.png" for number in range(21, 9000)]
    for path in extra_images:
        path.symlink_to("20.png")
    (long_sequence / "groundtruth_rect.txt").write_text(f"frame,x,y,w,h\n1,{ROI}")
    arguments = ["eval", "a walk", "long", "--out", "out"]

    command = [*lcrst_command, *arguments, "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not any(Path("out").glob("runs/*.npz")):
            time.sleep(POLL_INTERVAL)
        process.send_signal(signal_number)
        # This returns only when no worker has the pipe open.
        _, stderr = process.communicate(timeout=PROCESS_TIMEOUT)
    assert process.returncode == expected_status and b"Traceback" not in stderr

    for path in extra_images:
        path.unlink()
    assert "Reused earlier runs on 1 of 2" in run_lcrst(*arguments)


# Ground truth


def test_an_initial_box_alone_is_tracked_but_gives_no_accuracy(run_lcrst):
    TRUTH_PATH.write_text(TRUTH_PATH.read_text().splitlines()[0])
    run_lcrst("eval", "a walk", "--out", "out")
    assert read_mean_iou("out", "lcrst") is None
    assert len(Path("out/boxes/lcrst/a walk.txt").read_text().split()) == 20


def test_too_few_rows_are_rejected_unless_the_first_frame_is_given(run_lcrst):
    TRUTH_PATH.write_text("\n".join(TRUTH_PATH.read_text().splitlines()[::5]))
    assert "4 rows for 20 frames" in run_lcrst("eval", "a walk", "--out", "out", expected_status=1)
    run_lcrst("eval", "a walk", "--first-frame", 1, "--out", "out")


def test_a_motchallenge_target_starts_on_its_first_row(run_lcrst):
    boxes = TRUTH_PATH.read_text().split()
    rows = [f"{number},7,{box},1,1,1" for number, box in enumerate(boxes, 1)]
    TRUTH_PATH.unlink()
    Path("a walk/img").rename("a walk/img1")
    Path("a walk/gt").mkdir()
    Path("a walk/gt/gt.txt").write_text("\n".join(rows[4:]))
    run_lcrst("eval", "a walk", "--out", "out")
    assert read_results("out")["trackers"]["lcrst"]["targets"]["a walk"]["frames"] == 16
    assert read_mean_iou("out", "lcrst") > 0.8


def test_sparse_ground_truth_by_stamp_with_a_late_target_and_other_ids(run_lcrst):
    pytest.importorskip("rosbags")
    images, boxes = render_scene(target_count=2)
    rows = ["stamp,id,x,y,w,h"]
    for target_index, (target_id, indices) in enumerate(
        {"cup": (0, 9, 19), "box": (5, 15)}.items()
    ):
        for index in indices:
            seconds = (START_STAMP + index * FRAME_PERIOD_NS) / 1e9
            rows.append(f"{seconds:.3f},{target_id},{format_roi(boxes[index][target_index])}")
    Path("truth.csv").write_text("\n".join(rows))
    run_lcrst("eval", write_bag(Path("run"), images), "--truth", "truth.csv", "--out", "live")
    cup_roi, box_roi = map(format_roi, boxes[0])
    run_lcrst("track", "run", "--roi", box_roi, "--roi", cup_roi, "--bag", "robot")
    run_lcrst("eval", "robot", "--truth", "truth.csv", "--results", "robot", "--out", "saved")

    for directory, label, sequence_name in (("live", "lcrst", "run"), ("saved", "robot", "robot")):
        targets = read_results(directory)["trackers"][label]["targets"]
        frame_counts = {
            name: (target["frames"], target["labelled_frames"]) for name, target in targets.items()
        }
        assert frame_counts == {f"{sequence_name}-cup": (20, 3), f"{sequence_name}-box": (15, 2)}
        assert read_mean_metrics(directory, label)["f"] == 1


# Saved results


def test_saved_results_score_the_same_as_the_run_that_wrote_them(run_lcrst):
    pytest.importorskip("rosbags")
    run_lcrst("track", "a walk", "--roi", ROI, "--out", "t.csv", "--bag", "robot", "--bag-images")
    saved_results = ["--results", "t.csv", "--results", "robot"]
    run_lcrst("eval", "a walk", "--tracker", "lcrst", *saved_results, "--out", "all")
    run_lcrst("eval", "t.csv", "--truth", TRUTH_PATH, "--out", "csv")
    run_lcrst("eval", "robot", "--results", "robot", "--truth", TRUTH_PATH, "--out", "bag")
    run_lcrst("eval", "a walk", "--results", "all/boxes/lcrst/a walk.txt", "--out", "boxes")
    mean_ious = [
        read_mean_iou("all", "t"),
        read_mean_iou("all", "robot"),
        read_mean_iou("csv", "t"),
        read_mean_iou("bag", "robot"),
        read_mean_iou("boxes", "a walk"),
    ]
    assert mean_ious == pytest.approx([read_mean_iou("all", "lcrst")] * 5, abs=1e-3)


def test_a_target_counts_as_lost_after_its_last_saved_result(run_lcrst):
    run_lcrst("track", "a walk", "--roi", ROI, "--out", "t.csv", "--end", 1 / 3)
    run_lcrst("eval", "a walk", "--results", "t.csv", "--out", "out")
    metrics = read_mean_metrics("out", "t")
    assert (metrics["precision"], metrics["recall"]) == (1, 0.5)


def test_results_of_a_released_version_keep_their_auc(run_lcrst, data, released_directory):
    pytest.importorskip("rosbags")
    saved_results = [
        f"--results={released_directory / name}" for name in ("tracks.csv", "detections")
    ]
    run_lcrst("eval", data / "short" / "Crossing", *saved_results, "--out", "out")
    aucs = [tracker["mean"]["auc"] for tracker in read_results("out")["trackers"].values()]
    assert aucs == pytest.approx([RELEASED_AUCS[released_directory.name]] * 2, abs=5e-4)


def test_results_json_has_every_key_of_a_released_version(run_lcrst, released_directory):
    released_results = read_results(released_directory)
    Path("a walk").rename("Crossing")
    trackers = ",".join(released_results["request"]["trackers"])
    run_lcrst("eval", "Crossing", "--end", 0.1, "--tracker", trackers, "--out", "out")
    missing_keys = list_json_keys(released_results) - list_json_keys(read_results("out"))
    # `request.trackers` lists the settings of the version that runs.
    assert not {key for key in missing_keys if key[:2] != ("request", "trackers")}


@pytest.mark.parametrize("file_name", ["tracker.yaml", "tuned.yaml"])
def test_a_released_parameter_file_is_accepted(run_lcrst, released_directory, file_name):
    arguments = ["a walk", "--roi", ROI, "--end", 0.2, "--config", released_directory / file_name]
    run_lcrst("track", *arguments, "--out", "tracks.csv")
    assert len(Path("tracks.csv").read_text().splitlines()) == 1 + 6
