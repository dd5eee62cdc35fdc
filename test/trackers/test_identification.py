"""A loaded target is reported only after sustained evidence."""

import math
from itertools import islice

import numpy as np
import pytest

from lcrst_tracker import Memory, State, create_tracker
from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.core.priors import TrackingPriors
from lcrst_tracker.io.recordings.source import open_source
from lcrst_tracker.simulation.textures import make_distractor_texture, make_object_texture
from lcrst_tracker.trackers.factories import create_long_term_tracker
from lcrst_tracker.trackers.long_term.parameters import LongTermParameters
from testbed.robot import Billboard, MobileBase, RgbdCamera

CAMERA_MODEL = CameraModel.from_fov(256, 192, math.radians(70))
TARGET = Billboard(make_object_texture(0), 3.0, 0.8)
# Its logit is between `confirm_logit` and `identification_logit`.
STRANGER = Billboard(make_distractor_texture(0, similarity=5 / 9, variant=1), 3.0, -0.5)
# Its logit is above both.
TWIN = Billboard(make_distractor_texture(0, similarity=7 / 9, variant=2), 3.0, -0.5)
FRAME_RATE = 15


class SimulatedSearch:
    """A stationary camera, and a tracker that has loaded `memory`."""

    def __init__(self, memory, tracker=None):
        self.tracker = tracker or create_tracker("lcrst")
        self._camera = RgbdCamera(CAMERA_MODEL)
        self._stamp = 0.0
        self.tracker.recall(self._render_image([]), memory, self._stamp)

    def track_frames(self, billboards, frame_count, frame_rate=FRAME_RATE, has_detector=False):
        """Return the estimate of each frame."""
        boxes = [get_box(billboard) for billboard in billboards if has_detector]
        priors = TrackingPriors(detection_boxes=boxes)
        estimates = []
        for _ in range(frame_count):
            self._stamp += 1 / frame_rate
            image = self._render_image(billboards)
            estimates.append(self.tracker.update(image, self._stamp, hints=priors))
        return estimates

    def track_until_found(self, billboard):
        assert any(self.track_frames([billboard], 1)[0].seen for _ in range(30))

    def _render_image(self, billboards):
        image, _ = self._camera.render_images(MobileBase(), billboards)
        return image


def get_box(billboard):
    return RgbdCamera(CAMERA_MODEL).project_billboard(MobileBase(), billboard)


def assert_not_reported(estimates):
    assert all(estimate.state is State.LOST for estimate in estimates)
    assert max(estimate.score for estimate in estimates) < 0.5


@pytest.fixture(scope="module")
def memory():
    camera, tracker = RgbdCamera(CAMERA_MODEL), create_tracker("lcrst")
    images = [camera.render_images(MobileBase(), [TARGET])[0] for _ in range(31)]
    tracker.init(images[0], get_box(TARGET))
    for image in images[1:]:
        tracker.update(image)
    return tracker.remember()


@pytest.mark.parametrize("has_detector", [False, True])
@pytest.mark.parametrize("frame_rate", [5, 30])
def test_stranger_is_not_reported_and_does_not_block_the_search(memory, frame_rate, has_detector):
    search = SimulatedSearch(memory)
    assert_not_reported(search.track_frames([STRANGER], 3 * frame_rate, frame_rate, has_detector))
    assert search.tracker.remember() == memory

    estimates = search.track_frames([STRANGER, TARGET], 2 * frame_rate, frame_rate, has_detector)
    assert estimates[-1].seen
    assert all(estimate.box.iou(get_box(TARGET)) > 0.6 for estimate in estimates if estimate.seen)


def test_candidates_change_no_model_before_identification(memory):
    """The models are equal after a stranger and after an empty room."""
    model_arrays = []
    for earlier_billboards in ([], [STRANGER]):
        search = SimulatedSearch(memory)
        search.track_frames(earlier_billboards, 20)
        models = search.tracker._target.models
        model_arrays.append((models.statistics.mean, models.short_term_tracker._adaptive_weights))
    for expected, actual in zip(*model_arrays, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_gap_between_two_frames_is_not_evidence(memory):
    parameters = LongTermParameters(min_identity_evidence=2.0)
    search = SimulatedSearch(memory, create_long_term_tracker("lcrst", parameters=parameters))
    assert_not_reported(search.track_frames([TARGET], 3, frame_rate=0.1, has_detector=True))
    assert search.track_frames([TARGET], 15)[-1].seen


@pytest.mark.parametrize("first_object", [TARGET, TWIN], ids=["target", "twin"])
def test_early_loss_undoes_the_identification(memory, first_object):
    search = SimulatedSearch(memory)
    search.track_until_found(first_object)
    assert all(estimate.seen for estimate in search.track_frames([first_object], FRAME_RATE))
    assert search.tracker.remember() != memory

    assert not any(estimate.seen for estimate in search.track_frames([], 4 * FRAME_RATE))
    assert search.tracker.remember() == memory
    stranger = STRANGER._replace(y=first_object.y)
    assert_not_reported(search.track_frames([stranger], 2 * FRAME_RATE))
    search.track_until_found(TARGET)


def test_late_loss_keeps_the_models(memory):
    search = SimulatedSearch(memory)
    search.track_until_found(TARGET)
    search.track_frames([TARGET], 3 * FRAME_RATE)
    updated_memory = search.tracker.remember()
    search.track_frames([], 4 * FRAME_RATE)
    assert search.tracker.remember() == updated_memory != memory
    search.track_until_found(TARGET)


def test_released_target_is_found_within_a_fifth_of_a_second(data, released_directory):
    memory = Memory.from_bytes((released_directory / "39573b6/target.bin").read_bytes())
    first_frame, *later_frames = islice(open_source(data / "short/Crossing"), 30)
    tracker = create_tracker("lcrst")
    tracker.recall(first_frame.image, memory)
    estimates = [tracker.update(frame.image) for frame in later_frames]
    assert all(estimate.seen for estimate in estimates[5:])
