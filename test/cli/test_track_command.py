"""`lcrst track`: its options, outputs and errors."""

import csv
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from sample_data import FRAME_PERIOD_NS, START_STAMP, format_roi, render_scene, write_bag

from lcrst_tracker import Box
from lcrst_tracker.io.messages.detections import detections_from_msg
from lcrst_tracker.io.messages.header import stamp_to_nanoseconds
from lcrst_tracker.io.recordings.source import open_source

_, TRUE_BOXES = render_scene()
ROI = format_roi(TRUE_BOXES[0][0])
TIMEOUT = 60.0  # seconds


def read_rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def parse_box(row):
    return Box(*(float(row[name]) for name in Box._fields))


def read_detection_messages(path):
    """Uses only rosbags, and the message definitions that are stored in the bag."""
    from rosbags.highlevel import AnyReader

    with AnyReader([Path(path)]) as reader:
        connections = reader.topics["/lcrst_tracker/detections"].connections
        return [
            reader.deserialize(data, connection.msgtype)
            for connection, _, data in reader.messages(connections)
        ]


def wait_for_temporary_rows(process, file_name, row_count):
    """Wait until the unfinished CSV file of a running command has `row_count` rows."""
    deadline = time.monotonic() + TIMEOUT
    while not any(len(read_rows(path)) >= row_count for path in Path().glob(f".*/{file_name}")):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline, f"{file_name} did not reach {row_count} rows"
        time.sleep(0.01)


def test_two_targets_from_a_bag_are_written_to_every_output(run_lcrst):
    pytest.importorskip("rosbags")
    images, true_boxes = render_scene(target_count=2)
    roi_options = [f"--roi={format_roi(box)}" for box in true_boxes[0]]
    outputs = "--out", "new/t.csv", "--video", "t.mp4", "--bag", "out", "--bag-images"
    output = run_lcrst("track", write_bag(Path("in"), images), *roi_options, *outputs)
    assert "Tracked 20 frames" in output

    rows = read_rows("new/t.csv")
    assert [(row["frame"], row["id"]) for row in rows] == [
        (str(frame_number), target_id) for frame_number in range(1, 21) for target_id in "12"
    ]
    assert rows[0]["stamp"] == "1700000000.123456789"
    for row in rows:
        assert parse_box(row).iou(true_boxes[int(row["frame"]) - 1][int(row["id"]) - 1]) > 0.7

    messages = read_detection_messages("out")
    assert [stamp_to_nanoseconds(message.header.stamp) for message in messages] == [
        START_STAMP + index * FRAME_PERIOD_NS for index in range(20)
    ]
    bag_boxes = [
        detection.box for message in messages for detection in detections_from_msg(message)
    ]
    assert np.allclose(bag_boxes, [parse_box(row) for row in rows], atol=1e-3)
    assert np.array_equal([frame.image for frame in open_source("out")], images)
    assert len(list(open_source("t.mp4"))) == 20


def test_options_override_the_parameter_file(run_lcrst):
    Path("c.yaml").write_text(f"tracker: kcf\nmax_targets: 1\ninitial_rois: [{ROI}]\n")
    command = (
        "track",
        "a walk",
        "--config",
        "c.yaml",
        "--out",
        "t.csv",
        "--overwrite",
        "--end",
        "0.1",
    )
    run_lcrst(*command)
    assert {row["tracker"] for row in read_rows("t.csv")} == {"kcf"}

    two_rois = "--roi", *ROI.split(","), "--roi", "-5,", "-5,40,40"
    assert "max_targets is 1" in run_lcrst(*command, *two_rois, expected_status=1)
    run_lcrst(*command, *two_rois, "--set", "max_targets=2", "--tracker", "lcrst")
    second_row = read_rows("t.csv")[1]
    assert (second_row["tracker"], parse_box(second_row)) == ("lcrst", (0, 0, 35, 35))


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["--roi", ROI], "t.csv exists"),
        (["--overwrite", "--roi", "1,2,3"], "four numbers"),
        (["--overwrite", "--roi", "900,2,30,30"], "outside the 192 x 144 image"),
        (["--overwrite", "--roi", ROI, "--tracker", "lcrts"], "did you mean 'lcrst'"),
        (["--overwrite", "--roi", ROI, "--set", "sede=1"], "did you mean 'seed'"),
        (["--overwrite", "--roi", ROI, "--video", "t.gif"], "must end in"),
        (["--overwrite", "--roi", ROI, "--bag", "a walk"], "is an input"),
        (["--overwrite", "--roi", ROI, "--config", "none.yaml"], "none.yaml"),
        (["--roi", ROI, "--tracker", "lcrst", "--tracker", "kcf"], "give one tracker"),
        (["--overwrite"], "--roi"),
    ],
)
def test_invalid_arguments_are_named_and_replace_nothing(run_lcrst, monkeypatch, arguments, cause):
    monkeypatch.delenv("DISPLAY", raising=False)
    Path("t.csv").write_text("old content")
    assert cause in run_lcrst("track", "a walk", "--out", "t.csv", *arguments, expected_status=1)
    assert Path("t.csv").read_text() == "old content"


def test_overwrite_never_removes_a_directory_that_is_not_a_bag(run_lcrst):
    pytest.importorskip("rosbags")
    command = "track", "a walk", "--roi", ROI, "--end", "0.1", "--bag", "out", "--overwrite"
    run_lcrst(*command)
    run_lcrst(*command)
    Path("out/notes.txt").write_text("not part of the bag")
    assert "not a bag" in run_lcrst(*command, expected_status=1)
    assert len(read_detection_messages("out")) == 3


@pytest.fixture
def long_sequence(run_lcrst):
    """Extends "a walk", so that a command is still running when the test signals it."""
    for frame_number in range(21, 3000):
        Path(f"a walk/img/{frame_number}.png").symlink_to("20.png")


@pytest.mark.usefixtures("long_sequence")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_interrupted_run_keeps_every_frame_in_every_output(lcrst_command, signal_number):
    pytest.importorskip("rosbags")
    outputs = "--out", "t.csv", "--video", "t.mp4", "--bag", "out"
    command = [*lcrst_command, "track", "a walk", "--roi", ROI, *outputs]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for_temporary_rows(process, "t.csv", row_count=6)
        process.send_signal(signal_number)
        _, stderr = process.communicate(timeout=TIMEOUT)
    assert "Interrupted after" in stderr
    assert process.returncode == 128 + signal_number
    row_count = len(read_rows("t.csv"))
    assert 5 < row_count == len(read_detection_messages("out")) == len(list(open_source("t.mp4")))
    assert not list(Path().glob(".*"))


@pytest.mark.usefixtures("long_sequence")
def test_second_signal_also_keeps_the_outputs(lcrst_command):
    command = [*lcrst_command, "track", "a walk", "--roi", ROI, "--out", "t.csv"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for_temporary_rows(process, "t.csv", row_count=6)
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=TIMEOUT)
    assert len(read_rows("t.csv")) >= 6
    assert not list(Path().glob(".*"))


def test_help_does_not_import_numpy(lcrst_command):
    python, *arguments = lcrst_command
    command = [python, "-X", "importtime", *arguments, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=TIMEOUT)
    assert "track" in result.stdout
    assert "numpy" not in result.stderr
