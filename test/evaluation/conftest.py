import pytest
from sample_data import write_sequence

from lcrst_tracker.evaluation.sequences import find_sequences


@pytest.fixture
def sequences(tmp_path):
    """One sequence of 8 frames, in `tmp_path / "walk"`."""
    return find_sequences([write_sequence(tmp_path / "walk", frame_count=8)])


@pytest.fixture(scope="session")
def moving_camera_bag(tmp_path_factory):
    """An RGB-D bag with TF and detections."""
    pytest.importorskip("rosbags")
    from camera_bags import write_moving_camera_bag

    path = tmp_path_factory.mktemp("bags") / "moving"
    return write_moving_camera_bag(path, frame_count=10, with_detections=True)


@pytest.fixture
def bag_sequences(moving_camera_bag):
    return find_sequences([moving_camera_bag.path], rois=(moving_camera_bag.roi,))
