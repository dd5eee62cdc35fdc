"""Image directories and videos as sources."""

import os

import cv2
import numpy as np
import pytest
from file_size_limit import limit_file_size
from sample_data import render_scene, write_sequence

from lcrst_tracker import InputError
from lcrst_tracker.io.recordings.base import Role
from lcrst_tracker.io.recordings.source import open_source
from lcrst_tracker.io.recordings.video import VideoWriter

IMAGES, _ = render_scene()


def write_video(path):
    with VideoWriter(path, frame_rate=25) as writer:
        for image in IMAGES:
            writer.write(image)
    return path


def read_frame_numbers(source):
    return [frame_number for frame_number, _ in source.iter_frames()]


def test_images_are_in_natural_order_and_other_files_are_ignored(tmp_path):
    directory = write_sequence(tmp_path / "a walk")
    for name in ("._1.png", "Thumbs.db"):
        (directory / "img" / name).write_bytes(b"not an image")
    frames = list(open_source(directory, rate=10))
    assert np.array_equal([frame.image for frame in frames], IMAGES)
    assert [frame.stamp for frame in frames] == [index * 10**8 for index in range(20)]


def test_file_names_that_are_stamps_are_used_as_stamps(tmp_path):
    for name in ("1305031229.6", "1305031229.528748"):
        cv2.imwrite(str(tmp_path / f"{name}.png"), IMAGES[0])
    stamps = [frame.stamp for frame in open_source(tmp_path)]
    assert stamps == [1305031229_528748000, 1305031229_600000000]


def test_corrupt_frame_is_skipped_with_a_warning_and_keeps_its_number(tmp_path, caplog):
    directory = write_sequence(tmp_path)
    (directory / "img" / "3.png").write_bytes(b"")
    assert read_frame_numbers(open_source(directory)) == [1, 2, *range(4, 21)]
    assert "frame 3: 3.png" in caplog.text


@pytest.mark.parametrize("suffix", [".mp4", ".avi"])
def test_written_video_is_read_back(tmp_path, suffix):
    source = open_source(write_video(tmp_path / f"my clip: 100%{suffix}"))
    frames = list(source)
    assert (source.frame_rate, source.selected_frame_count, source.warnings) == (25, 20, [])
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(20) / 25)
    errors = np.subtract([frame.image for frame in frames], IMAGES, dtype=int)
    assert np.abs(errors).mean() < 6


def test_truncated_video_gives_a_warning(tmp_path):
    path = write_video(tmp_path / "clip.avi")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    source = open_source(path)
    frame_count = len(list(source))
    assert 5 < frame_count < 12
    assert source.warnings == [f"read {frame_count} of the 20 frames that the video declares"]


@pytest.mark.parametrize(
    "options, expected_numbers",
    [
        ({"start": 0.2, "end": 0.4}, range(7, 13)),
        ({"max_rate": 10}, range(1, 21, 3)),
        ({"max_rate": 30}, range(1, 21)),
        ({"max_rate": 20, "end": 0.3}, [1, 3, 4, 6, 7, 9]),
    ],
)
def test_time_range_and_max_rate_select_the_frames(tmp_path, options, expected_numbers):
    source = open_source(write_sequence(tmp_path), **options)
    assert read_frame_numbers(source) == list(expected_numbers)


@pytest.mark.parametrize(
    "name, options, cause",
    [
        ("missing", {}, "no such file"),
        ("groundtruth_rect.txt", {}, "cannot be read as a video"),
        ("img/1.png", {}, "give the directory"),
        ("img", {"start": 5}, "no frames in the selected time range; its duration is about 0.7 s"),
        ("img", {"start": 2, "end": 1}, "not valid"),
        ("img", {"topic": "/image"}, "not a bag"),
    ],
)
def test_invalid_source_is_rejected_with_the_cause(tmp_path, name, options, cause):
    with pytest.raises(InputError, match=cause):
        list(open_source(write_sequence(tmp_path) / name, **options))


def test_tum_sequence_provides_intrinsics_and_depth_in_meters(data):
    directory = data / "rgbd" / "tum_fr1_rpy"
    source = open_source(directory, end=0.05)
    recorded = list(source.iter_messages())
    assert [item.role for item in recorded] == [Role.CAMERA_INFO, Role.IMAGE, Role.DEPTH] * 2
    assert recorded[0].message.k[[0, 4, 2, 5]] == pytest.approx([517.3, 516.5, 318.6, 255.3])
    first_depth_file = min((directory / "depth").iterdir())
    stored_values = cv2.imread(str(first_depth_file), cv2.IMREAD_UNCHANGED)
    meters = recorded[2].message.data.view(np.float32)
    assert np.allclose(np.nan_to_num(meters), stored_values.ravel() / 5000)
    assert first_depth_file in source.files


def test_path_that_is_not_utf8_is_read_and_written(tmp_path):
    directory = tmp_path / os.fsdecode(b"caf\xe9")
    directory.mkdir()
    _, bmp_data = cv2.imencode(".bmp", IMAGES[0])
    (directory / "1.bmp").write_bytes(bmp_data)
    assert read_frame_numbers(open_source(directory)) == [1]
    assert len(read_frame_numbers(open_source(write_video(directory / "clip.mp4")))) == 20


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mkv"])
def test_failed_video_write_is_an_error(tmp_path, suffix):
    complete_size = write_video(tmp_path / f"complete{suffix}").stat().st_size
    with limit_file_size(complete_size // 2), pytest.raises(InputError, match="is the disk full"):
        write_video(tmp_path / f"clip{suffix}")
