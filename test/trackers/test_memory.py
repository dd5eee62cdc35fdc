"""Saving a target as bytes, and re-detecting it from them."""

import zlib
from pathlib import Path

import numpy as np
import pytest
from sample_data import format_roi, render_scene, write_sequence

from lcrst_tracker import InputError, Memory, State, create_tracker
from lcrst_tracker.cli.main import main
from lcrst_tracker.trackers.memory import MAGIC, MAX_SAVED_TARGET_BYTES
from testbed.scenes import make_multi_target_scene

CHECKSUM_BYTES = 4
LONG_TERM_TRACKERS = ["lcrst", "lcrst-fast", "psc"]


@pytest.fixture(scope="module")
def saved_target():
    images, boxes = render_scene()
    tracker = create_tracker()
    tracker.init(images[0], boxes[0][0])
    for image in images[1:]:
        tracker.update(image)
    return tracker.remember().to_bytes()


def append_checksum(body):
    return bytes(body) + zlib.crc32(body).to_bytes(CHECKSUM_BYTES, "little")


def set_version_2(saved_target):
    return append_checksum(MAGIC + b"\2" + saved_target[len(MAGIC) + 1 : -CHECKSUM_BYTES])


def search_scene(saved_target, tracker_name, seed):
    """Return the estimates and the last true box. Only seed 0 renders the saved target."""
    scene = make_multi_target_scene(1, (384, 288), seed, target_size=80)
    scene_frames = [scene[index] for index in range(40)]
    tracker = create_tracker(tracker_name)
    initial_estimate = tracker.recall(scene_frames[0].frame.image, Memory.from_bytes(saved_target))
    assert initial_estimate.state is State.LOST
    estimates = [tracker.update(scene_frame.frame.image) for scene_frame in scene_frames[1:]]
    return estimates, scene_frames[-1].target_box


@pytest.mark.parametrize("name", LONG_TERM_TRACKERS)
def test_saved_target_is_redetected_by_any_long_term_tracker(saved_target, name):
    estimates, true_box = search_scene(saved_target, name, seed=0)
    assert estimates[-1].seen
    assert estimates[-1].box.iou(true_box) > 0.6


@pytest.mark.parametrize("name", LONG_TERM_TRACKERS)
def test_another_object_is_not_mistaken_for_the_saved_target(saved_target, name):
    estimates, _ = search_scene(saved_target, name, seed=1)
    assert not any(estimate.seen for estimate in estimates)


def test_released_file_is_loaded(released_directory):
    memory = Memory.from_bytes((released_directory / "39573b6/target.bin").read_bytes())
    assert memory.views[0].box == (42.0, 66.5, 17.0, 50.0)
    assert memory.views[0].relative_size == pytest.approx(0.0992, abs=1e-4)
    images, _ = render_scene()
    assert create_tracker().recall(images[0], memory).state is State.LOST


@pytest.mark.parametrize(
    ("modify_bytes", "expected_message"),
    [
        pytest.param(lambda data: b"", "not a saved target", id="empty"),
        pytest.param(lambda data: data[:-1], "checksum", id="truncated"),
        pytest.param(lambda data: data + bytes(MAX_SAVED_TARGET_BYTES), "at most", id="oversized"),
        pytest.param(set_version_2, "version 2", id="newer"),
    ],
)
def test_invalid_bytes_are_rejected(saved_target, modify_bytes, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Memory.from_bytes(modify_bytes(saved_target))


def test_tracker_without_redetection_rejects_a_saved_target(saved_target):
    images, _ = render_scene()
    with pytest.raises(InputError, match="cannot load one"):
        create_tracker("lcrst-paper").recall(images[0], Memory.from_bytes(saved_target))


def test_corruption_with_a_valid_checksum_is_rejected_or_harmless(saved_target):
    rng = np.random.default_rng(0)
    images, _ = render_scene()
    for _ in range(150):
        body = bytearray(saved_target[:-CHECKSUM_BYTES])
        body[rng.integers(len(MAGIC), 500)] = rng.choice(list(b'0123456789-e.,"[\0\xff'))
        tracker = create_tracker("lcrst-fast")
        try:
            tracker.recall(images[0], Memory.from_bytes(append_checksum(body)))
        except InputError:
            continue
        assert np.isfinite(tracker.update(images[0]).box).all()


def test_track_command_saves_and_loads_a_target(tmp_path, monkeypatch):
    monkeypatch.chdir(write_sequence(tmp_path))
    _, boxes = render_scene()
    roi = format_roi(boxes[0][0])
    assert main(["track", ".", "--roi", roi, "--save-target", "target.bin"]) == 0
    assert main(["track", ".", "--load-target", "target.bin", "--out", "tracks.csv"]) == 0
    rows = Path("tracks.csv").read_text().splitlines()
    assert "LOST" in rows[1]
    assert "TRACKING" in rows[-1]
