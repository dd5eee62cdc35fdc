"""What `people.py` compares with: multi-object trackers, and the cost of detecting every frame."""

import importlib
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
from network_cache import memoize_networks
from scipy.optimize import linear_sum_assignment

from lcrst_tracker import Box, State
from lcrst_tracker.core.estimate import Estimate
from lcrst_tracker.core.limits import MIN_BOX_SIDE
from lcrst_tracker.evaluation.ground_truth.scene_truth import MIN_OBJECT_IOU
from lcrst_tracker.evaluation.results import Run
from lcrst_tracker.evaluation.trace import TraceBuilder
from lcrst_tracker.evaluation.tracker_run import RunSpec, TrackerRun
from lcrst_tracker.inference.coco import PERSON
from lcrst_tracker.inference.loading import load_osnet, load_yolox
from lcrst_tracker.pipeline.config import Config
from testbed.datasets import measure_frame_rate

MIN_EMBEDDED_SCORE = 0.25  # of a detection, in `EveryFrameBaseline`


class TrackFollower:
    """Reports the first track that overlaps one target, for as long as that track has a box."""

    def __init__(self, target_id):
        self.trace_builder = None  # until the target's first box
        self._target_id = target_id
        self._track_id = None

    def add_frame(self, annotated, estimates):
        """`estimates` are by track id."""
        truth_box = annotated.truth_boxes[self._target_id]
        if self._track_id is None and truth_box and estimates:
            best_id = max(estimates, key=lambda track_id: estimates[track_id].box.iou(truth_box))
            if estimates[best_id].box.iou(truth_box) > MIN_OBJECT_IOU:
                self._track_id = best_id
        estimate = estimates.get(self._track_id)
        if self.trace_builder is None:
            if truth_box is None:
                return
            self.trace_builder = TraceBuilder(self._target_id)
            estimate = Estimate(truth_box, 1.0, State.TRACKING)  # as for every tracker
        self.trace_builder.add_frame(
            annotated.number, estimate, annotated.truth_boxes, annotated.scene_truth
        )


class EveryFrameBaseline:
    """Detects, embeds every person, and assigns them to the previous frame's people.

    It has no motion model and no gallery, so its cost is a lower bound for such a tracker.
    """

    def __init__(self, weights_directory, runtime):
        self._detector = load_yolox(weights_directory, runtime)
        self._embedder = load_osnet(weights_directory, runtime)
        self._previous_people = []  # box, embedding

    def process_frame(self, annotated):
        image = annotated.frame.image
        detections = detect_people(self._detector, image)
        boxes = [detection.box for detection in detections if detection.score > MIN_EMBEDDED_SCORE]
        people = list(zip(boxes, self._embedder.extract_embeddings(image, boxes), strict=True))
        if people and self._previous_people:
            similarities = [
                [box.iou(other_box) + embedding @ other for other_box, other in people]
                for box, embedding in self._previous_people
            ]
            linear_sum_assignment(similarities, maximize=True)
        self._previous_people = people


def detect_people(detector, image):
    """Return the detections of people, clipped to the image."""
    height, width = image.shape[:2]
    people = [
        detection._replace(box=detection.box.clip_to_image(width, height))
        for detection in detector.detect_objects(image)
        if detection.label == PERSON
    ]
    return [person for person in people if min(person.box.width, person.box.height) >= MIN_BOX_SIDE]


def run_peers(cache_directory, weights_directory, frame_count, sequence_names, video):
    """Run each peer once through `video`, with its default settings, and return all `Run`s.

    Args:
        sequence_names: of the runs, by ground-truth file.
    """
    supervision, trackers = _import_package("supervision"), _import_package("trackers")
    memoize_networks(cache_directory, weights_directory, "auto")
    detector = load_yolox(weights_directory, "auto")
    frame_rate = measure_frame_rate(video)
    byte_track = trackers.ByteTrackTracker(frame_rate=frame_rate)
    bot_sort = trackers.BoTSORTTracker(frame_rate=frame_rate)
    peers = {
        "ByteTrack": lambda detections, image: byte_track.update(detections),
        "BoT-SORT": bot_sort.update,  # it compensates for camera motion from the image
    }
    names_by_target = {
        target_id: sequence_names[truth.path]
        for truth in video.read_ground_truths()
        for target_id in truth.boxes_by_target
    }
    followers = {
        (label, target_id): TrackFollower(target_id)
        for label in peers
        for target_id in names_by_target
    }

    for annotated in islice(video.iter_frames(), frame_count):
        image = annotated.frame.image
        people = detect_people(detector, image)
        corners = np.array([person.box for person in people], float).reshape(-1, 4)
        corners[:, 2:] += corners[:, :2]
        scores = np.array([person.score for person in people], float)
        for label, update_tracks in peers.items():
            tracks = update_tracks(supervision.Detections(corners, confidence=scores), image)
            estimates = _convert_tracks(tracks)
            for target_id in annotated.truth_boxes:
                followers[label, target_id].add_frame(annotated, estimates)
    return [
        Run(names_by_target[target_id], target_id, label, 0, follower.trace_builder.build_trace())
        for (label, target_id), follower in followers.items()
        if follower.trace_builder
    ]


def measure_cpu_seconds(variant, weights_directory, sequence):
    """Return the frame count, and the CPU seconds of `variant` and of `EveryFrameBaseline`.

    They take each frame in turn, on the same runtime. The first frame loads the networks, and is
    not counted. The networks of this process must not be memoized.
    """
    config = variant.make_config(Config()).with_overrides({"drop_after": 0})
    runners = [
        TrackerRun(RunSpec(variant.label, config), depth_topic=""),
        EveryFrameBaseline(weights_directory, variant.settings.get("runtime", "auto")),
    ]
    seconds = []
    for annotated in sequence.iter_frames():
        _ = annotated.frame.image  # decoding is not counted
        times = [time.process_time()]
        for runner in runners:
            runner.process_frame(annotated)
            times.append(time.process_time())
        seconds.append(np.diff(times))
    return len(seconds) - 1, *np.array(seconds)[1:].sum(axis=0)


def _import_package(name):
    """Import an installed package. This directory's `trackers.py` would shadow one of them."""
    original_path = list(sys.path)
    directory = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in original_path if Path(entry).resolve() != directory]
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise SystemExit(f"{error}: docs/evaluation.md says how to install the peers") from None
    finally:
        sys.path[:] = original_path


def _convert_tracks(tracks):
    """Return the confirmed tracks of a `supervision.Detections` as estimates, by track id."""
    return {
        track_id: Estimate(Box(left, top, right - left, bottom - top), score, State.TRACKING)
        for (left, top, right, bottom), _, score, _, track_id, _ in tracks
        if track_id >= 0
    }
