"""Where the scene networks' files are found, and what depends on that."""

import pytest

from lcrst_tracker.evaluation.run_cache import RunCache
from lcrst_tracker.inference.weights import (
    describe_missing_scene_networks,
    find_nanotrack_directory,
    get_cache_directory,
    get_nanotrack_cache_directory,
)
from lcrst_tracker.pipeline.config import Config
from lcrst_tracker.trackers.registry import resolve_tracker_name


@pytest.fixture
def weights_directory(tmp_path, monkeypatch):
    """An empty `weights` directory, with a cache that has only NanoTrack."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    get_cache_directory("nanotrackv3").mkdir(parents=True)
    (tmp_path / "weights").mkdir()
    return tmp_path / "weights"


def write_network_file(directory, network, content=b"1"):
    directory.mkdir(exist_ok=True)
    (directory / f"{network}.onnx").write_bytes(content)


def test_missing_scene_networks_are_described(weights_directory):
    weights = str(weights_directory)
    assert "YOLOX-Nano and the re-identification" in describe_missing_scene_networks(weights)
    write_network_file(weights_directory, "yolox")
    assert describe_missing_scene_networks(weights) == (
        "lcrst-reid also needs the re-identification network OSNet, which is not installed: "
        "run `lcrst weights`."
    )
    write_network_file(get_cache_directory("osnet"), "osnet")
    assert describe_missing_scene_networks(weights) == ""


def test_directory_of_scene_networks_uses_the_cached_nanotrack(weights_directory):
    write_network_file(weights_directory, "yolox")
    write_network_file(weights_directory, "osnet")
    assert resolve_tracker_name("auto", str(weights_directory)) == "lcrst-reid"
    assert find_nanotrack_directory(str(weights_directory)) == str(get_nanotrack_cache_directory())


@pytest.mark.parametrize("network", ["yolox", "osnet"])
@pytest.mark.parametrize("is_in_cache", [True, False])
def test_changed_scene_network_invalidates_a_run(weights_directory, tmp_path, network, is_in_cache):
    directory = get_cache_directory(network) if is_in_cache else weights_directory
    config = Config().with_overrides({"weights": str(weights_directory), "tracker": "lcrst-reid"})
    run_cache = RunCache(tmp_path / "runs", "sequence")
    write_network_file(directory, network)
    original_path = run_cache._get_path(config)
    assert run_cache._get_path(config) == original_path
    write_network_file(directory, network, b"22")
    assert run_cache._get_path(config) != original_path
