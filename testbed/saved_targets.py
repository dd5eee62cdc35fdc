"""Clips in which a saved target is searched for: the rest of its video, and crowds of strangers."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from lcrst_tracker import Box, Memory, create_tracker
from lcrst_tracker.evaluation.ground_truth.annotations import FrameTruth
from lcrst_tracker.evaluation.sequences import Sequence

from .datasets import find_videos

# The videos of `crowds` and `people` that show people. The others show traffic.
CROWD_VIDEO_PREFIXES = ("crowds/mot", "crowds/kitti_0016", "people/")
SEARCH_SCALE = 2 / 3  # the resolution of the search, relative to that of the saved target
MIN_FRAME_PERIOD = 0.06  # seconds; a faster video is subsampled
MAX_SINGLE_TARGET_FRAME_COUNT = 300  # before subsampling
# Seconds
MAX_TRACKING_DURATION = 4.0  # before the target is saved
SEARCH_DELAY = 0.5  # between saving and the search in the same video
SEARCH_DURATION = 4.0


class ClipFrame(NamedTuple):
    image: np.ndarray
    stamp: float  # seconds
    truth_boxes: FrameTruth


class SearchTrial(NamedTuple):
    memory: Memory
    video_name: str  # in which the target was saved
    target_id: str | None  # in the `truth_boxes` of `frames`; None if they show only strangers
    frames: list[ClipFrame]

    def get_truth_box(self, frame: ClipFrame) -> Box | None:
        return None if self.target_id is None else frame.truth_boxes.get(self.target_id)


def make_search_trials(
    data_directory: Path, held_out: bool, stranger_clip_count: int
) -> list[SearchTrial]:
    """Save each target with `lcrst`, and pair it with its own video and with other crowd videos.

    Args:
        held_out: use only the videos in check.txt; otherwise only the others.
        stranger_clip_count: for each target. The clips are from the crowd videos in turn.
    """
    rng = np.random.default_rng(0)
    crowd_videos = [
        video
        for video in find_videos(data_directory, ["crowds", "people"], held_out)
        if video.name.startswith(CROWD_VIDEO_PREFIXES)
    ]
    own_trials, crowd_frames = [], {}
    for video in crowd_videos:
        frames = _read_frames(video, max_frame_count=None)
        crowd_frames[video.name] = [_downscale_frame(frame) for frame in frames]
        own_trials += _iter_own_video_trials(video.name, frames)
    for video in find_videos(data_directory, ["varied"], held_out):
        frames = _read_frames(video, MAX_SINGLE_TARGET_FRAME_COUNT)
        own_trials += _iter_own_video_trials(video.name, frames)

    trials = []
    for index, own_trial in enumerate(own_trials):
        trials.append(own_trial)
        other_names = [name for name in crowd_frames if name != own_trial.video_name]
        for offset in range(stranger_clip_count):
            frames = crowd_frames[other_names[(index + offset) % len(other_names)]]
            start = rng.uniform(frames[0].stamp, frames[-1].stamp - SEARCH_DURATION)
            clip = _cut_clip(frames, start, SEARCH_DURATION)
            trials.append(own_trial._replace(target_id=None, frames=clip))
    return trials


def _read_frames(video: Sequence, max_frame_count: int | None) -> list[ClipFrame]:
    frames: list[ClipFrame] = []
    for annotated in islice(video.iter_frames(), max_frame_count):
        stamp = annotated.frame.seconds
        if not frames or stamp - frames[-1].stamp >= MIN_FRAME_PERIOD:
            frames.append(ClipFrame(annotated.frame.image, stamp, annotated.truth_boxes))
    return frames


def _iter_own_video_trials(video_name: str, frames: list[ClipFrame]) -> Iterator[SearchTrial]:
    """Save each target after at most a third of its time in view, and yield the later frames."""
    for target_id in dict.fromkeys(key for frame in frames for key in frame.truth_boxes):
        stamps = [frame.stamp for frame in frames if frame.truth_boxes.get(target_id)]
        duration = min((stamps[-1] - stamps[0]) / 3, MAX_TRACKING_DURATION)
        first_frame, *later_frames = _cut_clip(frames, stamps[0], duration)
        initial_box = first_frame.truth_boxes[target_id]
        assert initial_box is not None
        tracker = create_tracker("lcrst")
        tracker.init(first_frame.image, initial_box, first_frame.stamp)
        for frame in later_frames:
            tracker.update(frame.image, frame.stamp)
        memory = Memory.from_bytes(tracker.remember().to_bytes())

        search_start = stamps[0] + duration + SEARCH_DELAY
        clip = _cut_clip(frames, search_start, min(SEARCH_DURATION, stamps[-1] - search_start))
        if len(clip) > 1:
            yield SearchTrial(memory, video_name, target_id, list(map(_downscale_frame, clip)))


def _cut_clip(frames: list[ClipFrame], start: float, duration: float) -> list[ClipFrame]:
    return [frame for frame in frames if start <= frame.stamp <= start + duration]


def _downscale_frame(frame: ClipFrame) -> ClipFrame:
    image = cv2.resize(
        frame.image, None, fx=SEARCH_SCALE, fy=SEARCH_SCALE, interpolation=cv2.INTER_AREA
    )
    truth_boxes = {
        target_id: box and Box(*(SEARCH_SCALE * value for value in box))
        for target_id, box in frame.truth_boxes.items()
    }
    return ClipFrame(image, frame.stamp, truth_boxes)
