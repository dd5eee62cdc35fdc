"""A tracker whose correct output is known exactly, and frames for it."""

import numpy as np

from lcrst_tracker import Box, Estimate, FrameInputs, InputError, Pipeline, State, Tracker
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.inference.batching import make_completed_task
from lcrst_tracker.localization.localizer import CameraGeometry
from lcrst_tracker.trackers.base import Proposal

SECOND_NS, PERIOD_NS = 10**9, 10**8
FAILING_GRAY_VALUE = 13
MAX_STEP_PX = 12


class FakeTracker(Tracker):
    """Tracks the pixels with the gray value at its first box's center, within `MAX_STEP_PX`."""

    def __init__(self, detects_loss):
        super().__init__(detects_loss)
        self.gray_value = None
        self.box = None
        self.inputs = []  # of each `propose`
        self.decisions = []  # of each `commit`
        self.on_propose = lambda: None

    def _initialize(self, image, box):
        x, y = box.center
        self.gray_value, self.box = image[int(y), int(x)], box

    def _propose(self, inputs):
        self.inputs.append(inputs)
        self.on_propose()
        if self.gray_value == FAILING_GRAY_VALUE:
            raise ZeroDivisionError("injected failure")
        rows, columns = np.nonzero(inputs.image == self.gray_value)
        if not len(rows) or abs(columns.min() - self.box.x) > MAX_STEP_PX:
            estimate = Estimate(self.box, 0.0, State.LOST)
        else:
            box = self.box._replace(x=float(columns.min()), y=float(rows.min()))
            estimate = Estimate(box, self.gray_value / 255, State.TRACKING)
        return make_completed_task(Proposal(estimate))

    def _commit(self, proposal, accepted):
        self.decisions.append(accepted)
        self.box = proposal.estimate.box


class FakePipeline(Pipeline):
    """Uses `FakeTracker`, and begins by processing `frame_count` frames of `make_frame`."""

    def __init__(self, initial_rois=(), frame_count=0, **settings):
        self.created_trackers = []
        super().__init__(initial_rois, tracker_factory=self._create_fake_tracker, **settings)
        for index in range(frame_count):
            self.process_frame(index)

    def process_frame(self, index, **frame_options):
        return self.process(FrameInputs(make_frame(index, **frame_options)))

    def track_without_geometry(self):
        return self.track_latest_frame(lambda frame: CameraGeometry())

    def _create_fake_tracker(self, name, **settings):
        self.created_trackers.append(FakeTracker(detects_loss=name != "csrt"))
        return self.created_trackers[-1]


def get_true_box(index, row=0):
    return Box(5.0 + 2 * index, 5.0 + 20 * row, 10.0, 10.0)


def get_stamp(index):
    return 5 * SECOND_NS + index * PERIOD_NS


def make_frame(index, gray_values=(200, 100), stamp=None, width=300, frame_id="camera"):
    """One square for each gray value, each in its own row."""
    image = np.zeros((60, width), np.uint8)
    for row, gray_value in enumerate(gray_values):
        x, y, side, _ = map(int, get_true_box(index, row))
        image[y : y + side, x : x + side] = gray_value
    return Frame.from_image(image, get_stamp(index) if stamp is None else stamp, frame_id)


def make_corrupt_inputs(index):
    def decode():
        raise InputError("cannot be decoded")

    return FrameInputs(Frame(decode, 300, 60, 10, get_stamp(index), "camera"))


def get_boxes(result):
    return {track.id: track.estimate.box for track in result.tracks}
