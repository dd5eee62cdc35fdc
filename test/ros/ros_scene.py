"""A small looping scene with two targets, and a camera that publishes it in real time."""

import itertools
import threading
import time
from contextlib import contextmanager
from functools import cache

import cv2

from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.io.messages.tracks import track_from_msg
from testbed.scenes import make_multi_target_scene

SCENE = make_multi_target_scene(2, (320, 240), frame_count=120)
_FIRST_STAMP = 100 * 10**9
_FRAME_RATE = 30
_MIN_ON_TARGET_IOU = 0.6


def get_stamp(index):
    """Return the stamp of frame `index`, in nanoseconds."""
    return _FIRST_STAMP + index * 10**9 // _FRAME_RATE


@cache
def _render_image(index):
    return SCENE[index].frame.image


def make_frame(index, stamp=None, frame_id="camera"):
    if stamp is None:
        stamp = get_stamp(index)
    return Frame.from_image(_render_image(index % len(SCENE)), stamp, frame_id)


def write_images(directory, frame_count):
    """Write the first frames as a recording of PNG files."""
    for index in range(frame_count):
        cv2.imwrite(str(directory / f"{index}.png"), make_frame(index).image)


def get_true_box(index, target_index=0):
    return SCENE[index % len(SCENE)].boxes[target_index]


def is_on_target(track_msg, index, target_index=0):
    """Return whether a `Track` message is TRACKING, and on that object in frame `index`."""
    estimate = track_from_msg(track_msg).estimate
    iou = estimate.box.iou(get_true_box(index, target_index))
    return estimate.seen and iou > _MIN_ON_TARGET_IOU


@contextmanager
def stream_scene(tracker, rate=30.0):
    """Publish the scene at `rate` Hz with wall-clock stamps. Yields the frame index by stamp."""
    index_by_stamp = {}
    stop_event = threading.Event()

    def publish_frames():
        for index in itertools.count():
            stamp = time.time_ns()
            index_by_stamp[stamp] = index
            tracker.publish_image(make_frame(index, stamp))
            if stop_event.wait(1 / rate):
                return

    start_index = len(tracker.detections)
    thread = threading.Thread(target=publish_frames)
    thread.start()
    try:
        tracker.detections.wait_for_message(start_index=start_index)
        yield index_by_stamp
    finally:
        stop_event.set()
        thread.join()
