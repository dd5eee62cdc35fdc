"""`lcrst track` and `lcrst label` in a real window, with mouse and keyboard events."""

import contextlib
import csv
import json
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

from lcrst_tracker import Box
from testbed.scenes import make_multi_target_scene

SCENE = make_multi_target_scene(2, (320, 240), target_size=50)
DISPLAY_SCALE = 2  # the window enlarges images to a width of 640
FRAME_COUNT = 12
TIMEOUT = 60.0  # seconds


@pytest.fixture
def image_directory(tmp_path):
    directory = tmp_path / "clip"
    directory.mkdir()
    for index in range(FRAME_COUNT):
        cv2.imwrite(str(directory / f"{index}.png"), SCENE[index].frame.image)
    return directory


@contextlib.contextmanager
def start_lcrst(*arguments, env):
    command = [sys.executable, "-m", "lcrst_tracker", *map(str, arguments)]
    with subprocess.Popen(
        command, env=os.environ | env, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def compute_screen_corners(box):
    """Return left, top, right and bottom in screen pixels."""
    corners = box.x, box.y, box.x + box.width, box.y + box.height
    return [round(DISPLAY_SCALE * value) for value in corners]


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def parse_box(row):
    return Box(*(float(row[name]) for name in Box._fields))


def test_track_starts_on_the_dragged_boxes(screen, image_directory, tmp_path):
    first_box, second_box = SCENE[0].boxes
    tracks_path = tmp_path / "tracks.csv"
    with start_lcrst("track", image_directory, "--out", tracks_path, env=screen.env) as process:
        screen.focus_window("lcrst track")
        screen.press_key("Return")  # ignored without a box
        screen.drag_mouse(*compute_screen_corners(first_box))
        screen.drag_mouse(300, 300, 301, 301)  # an accidental click
        screen.drag_mouse(10, 10, 14, 90)  # too narrow
        screen.drag_mouse(10, 10, 90, 90)
        screen.press_key("BackSpace")
        left, top, right, bottom = compute_screen_corners(second_box)
        screen.drag_mouse(right, bottom, left, top)
        screen.press_key("Return")
        assert process.wait(TIMEOUT) == 0, process.stderr.read()
    rows = read_rows(tracks_path)
    assert len(rows) == 2 * FRAME_COUNT
    assert parse_box(rows[0]) == pytest.approx(first_box, abs=0.6)
    assert parse_box(rows[1]) == pytest.approx(second_box, abs=0.6)


def test_label_writes_sparse_ground_truth_that_eval_reads(screen, image_directory, tmp_path):
    truth_path = tmp_path / "truth.csv"
    label_arguments = "label", image_directory, "--every", 2, "--out", truth_path
    with start_lcrst(*label_arguments, env=screen.env) as process:
        screen.focus_window("lcrst label")
        screen.drag_mouse(10, 10, 90, 90)  # replaced by the next drag
        for index in (0, 2):
            screen.drag_mouse(*compute_screen_corners(SCENE[index].target_box))
            screen.press_key("Return")
        screen.run_xdotool("key", "s", "a", "q")  # skip, absent, finish
        assert process.wait(TIMEOUT) == 0, process.stderr.read()
    labels = read_rows(truth_path)
    assert [row["frame"] for row in labels] == ["1", "3", "7"]
    assert parse_box(labels[0]) == pytest.approx(SCENE[0].target_box, abs=0.6)
    assert parse_box(labels[1]) == pytest.approx(SCENE[2].target_box, abs=0.6)
    assert labels[2]["x"] == "NaN"

    report_directory = tmp_path / "eval"
    eval_arguments = "eval", image_directory, "--truth", truth_path, "--out", report_directory
    with start_lcrst(*eval_arguments, env={}) as process:
        assert process.wait(TIMEOUT) == 0, process.stderr.read()
    (boxes_path,) = report_directory.glob("boxes/*/*.txt")
    boxes = [Box(*values) for values in np.loadtxt(boxes_path, delimiter=",")]
    assert len(boxes) == FRAME_COUNT
    assert boxes[0] == pytest.approx(parse_box(labels[0]), abs=1e-3)
    assert min(box.iou(SCENE[index].target_box) for index, box in enumerate(boxes)) > 0.7
    # The target is tracked in frames 1 and 3, and in frame 7, where it is labeled absent.
    (tracker,) = json.loads((report_directory / "results.json").read_text())["trackers"].values()
    assert tracker["mean"]["recall"] == 1
    assert tracker["mean"]["precision"] == pytest.approx(2 / 3, abs=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize("command", ["track", "label"])
def test_missing_display_is_an_error_and_nothing_is_written(command, image_directory, tmp_path):
    pytest.importorskip("tkinter")
    output_path = tmp_path / "out.csv"
    with start_lcrst(
        command, image_directory, "--out", output_path, env={"DISPLAY": ""}
    ) as process:
        assert process.wait(TIMEOUT) == 1
        assert "there is no display" in process.stderr.read()
    assert not output_path.exists()
