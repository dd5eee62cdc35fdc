"""Reading bags of every storage format, complete and damaged."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from sample_data import FRAME_PERIOD_NS, START_STAMP, render_scene, write_bag

from lcrst_tracker import InputError
from lcrst_tracker.io.recordings.base import DETECTIONS_TYPE, Role
from lcrst_tracker.io.recordings.source import open_source

pytest.importorskip("rosbags")

BAG_FORMATS = [
    *(("MCAP", compression) for compression in ("NONE", "STORAGE", "FILE", "MESSAGE")),
    *(("SQLITE3", compression) for compression in ("NONE", "FILE", "MESSAGE")),
    *(("ROS1", compression) for compression in ("NONE", "LZ4", "BZ2")),
]
IMAGES, _ = render_scene()


def write_sample_bag(directory, storage, compression="NONE", **options):
    """Return the paths of the bag and of its storage file."""
    name = "my run #1?.bag" if storage == "ROS1" else "my run"
    path = write_bag(directory / name, IMAGES, storage, compression, **options)
    return path, path if path.is_file() else next(path.glob("my run*"))


def read_images(source):
    return [frame.image for frame in source]


@pytest.mark.parametrize("storage, compression", BAG_FORMATS)
def test_each_format_is_read_from_its_directory_and_from_its_file(tmp_path, storage, compression):
    for path in write_sample_bag(tmp_path, storage, compression):
        source = open_source(path)
        frames = list(source)
        assert np.array_equal([frame.image for frame in frames], IMAGES)
        assert [frame.stamp for frame in frames] == [
            START_STAMP + index * FRAME_PERIOD_NS for index in range(20)
        ]
        assert frames[0].frame_id == "optical"
        assert source.frame_rate == pytest.approx(25)
        assert source.warnings == []


@pytest.mark.parametrize("zero_padding", [0, 4096])
@pytest.mark.parametrize("storage, compression", BAG_FORMATS)
def test_truncated_bag_yields_its_complete_messages_and_a_warning(
    tmp_path, storage, compression, zero_padding
):
    path, storage_file = write_sample_bag(tmp_path, storage, compression)
    data = storage_file.read_bytes()
    storage_file.write_bytes(data[: len(data) * 3 // 5] + bytes(zero_padding))
    if path.is_dir():
        (path / "metadata.yaml").unlink()
    source = open_source(path)
    images = read_images(source)
    assert 7 <= len(images) <= 12
    assert np.array_equal(images[:-1], IMAGES[: len(images) - 1])
    assert any("truncated" in warning for warning in source.warnings)


def test_ros1_bag_that_ends_inside_its_first_chunk_is_read(tmp_path):
    """The recorder leaves the size of an unfinished chunk at zero, and the records follow it."""
    data = bytearray(write_bag(tmp_path / "complete.bag", IMAGES[:2], "ROS1").read_bytes())
    chunk_offset = 13 + 4096  # after the magic and the padded bag header
    header_size = int.from_bytes(data[chunk_offset : chunk_offset + 4], "little")
    size_offset = chunk_offset + 4 + header_size
    data[size_offset : size_offset + 4] = bytes(4)
    (tmp_path / "run.bag.active").write_bytes(data[: -IMAGES[0].nbytes // 2])
    source = open_source(tmp_path / "run.bag.active")
    assert np.array_equal(read_images(source), IMAGES[:1])
    assert "truncated" in source.warnings[0]


def test_messages_that_are_only_in_the_write_ahead_log_are_read(tmp_path):
    path, storage_file = write_sample_bag(tmp_path, "SQLITE3")
    with closing(sqlite3.connect(storage_file, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode=WAL")
        database.execute(
            "INSERT INTO messages (topic_id, timestamp, data) "
            "SELECT topic_id, timestamp + 10000000000, data FROM messages LIMIT 3"
        )
        crashed_bag = shutil.copytree(path, tmp_path / "crashed #2")
    assert len(read_images(open_source(crashed_bag))) == 23


def test_fewer_messages_than_declared_gives_a_warning(tmp_path):
    path, storage_file = write_sample_bag(tmp_path, "SQLITE3")
    with closing(sqlite3.connect(storage_file, isolation_level=None)) as database:
        database.execute("DELETE FROM messages WHERE id > 15")
    source = open_source(path)
    assert len(read_images(source)) == 15
    assert source.warnings == [
        "read 15 of the 20 messages that the bag declares on /camera/image_raw"
    ]


def test_split_bag_is_read_in_order(tmp_path):
    (tmp_path / "split").mkdir()
    for index in range(12):
        part = write_bag(tmp_path / f"part{index}", IMAGES[index : index + 1])
        (part / f"part{index}.mcap").rename(tmp_path / "split" / f"run_{index}.mcap")
    assert np.array_equal(read_images(open_source(tmp_path / "split")), IMAGES[:12])


def test_several_image_topics_are_listed_without_the_depth_topic(tmp_path):
    path, _ = write_sample_bag(tmp_path, "MCAP", topics=("/left", "/right", "/depth/image"))
    with pytest.raises(InputError, match=r"(?s)--topic.*/left.*/right [^\n]*$"):
        open_source(path)


def test_topic_and_time_range_select_the_frames(tmp_path):
    path, _ = write_sample_bag(tmp_path, "MCAP", topics=("/left", "/right", "/depth/image"))
    source = open_source(path, "right", start=0.2, end=0.28)
    assert [frame_number for frame_number, _ in source.iter_frames()] == [6, 7]
    assert [message.role for message in source.iter_messages()] == [Role.IMAGE, Role.IMAGE]


@pytest.mark.parametrize("content, cause", [(b"", "file is empty"), (b"hello", "is not MCAP")])
@pytest.mark.parametrize("name", ["x.mcap", "x.db3", "x.bag"])
def test_file_that_is_not_a_bag_is_rejected(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_source(tmp_path / name)


@pytest.mark.parametrize(
    "name, topic, frame_count",
    [
        ("ros1_ctu_codecs/raw.bag", "/spot/camera/frontleft/image", 1),
        ("ros1_ctu_codecs/raw.bag", "/spot/camera/hand_color/image", 1),
        ("ros1_ctu_codecs/compressed.bag", "/spot/camera/hand_mono/image/compressed", 1),
        ("ros1_fiducials_board", None, 1),
        ("ros1_roboto_tiny", "/dvs/image_raw", 4),
        ("ros1_roboto_tiny_mcap", "/dvs1/image_raw", 3),
        ("ros2_ait_images", None, 3),
        ("ros2_rerun_mcap/rosbag2_2025_09_10-13_03_56_0.mcap", "/image", 1),
        ("ros2_rerun_mcap/rosbag2_2025_09_10-13_03_56_0.mcap", "/compressed_image", 1),
    ],
)
def test_third_party_bags_are_read_completely(data, name, topic, frame_count):
    source = open_source(data / "bags" / name, topic)
    assert len(read_images(source)) == frame_count
    assert source.warnings == []


def test_scan_of_ros1_mcap_equals_rosbags_on_the_original_bag(data):
    original_images, converted_images = (
        read_images(open_source(data / "bags" / name, "/dvs/image_raw"))
        for name in ("ros1_roboto_tiny", "ros1_roboto_tiny_mcap")
    )
    assert np.array_equal(original_images, converted_images)


@pytest.mark.parametrize(
    "name, cause",
    [
        ("ros1_ctu_codecs", "several recordings"),
        ("ros1_ctu_codecs/compressedDepth.bag", "compressed depth"),
        ("ros2_noimage_mcap_zstd", "no image topic"),
        ("ros2_noimage_split_sqlite3", r"(?s)no image topic.*AAA \(std_msgs/msg/String, 804\)"),
        ("ros2_noimage_talker_sqlite3", r"(?s)no image topic.*/topic \(std_msgs/msg/String, 10\)"),
        ("ros2_noimage_zstd", "is empty"),
    ],
)
def test_unusable_third_party_bags_are_rejected_with_the_cause(data, name, cause):
    with pytest.raises(InputError, match=cause):
        open_source(data / "bags" / name)


def test_detection_type_has_the_type_hash_of_vision_msgs():
    from lcrst_tracker.io.recordings.bag_types import load_typestore

    expected_hash = "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"
    assert load_typestore().hash_rihs01(DETECTIONS_TYPE) == expected_hash
