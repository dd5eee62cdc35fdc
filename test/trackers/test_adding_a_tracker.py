"""The examples of docs/adding-a-tracker.md, installed and run as that page describes."""

import importlib
import re
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from lcrst_tracker import State, create_tracker, trackers
from lcrst_tracker.simulation.scenes import make_demo_scene
from lcrst_tracker.trackers.particle_filter.tracker import ParticleFilterTracker
from lcrst_tracker.trackers.registry import PRESETS, Preset
from lcrst_tracker.trackers.settings import GaussianSettings, TrackerSettings


@pytest.fixture(scope="module")
def scene_frames():
    scene = make_demo_scene(size=(320, 240))
    return [scene[index] for index in range(20)]


@pytest.fixture
def model_module(pytestconfig, tmp_path, monkeypatch):
    """Installs the page's two modules and their presets, and returns the first module."""
    page = (pytestconfig.rootpath / "docs/adding-a-tracker.md").read_text(encoding="utf-8")
    model_source, tracker_source, preset_source = re.findall(r"```python\n(.*?)```", page, re.S)
    sources = {"nearest_neighbor": model_source, "template_matching": tracker_source}
    for module_name, source in sources.items():
        (tmp_path / f"{module_name}.py").write_text(source, encoding="utf-8")
    monkeypatch.setattr(trackers, "__path__", [*trackers.__path__, str(tmp_path)])
    module = importlib.import_module("lcrst_tracker.trackers.nearest_neighbor")

    presets = {}
    registry_namespace = {
        "PRESETS": presets,
        "Preset": Preset,
        "TrackerSettings": TrackerSettings,
        "NearestNeighborSettings": module.NearestNeighborSettings,
    }
    exec(preset_source, registry_namespace)
    for name, preset in presets.items():
        monkeypatch.setitem(PRESETS, name, preset)
    yield module
    for module_name in sources:
        sys.modules.pop(f"lcrst_tracker.trackers.{module_name}", None)


def assert_tracks_target(tracker, scene_frames):
    first, *later_frames = scene_frames
    tracker.init(first.frame.image, first.target_box)
    ious = []
    for scene_frame in later_frames:
        estimate = tracker.update(scene_frame.frame.image)
        assert estimate.state is State.TRACKING
        ious.append(estimate.box.iou(scene_frame.target_box))
    assert np.mean(ious) > 0.7


def test_custom_appearance_model_tracks_in_the_long_term_tracker(model_module, scene_frames):
    assert_tracks_target(create_tracker("nearest-neighbor", sample_count=12), scene_frames)


def test_custom_appearance_model_detects_loss(model_module, scene_frames):
    tracker = create_tracker("nearest-neighbor")
    tracker.init(scene_frames[0].frame.image, scene_frames[0].target_box)
    other_image = make_demo_scene(seed=1, size=(320, 240))[0].frame.image[::-1]
    estimates = [tracker.update(other_image) for _ in range(20)]
    assert estimates[-1].state is State.LOST


def test_custom_appearance_model_tracks_in_the_particle_filter(model_module, scene_frames):
    @dataclass(frozen=True)
    class ParticleSettings(GaussianSettings, model_module.NearestNeighborSettings):
        pass

    settings = ParticleSettings()
    tracker = ParticleFilterTracker(settings, model_module.NearestNeighborModel(settings))
    assert_tracks_target(tracker, scene_frames)


def test_custom_tracker_tracks(model_module, scene_frames):
    assert_tracks_target(create_tracker("template-matching"), scene_frames)
