import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from sample_data import render_scene

import lcrst_tracker
from lcrst_tracker import create_tracker
from lcrst_tracker.evaluation.runner import Variant, evaluate
from lcrst_tracker.evaluation.sequences import find_sequences
from lcrst_tracker.pipeline.config import Config

IS_CACHED_SCRIPT = """
from pathlib import Path
from lcrst_tracker.evaluation.runner import evaluate
from lcrst_tracker.evaluation.sequences import find_sequences
evaluation = evaluate(find_sequences(["walk"]), ["kcf"], cache_directory=Path("runs"))
assert not evaluation.failures
print(evaluation.sequence_results[0].is_cached)
"""


@pytest.fixture
def is_cached(tmp_path):
    """A function that evaluates one sequence, and returns whether the run came from the cache."""

    def evaluate_with_cache(sequences, tracker="kcf", **settings):
        config = Config().with_overrides(settings)
        evaluation = evaluate(sequences, [tracker], config, cache_directory=tmp_path / "runs")
        assert not evaluation.failures
        return evaluation.sequence_results[0].is_cached

    return evaluate_with_cache


def test_a_cached_run_equals_the_original(bag_sequences, tmp_path):
    original = evaluate(bag_sequences, ["lcrst"], cache_directory=tmp_path)
    cached = evaluate(bag_sequences, ["lcrst"], cache_directory=tmp_path)
    assert [result.is_cached for result in original.sequence_results] == [False]
    assert [result.is_cached for result in cached.sequence_results] == [True]
    (original_trace,), (cached_trace,) = original.get_traces("lcrst"), cached.get_traces("lcrst")
    np.testing.assert_equal(cached_trace.get_arrays(), original_trace.get_arrays())


@pytest.mark.parametrize(
    "settings",
    [
        {"seed": 1},
        {"target_frame": "odom"},
        {"depth_tolerance": 0.1},
        {"detector_enabled": True},
        {"initial_real_height": 1.0},
    ],
    ids=str,
)
def test_each_setting_has_its_own_cache_entry(sequences, is_cached, settings):
    assert not is_cached(sequences)
    assert not is_cached(sequences, **settings)
    assert is_cached(sequences, **settings)
    assert is_cached(sequences)


def test_only_the_selected_trackers_settings_invalidate_a_run(sequences, is_cached):
    assert not is_cached(sequences, "lcrst")
    assert is_cached(sequences, "lcrst", trackers={"psc": {"peaks": 1}})
    assert not is_cached(sequences, "lcrst", trackers={"lcrst": {"peaks": 1}})


def test_changed_ground_truth_invalidates_a_run(sequences, is_cached):
    assert not is_cached(sequences)
    (truth_path,) = sequences[0].truth_files
    truth_path.write_text("".join(truth_path.read_text().splitlines(keepends=True)[:-1]))
    assert not is_cached(sequences)
    assert is_cached(sequences)


def test_a_changed_image_invalidates_a_run(sequences, is_cached):
    assert not is_cached(sequences)
    os.utime(sequences[0].path / "img" / "2.png", (0, 0))
    assert not is_cached(sequences)
    assert is_cached(sequences)


def test_a_changed_depth_image_invalidates_a_run(tmp_path, is_cached):
    images, boxes = render_scene()
    directory = tmp_path / "rgbd_dataset_freiburg1_desk"
    for name, image in (("rgb", images[0]), ("depth", np.full((144, 192), 9000, np.uint16))):
        (directory / name).mkdir(parents=True)
        for stamp in ("1700000000.00", "1700000000.04"):
            cv2.imwrite(str(directory / name / f"{stamp}.png"), image)
    sequences = find_sequences([directory], rois=tuple(boxes[0]))
    assert not is_cached(sequences)
    assert is_cached(sequences)
    os.utime(directory / "depth" / "1700000000.04.png", (0, 0))
    assert not is_cached(sequences)


@pytest.mark.parametrize("option", ["info_topic", "depth_topic", "detections_topic"])
def test_another_topic_invalidates_a_run(bag_sequences, is_cached, option):
    assert not is_cached(bag_sequences)
    assert not is_cached([replace(bag_sequences[0], source_options={option: "none"})])


def test_a_changed_network_file_invalidates_a_run(sequences, is_cached, tmp_path):
    network_path = tmp_path / "backbone.onnx"
    network_path.write_bytes(b"1")
    assert not is_cached(sequences, weights=str(tmp_path))
    assert is_cached(sequences, weights=str(tmp_path))
    network_path.write_bytes(b"22")
    assert not is_cached(sequences, weights=str(tmp_path))


def test_a_truncated_cache_file_is_replaced(sequences, is_cached, tmp_path):
    assert not is_cached(sequences)
    (cache_path,) = (tmp_path / "runs").iterdir()
    cache_path.write_bytes(cache_path.read_bytes()[:100])
    assert not is_cached(sequences)
    assert is_cached(sequences)


def test_a_run_with_a_tracker_factory_neither_reads_nor_writes_the_cache(
    sequences, is_cached, tmp_path
):
    def create_other_tracker(name, **settings):
        return create_tracker("lcrst", **settings)

    variant = Variant("kcf", "kcf", tracker_factory=create_other_tracker)
    assert not is_cached(sequences, variant)
    assert not is_cached(sequences, "kcf")
    evaluation = evaluate(sequences, [variant, "lcrst"], cache_directory=tmp_path / "runs")
    (actual,), (expected,) = evaluation.get_traces("kcf"), evaluation.get_traces("lcrst")
    assert np.array_equal(actual.boxes, expected.boxes)


@pytest.mark.usefixtures("sequences")
def test_changed_code_or_shipped_weights_invalidate_a_run(tmp_path):
    package_copy = shutil.copytree(Path(lcrst_tracker.__file__).parent, tmp_path / "lcrst_tracker")

    def is_cached_in_new_process():
        command = [sys.executable, "-c", IS_CACHED_SCRIPT]  # imports the copy in its directory
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()[-1] == "True"

    assert not is_cached_in_new_process()
    assert is_cached_in_new_process()
    for name in ("inference/refiner.npz", "trackers/long_term/verifiers.json", "core/box.py"):
        path = package_copy / name
        path.write_bytes(path.read_bytes() + b"\n")
        assert not is_cached_in_new_process(), name
