"""The package as colcon installs it."""

import ros_harness  # noqa: F401

# isort: split
import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from ament_index_python import get_package_prefix, get_package_share_path

import lcrst_tracker
from lcrst_tracker.msg import Track

REPOSITORY_ROOT = Path(__file__).parents[2].resolve()
VISION_MSGS_4_1_1_HASHES = {
    "Detection2DArray": "214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968",
    "Detection3DArray": "793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018",
}


def run_without_checkout(command, directory):
    """Return the output of `command`, with the repository removed from PYTHONPATH."""
    python_path = [
        entry
        for entry in os.environ["PYTHONPATH"].split(":")
        if Path(entry).resolve() != REPOSITORY_ROOT
    ]
    env = os.environ | {"PYTHONPATH": ":".join(python_path)}
    return subprocess.check_output(command, cwd=directory, env=env, text=True)


@pytest.mark.skipif(os.environ.get("ROS_DISTRO") == "humble", reason="Humble has no type hashes")
@pytest.mark.parametrize("name", VISION_MSGS_4_1_1_HASHES)
def test_vision_msgs_has_the_released_wire_format(name):
    description_path = get_package_share_path("vision_msgs") / "msg" / f"{name}.json"
    entries = json.loads(description_path.read_text())["type_hashes"]
    hash_by_type = {entry["type_name"]: entry["hash_string"] for entry in entries}
    assert hash_by_type[f"vision_msgs/msg/{name}"] == f"RIHS01_{VISION_MSGS_4_1_1_HASHES[name]}"


def test_installed_package_has_both_the_source_and_the_generated_modules(tmp_path):
    script = (
        "import lcrst_tracker.srv; lcrst_tracker.create_tracker(); print(lcrst_tracker.__file__)"
    )
    output = run_without_checkout([sys.executable, "-c", script], tmp_path)
    assert output.startswith(get_package_prefix("lcrst_tracker"))


@pytest.mark.parametrize("relative_path", ["bin/lcrst", "lib/lcrst_tracker/lcrst"])
def test_installed_command_prints_the_version(tmp_path, relative_path):
    executable = Path(get_package_prefix("lcrst_tracker"), relative_path)
    assert lcrst_tracker.__version__ in run_without_checkout([executable, "--version"], tmp_path)


def test_manifest_version_equals_package_version():
    manifest = ElementTree.parse(REPOSITORY_ROOT / "package.xml")
    assert manifest.findtext("version") == lcrst_tracker.__version__


def test_track_message_constants_equal_the_state_enum():
    assert all(getattr(Track, state.name) == state.value for state in lcrst_tracker.State)


def test_rviz_layout_shows_only_topics_that_the_node_publishes(tracker):
    layout = yaml.safe_load((REPOSITORY_ROOT / "resource" / "tracker.rviz").read_text())
    displays = layout["Visualization Manager"]["Displays"]
    topics = [display["Topic"]["Value"] for display in displays if "Topic" in display]
    assert topics
    assert all(tracker.harness.node.count_publishers(f"/{topic}") for topic in topics)
