"""Following a target that walks, is crossed by a distractor, stops, vanishes and returns."""

from collections import deque
from typing import NamedTuple

from closed_loop import ControllerLoop
from rgbd_harness import capture_rgbd

# isort: split
import numpy as np

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.io.messages.tracks import track_from_msg
from lcrst_tracker.simulation.textures import make_distractor_texture, make_object_texture
from testbed.robot import Billboard, MobileBase, RgbdCamera

STEP_DURATION = 0.05  # seconds per image and per command
LATENCY_STEP_COUNT = 3  # between an image's capture and its publication
CAMERA_MODEL = CameraModel.from_fov(320, 240, np.radians(80))
# The script, in seconds.
CROSSING_TIME = 5.5
STOP_TIME = 10.0
RESTART_TIME = 13.0
VANISH_TIME = 15.0
RETURN_TIME = 16.5
END_TIME = 21.0
TIMES = np.arange(0, END_TIME, STEP_DURATION)


class Trace(NamedTuple):
    """One value for each of `TIMES`."""

    distance: np.ndarray
    linear_speed: np.ndarray
    angular_speed: np.ndarray
    iou: np.ndarray  # of the reported box with the target's; NaN unless the state is TRACKING
    occluded_fraction: np.ndarray  # of the target's box, by the distractor's


def make_target_path():
    """Return x and y at `TIMES`: an S-bend at 1 m/s, an abrupt stop, and a slower stretch."""
    key_times = [1, 2, STOP_TIME - 0.2, STOP_TIME, RESTART_TIME, RESTART_TIME + 0.5, 17.5, 18]
    speed = np.interp(TIMES, key_times, [0, 1, 1, 0, 0, 0.6, 0.6, 0])
    heading = np.interp(TIMES, [2, 4.5, 6.5, 9.5], np.radians([0, 70, 70, -30]))
    velocity = speed[:, None] * np.stack([np.cos(heading), np.sin(heading)], axis=1)
    return np.array([-5, -3]) + np.cumsum(velocity * STEP_DURATION, axis=0)


def make_distractor_path(target_path):
    """Return x and y at `TIMES`: across the target's path, between the target and the robot."""
    crossing_point = target_path[np.searchsorted(TIMES, CROSSING_TIME - 0.5)]
    direction = np.array([np.sin(np.radians(70)), -np.cos(np.radians(70))])
    return crossing_point + 1.2 * np.clip(TIMES - CROSSING_TIME, -3, 3)[:, None] * direction


def compute_occluded_fraction(target_box, distractor_box):
    is_in_front = target_box and distractor_box and distractor_box.area > target_box.area
    return target_box.intersection(distractor_box).area / target_box.area if is_in_front else 0.0


def simulate_following(harness, seed=0):
    loop = ControllerLoop(harness, STEP_DURATION)
    camera, base = RgbdCamera(CAMERA_MODEL, seed), MobileBase(-7.0, -3.3)
    target_texture, distractor_texture = make_object_texture(seed), make_distractor_texture(seed)
    target_path = make_target_path()
    distractor_path = make_distractor_path(target_path)
    delayed_captures, rows = deque(), []
    for index, time in enumerate(TIMES):
        target = Billboard(target_texture, *target_path[index])
        distractor = Billboard(distractor_texture, *distractor_path[index])
        is_present = not VANISH_TIME <= time < RETURN_TIME
        billboards = [distractor, target] if is_present else [distractor]
        target_box = camera.project_billboard(base, target) if is_present else None
        stamp = loop.clock.now + loop.clock.step_nanoseconds
        delayed_captures.append((*capture_rgbd(camera, base, billboards, stamp), target_box))

        iou = np.nan
        if index == LATENCY_STEP_COUNT:
            loop.rgbd.follow_only(CAMERA_MODEL, *delayed_captures.popleft())
        elif index > LATENCY_STEP_COUNT:
            frame, depth_mm, true_box = delayed_captures.popleft()
            (track,) = loop.rgbd.publish_and_wait(frame, depth_mm)
            estimate = track_from_msg(track).estimate
            if estimate.seen:
                iou = estimate.box.iou(true_box) if true_box else 0.0

        loop.drive_base(base)
        distance = np.hypot(*base.to_optical_xz(target.x, target.y))
        distractor_box = camera.project_billboard(base, distractor)
        occluded_fraction = compute_occluded_fraction(target_box, distractor_box)
        rows.append((distance, base.linear_speed, base.angular_speed, iou, occluded_fraction))
    return Trace(*np.transpose(rows))


def select_interval(start_time, end_time):
    """Return the mask of `TIMES` in [start_time, end_time), allowing for rounding."""
    return (start_time - 1e-6 <= TIMES) & (end_time - 1e-6 > TIMES)


def test_robot_follows_stops_and_resumes(harness):
    trace = simulate_following(harness)

    is_moving = (trace.linear_speed > 0) | (trace.angular_speed != 0)
    is_settled = select_interval(RESTART_TIME - 1, RESTART_TIME)
    is_settled |= select_interval(END_TIME - 1, END_TIME)
    settled_distances = trace.distance[is_settled]
    last_motion_time = TIMES[select_interval(VANISH_TIME, RETURN_TIME) & is_moving].max()
    stop_delay = last_motion_time + STEP_DURATION - VANISH_TIME
    resume_time = TIMES[select_interval(RETURN_TIME, END_TIME) & is_moving].min(initial=np.inf)
    resume_delay = resume_time - RETURN_TIME
    print(
        f"minimum IoU {np.nanmin(trace.iou):.2f}; settled at {settled_distances.min():.2f} to "
        f"{settled_distances.max():.2f} m; nearest {trace.distance.min():.2f} m; "
        f"{trace.distance[select_interval(8, STOP_TIME)].mean():.2f} m behind at 1 m/s; "
        f"at rest after {stop_delay:.2f} s; moving again after {resume_delay:.2f} s"
    )
    assert trace.occluded_fraction.max() > 0.9, "the distractor must pass in front of the target"
    vanish_speed = trace.linear_speed[select_interval(VANISH_TIME - STEP_DURATION, VANISH_TIME)]
    assert vanish_speed > 0.4, "the target must vanish while the robot moves"
    assert np.nanmin(trace.iou) > 0.25
    assert np.abs(settled_distances - 1).max() <= 0.15
    assert trace.distance.min() >= 0.5
    assert stop_delay <= 0.5
    assert resume_delay <= 1.5
