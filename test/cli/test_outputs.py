"""Outputs are replaced atomically, and special files and symlinks are written through."""

import os
import subprocess
from pathlib import Path

import pytest
from file_size_limit import limit_file_size
from sample_data import format_roi, render_scene

from lcrst_tracker import Box
from lcrst_tracker.cli.label import write_labels
from lcrst_tracker.drawing.selection import FrameLabel
from lcrst_tracker.io.recordings.outputs import replace_atomically

_, TRUE_BOXES = render_scene()
TRACK_ARGUMENTS = "track", "a walk", "--roi", format_roi(TRUE_BOXES[0][0]), "--overwrite"
TWO_FRAMES = "--end", "0.05"
CSV_HEADER = "frame,stamp,id,"


def read_tree(directory="."):
    """Return the content of every file, and None for every directory, by path."""
    return {
        path: path.read_bytes() if path.is_file() else None for path in Path(directory).rglob("*")
    }


@pytest.mark.parametrize(
    "option, name",
    [("--out", "t.csv"), ("--video", "t.mp4"), ("--bag", "bag"), ("--save-target", "t.target")],
)
def test_failed_write_keeps_the_old_output_and_leaves_no_temporary_file(run_lcrst, option, name):
    if option == "--bag":
        pytest.importorskip("rosbags")
    run_lcrst(*TRACK_ARGUMENTS, *TWO_FRAMES, option, name)
    expected_tree = read_tree()
    with limit_file_size(100):
        output = run_lcrst(*TRACK_ARGUMENTS, "--end", "0.1", option, name, expected_status=1)
    assert f"cannot write {name}: " in output
    assert read_tree() == expected_tree


def test_complete_output_is_kept_if_another_fails_to_close(run_lcrst):
    arguments = *TRACK_ARGUMENTS, *TWO_FRAMES, "--out", "t.csv", "--save-target", "t.target"
    with limit_file_size(400):
        assert "cannot write t.target" in run_lcrst(*arguments, expected_status=1)
    assert sorted(os.listdir()) == ["a walk", "t.csv"]
    assert len(Path("t.csv").read_text().splitlines()) == 3


def test_symlink_is_followed_and_permissions_are_preserved(run_lcrst):
    real_path = Path("results/real.csv")
    real_path.parent.mkdir()
    real_path.write_text("old")
    real_path.chmod(0o640)
    Path("link.csv").symlink_to(real_path)
    run_lcrst(*TRACK_ARGUMENTS, *TWO_FRAMES, "--out", "link.csv")
    assert Path("link.csv").is_symlink()
    assert real_path.read_text().startswith(CSV_HEADER)
    assert real_path.stat().st_mode & 0o777 == 0o640
    assert os.listdir("results") == ["real.csv"]


def test_fifo_is_written_in_place(run_lcrst):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        run_lcrst(*TRACK_ARGUMENTS, *TWO_FRAMES, "--out", "pipe")
        assert reader.read().startswith(CSV_HEADER)
    assert Path("pipe").is_fifo()


@pytest.mark.usefixtures("run_lcrst")
def test_stdout_that_is_redirected_to_a_file_is_written_in_place(lcrst_command):
    command = [*lcrst_command, *TRACK_ARGUMENTS, *TWO_FRAMES, "--out", "/dev/stdout"]
    with open("stdout.txt", "w+") as stdout:
        subprocess.run(command, stdout=stdout, check=True, timeout=60)
        assert stdout.read().startswith(CSV_HEADER)


def test_other_outputs_may_be_inside_the_bag_directory(run_lcrst):
    pytest.importorskip("rosbags")
    outputs = "--bag", "run", "--out", "run/t.csv", "--video", "run/t.avi"
    run_lcrst(*TRACK_ARGUMENTS, *TWO_FRAMES, *outputs)
    assert sorted(os.listdir("run")) == ["metadata.yaml", "run.mcap", "t.avi", "t.csv"]
    assert sorted(os.listdir()) == ["a walk", "run"]


def test_directory_is_replaced_as_a_whole(tmp_path):
    for file_name in ("old", "new"):
        with replace_atomically(tmp_path / "output") as temporary_path:
            temporary_path.mkdir()
            (temporary_path / file_name).touch()
    assert read_tree(tmp_path) == {tmp_path / "output": None, tmp_path / "output" / "new": b""}


@pytest.mark.parametrize("append", [False, True])
def test_failed_label_write_keeps_the_old_file(tmp_path, append):
    path = tmp_path / "truth.csv"
    write_labels(path, [FrameLabel(1, "1", Box(1, 2, 30, 40))], append=False)
    expected_tree = read_tree(tmp_path)
    with limit_file_size(path.stat().st_size - 1), pytest.raises(OSError):
        write_labels(path, [FrameLabel(2, "1", Box(1, 2, 30, 40))], append)
    assert read_tree(tmp_path) == expected_tree


def test_each_label_is_on_disk_before_the_next_is_requested(tmp_path):
    path = tmp_path / "truth.csv"
    line_counts = []

    def generate_labels():
        for frame_number in (1, 2, 3):
            yield FrameLabel(frame_number, "1", Box(1, 2, 30, 40))
            line_counts.append(len(path.read_text().splitlines()))

    write_labels(path, generate_labels(), append=False)
    assert line_counts == [2, 3, 4]
