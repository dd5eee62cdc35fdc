"""Runs the built-in detector once for all targets, in the frame's path or beside it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core.box import Box
from ..core.detection import DetectionSet
from ..core.scene import SceneUpdate
from ..inference.loading import load_yolox
from ..inference.yolox import YoloxDetector
from .config import Config
from .frame_buffer import BufferedFrame

if TYPE_CHECKING:
    from ..association.scene_detector import SceneDetector

SCENE_TRACKER_NAME = "lcrst-reid"  # its `weights` and `runtime` settings load the networks
OUTPUT_INTERVAL = 0.2  # seconds between updates that only a subscriber needs


class SceneResult(NamedTuple):
    update: SceneUpdate
    entry: BufferedFrame  # of the update's image

    def make_detection_set(self) -> DetectionSet:
        """Return the objects as detections, whose ids are those of their scene tracks."""
        detections = [item.detection._replace(id=str(item.id)) for item in self.update.objects]
        return DetectionSet(self.entry.frame.stamp, detections, self.entry.frame.frame_id)


class SceneStage:
    """Serves one frame stream. Only the thread that tracks may call it.

    Args:
        executor: runs the networks, so that no frame waits for them. Their result is then returned
            with a later frame. Without one, results do not depend on the computer's speed.
    """

    def __init__(self, executor: ThreadPoolExecutor | None) -> None:
        self._executor = executor
        self._detector: SceneDetector | None = None  # created when it is first needed
        self._running_job: Future[SceneResult] | None = None
        self._last_start_time = -math.inf  # seconds, of the last image that was detected
        self._last_frame_time = -math.inf

    def process_frame(
        self,
        config: Config,
        entry: BufferedFrame,
        image: np.ndarray,
        interval: float,
        target_boxes: Sequence[Box],
    ) -> SceneResult | None:
        """Start a detection if one is due, and return the result that has become available.

        Args:
            image: the decoded pixels of `entry`.
            interval: the seconds between detections that are needed now; infinity for none.
            target_boxes: where the targets that need them were in the previous frame.
        """
        time = entry.time_seconds
        frame_period, self._last_frame_time = time - self._last_frame_time, time
        result = self._take_finished_result(time)
        # Choose the frame that is nearest to the time at which a detection is due.
        is_due = time - self._last_start_time >= interval - min(frame_period, interval) / 2
        if interval == math.inf or not is_due or self._running_job:
            return result

        self._last_start_time = time
        detector = self._detector = self._detector or make_scene_detector(config)

        def detect_scene() -> SceneResult:
            return SceneResult(detector.detect_scene(image, time, target_boxes), entry)

        if self._executor is None:
            return detect_scene()
        self._running_job = self._executor.submit(detect_scene)
        return result

    def _take_finished_result(self, time: float) -> SceneResult | None:
        job = self._running_job
        if job is None or not job.done():
            return None
        self._running_job = None
        update, entry = job.result()
        return SceneResult(update._replace(age=time - entry.time_seconds), entry)


def make_scene_detector(config: Config) -> SceneDetector:
    """Raises `InputError` if a network is missing or cannot be run."""
    from ..trackers.reid.factory import create_scene_detector  # imports scipy.optimize

    settings = config.get_tracker_settings(SCENE_TRACKER_NAME)
    return create_scene_detector(settings["weights"], settings["runtime"])


def load_detector(config: Config) -> YoloxDetector:
    """Raises `InputError` if the network is missing or cannot be run."""
    settings = config.get_tracker_settings(SCENE_TRACKER_NAME)
    return load_yolox(settings["weights"], settings["runtime"])
