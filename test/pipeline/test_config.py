"""Parameter files: the default one, released ones, and the notations that people use."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lcrst_tracker import Box, FrameInputs, InputError, Pipeline, Roi, State
from lcrst_tracker.io.parameter_file import load_config, read_parameter_sections
from lcrst_tracker.pipeline.config import Config
from lcrst_tracker.pipeline.roi import parse_rois

REPOSITORY_ROOT = Path(__file__).parents[2]
DEFAULT_CONFIG_PATH = REPOSITORY_ROOT / "config" / "tracker.yaml"


@pytest.fixture
def load_yaml(tmp_path):
    def load_yaml(text, encoding="utf-8"):
        (tmp_path / "my.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "my.yaml")

    return load_yaml


def test_default_file_lists_every_node_and_pipeline_setting_at_its_default():
    config = Config()
    assert set(read_parameter_sections(DEFAULT_CONFIG_PATH)["/**"]) == {
        *config.node.get_specs(),
        *config.pipeline.get_specs(),
    }
    assert load_config(DEFAULT_CONFIG_PATH) == config


def test_commented_tracker_setting_in_the_default_file_is_valid(load_yaml):
    config = load_yaml(re.sub(r"# (trackers:|  +\w+:)", r"\1", DEFAULT_CONFIG_PATH.read_text()))
    assert config.trackers != Config().trackers


def test_setting_names_are_unique_across_groups():
    names = [name for group in Config().get_groups().values() for name in group.get_specs()]
    assert len(names) == len(set(names))


def test_parameter_reference_is_up_to_date():
    tool = REPOSITORY_ROOT / "tools" / "parameter_reference.py"
    assert subprocess.run([sys.executable, tool, "--check"]).returncode == 0, "run `make docs`"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "drop_after: 5.0\nseed: 3",
        "drop_after: 5\r\nseed: 3.0\r\n",
        "drop_after: 5e0\nseed: '3'  # quoted",
        "/**:\n  ros__parameters:\n    drop_after: 5\n    seed: 3\n    use_sim_time: true",
        "ros__parameters: {drop_after: 5, seed: 3}",
        "front:\n  lcrst_tracker:\n    ros__parameters: {drop_after: 5, seed: 3}",
        "renamed:\n  ros__parameters: {drop_after: 5, seed: 3}",
        "lcrst_tracker: {ros__parameters: {seed: 3}}\n"
        "amcl: {ros__parameters: {alpha1: 1}}\n"
        "/**: {ros__parameters: {seed: 1, drop_after: 5}}",
    ],
)
def test_equivalent_files_give_equal_settings(load_yaml, text, encoding):
    assert load_yaml(text, encoding) == Config().with_overrides({"drop_after": 5.0, "seed": 3})


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("drop_afer: 5", "did you mean 'drop_after'"),
        ("drop_after: -1", "drop_after must be from 0"),
        ("drop_after: 5,5", "drop_after must be a number, not '5,5'"),
        ("drop_after: .nan", "drop_after must be from 0"),
        ("drop_after:", "drop_after must be a number"),
        ("drop_after:5", "space after the colon"),
        ("seed: 1.5", "must be an integer"),
        ("autostart: maybe", "true or false"),
        ("tracker: CSRT ", "unknown tracker"),
        ("trackers: {lcrts: {iterations: 3}}", "did you mean 'trackers.lcrst.iterations'"),
        ("initial_rois: [1, 2, 3]", "four numbers"),
        ("/**:\n  ros__parameters:\n    seed: 1\n  drop_after: 5", "not indented under"),
        ("/**:\n  ros_parameters:\n    seed: 1", "two underscores"),
        ("a: {ros__parameters: {seed: 1}}\nb: {ros__parameters: {seed: 2}}", "several nodes"),
        ("seed: 1\n\tdrop_after: 5", "line 2"),
    ],
)
def test_error_message_names_the_file_and_the_cause(load_yaml, text, expected_message):
    with pytest.raises(InputError, match=rf"(?s)my\.yaml: .*{re.escape(expected_message)}"):
        load_yaml(text)


@pytest.mark.parametrize(
    "rois",
    [
        "1,2,30,40; 5,6,70,80",
        "[1, 2, 30, 40, 5, 6, 70, 80.0]",
        "[[1, 2, 30, 40], [5, 6, 70, 80]]",
        "['1 2 30 40', '5,6,70,80']",
    ],
)
def test_initial_rois_are_parsed_in_every_notation(load_yaml, rois):
    parsed = parse_rois(load_yaml(f"initial_rois: {rois}").node.initial_rois)
    assert [roi.box for roi in parsed] == [(1, 2, 30, 40), (5, 6, 70, 80)]


def test_tracker_specific_settings_apply_only_to_that_tracker(load_yaml):
    config = load_yaml("seed: 7\ntrackers:\n  lcrst-paper:\n    particles: 11")
    settings = config.get_tracker_settings("lcrst-paper")
    assert (settings["particles"], settings["seed"]) == (11, 7)
    assert config.trackers["lcrst"] == Config().trackers["lcrst"]


RELEASED_VALUES = {
    "2b96840": {
        "tracker": "lcrst",
        "drop_after": 10.0,
        "trackers.lcrst.loyalty": 1.5,
        "trackers.lcrst.window_cells": 32,
        "trackers.lcrst.coast_time": 0.8,
    },
    "39573b6": {
        "tracker": "lcrst",
        "target_frame": "odom",
        "detector_classes": "person",
        "detector_heights": "person: 1.7",
        "drop_after": 60.0,
        "trackers.lcrst.loyalty": 1.5,
        "trackers.lcrst.refine_every": 3,
        "trackers.lcrst.coast_time": 1.0,
        "trackers.lcrst_paper.admitted": 0.5,
        "trackers.lcrst_paper.rivals": 2,
    },
}


@pytest.mark.parametrize("release", RELEASED_VALUES)
def test_released_parameter_file_sets_exactly_its_values(released_directory, release):
    defaults = Config().get_parameters()
    parameters = load_config(released_directory / release / "tuned.yaml").get_parameters()
    changed = {name: item.value for name, item in parameters.items() if item != defaults[name]}
    assert changed == RELEASED_VALUES[release]


@pytest.mark.parametrize("release", RELEASED_VALUES)
def test_released_timeouts_determine_when_a_target_is_lost_and_ended(released_directory, release):
    config = load_config(released_directory / release / "tuned.yaml")
    pipeline = Pipeline([Roi(Box(20, 20, 24, 24))], config=config)
    image = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
    pipeline.process(FrameInputs(image, stamp=1.0))
    period, states = 0.125, []
    for index in range(1, 1000):
        result = pipeline.process(FrameInputs(np.zeros_like(image), stamp=1.0 + index * period))
        if not result.tracks:
            break
        states.append(result.tracks[0].estimate.state)
    coast_time = RELEASED_VALUES[release]["trackers.lcrst.coast_time"]
    drop_after = RELEASED_VALUES[release]["drop_after"]
    assert states.count(State.COASTING) * period == pytest.approx(coast_time, abs=period)
    assert states.count(State.LOST) * period == pytest.approx(drop_after, abs=period)
