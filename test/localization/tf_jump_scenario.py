"""A robot, a target and its twin, with a TF tree whose fixed frame jumps. It needs no ROS."""

from collections import deque
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from lcrst_tracker import CameraModel, FrameInputs, Pipeline, RigidTransform, Roi
from lcrst_tracker.camera.depth import DepthImage
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.camera.rigid_transform import BODY_FROM_OPTICAL, quaternion_from_yaw
from lcrst_tracker.core.errors import InvalidFrameError, TransformExtrapolationError
from lcrst_tracker.localization.localizer import CameraGeometry
from lcrst_tracker.simulation.textures import make_object_texture
from testbed.robot import CAMERA_HEIGHT, Billboard, MobileBase, RgbdCamera

CAMERA = CameraModel.from_fov(320, 240, np.radians(70))
STEP_DURATION = 0.05
STEP_NS = 50_000_000
START_STAMP = 100 * 10**9
JUMP_INDEX, FRAME_COUNT = 14, 28
TARGET = Billboard(make_object_texture(0), 0.0, 0.0)


def make_planar_pose(x=0.0, y=0.0, yaw=0.0, z=0.0):
    return RigidTransform.from_quaternion((x, y, z), quaternion_from_yaw(yaw))


def compute_camera_pose(base):
    return make_planar_pose(base.x, base.y, base.heading, CAMERA_HEIGHT).compose(BODY_FROM_OPTICAL)


class Capture(NamedTuple):
    stamp: int
    image: np.ndarray
    depth_mm: np.ndarray | None
    camera_pose: RigidTransform  # as TF reports it
    true_box: object
    true_velocity: np.ndarray  # of the target, in the reported frame


class Outcome(NamedTuple):
    """Of the frames from the jump on."""

    missed_indices: list[int]  # the target is not tracked, or another object is
    unlocalized_indices: list[int]
    max_velocity_error: float  # m/s
    jump_count: int


@dataclass(frozen=True)
class JumpScenario:
    """From `JUMP_INDEX` on, TF adds `jump` (x, y, yaw) to the base's pose, in the base's frame."""

    jump: tuple[float, float, float] = (0.0, 0.0, 0.0)
    spread_frame_count: int = 1  # over which TF's interpolation spreads it
    clock_step: float = 0.0  # seconds
    teleport: tuple[float, float, float] = (0.0, 0.0, 0.0)  # a real step of the base
    linear_speed: float = 0.5
    angular_speed: float = 0.0
    target_x: float = 4.3
    target_speed: float = 0.0  # along x
    has_depth: bool = True
    has_plain_walls: bool = False
    has_bystander: bool = False  # it is near, and walks out of the image
    blur_size: int = 1
    hidden_indices: range = range(0)  # in which a screen covers the target

    def render_captures(self):
        camera = RgbdCamera(CAMERA)
        base = MobileBase(heading=-self.angular_speed * JUMP_INDEX * STEP_DURATION)
        base.linear_speed, base.angular_speed = self.linear_speed, self.angular_speed
        pivot = make_planar_pose()
        for index in range(FRAME_COUNT):
            base.apply_command(self.linear_speed, self.angular_speed, STEP_DURATION)
            if index == JUMP_INDEX:
                pivot = make_planar_pose(base.x, base.y, base.heading)
                x, y, yaw = self.teleport
                base = replace(base, x=base.x + x, y=base.y + y, heading=base.heading + yaw)
            target = TARGET._replace(x=self.target_x + self.target_speed * index * STEP_DURATION)
            billboards = [target]
            if not self.hidden_indices:  # else a twin would be reacquired also without a jump
                billboards += [target._replace(y=-1.1), target._replace(y=1.1)]
            elif index in self.hidden_indices:
                billboards.append(Billboard(np.full((8, 8, 3), 90, np.uint8), 3.0, 0.0, 0.6))
            if self.has_bystander:
                bystander_y = 0.7 + 1.0 * max(index - JUMP_INDEX + 3, 0) * STEP_DURATION
                billboards.append(Billboard(make_object_texture(1), 2.0, bystander_y, 1.7, 0.35))
            image, depth_mm = self._render_images(camera, base, billboards)

            fraction = np.clip((index + 1 - JUMP_INDEX) / self.spread_frame_count, 0, 1)
            error = pivot.compose(make_planar_pose(*fraction * np.array(self.jump)))
            odom_from_room = error.compose(pivot.inverse())
            clock_offset = round(self.clock_step * 1e9) if index >= JUMP_INDEX else 0
            yield Capture(
                stamp=START_STAMP + index * STEP_NS + clock_offset,
                image=image,
                depth_mm=depth_mm if self.has_depth else None,
                camera_pose=odom_from_room.compose(compute_camera_pose(base)),
                true_box=camera.project_billboard(base, target),
                true_velocity=odom_from_room.rotation @ (self.target_speed, 0, 0),
            )

    def run(self, tf_delay_frame_count=0):
        """Track the target. With a TF delay, call the pipeline's steps as the node does."""
        captures = list(self.render_captures())
        real_height = 0.0 if self.has_depth else TARGET.height
        pipeline = Pipeline([Roi(captures[0].true_box, real_height=real_height)])
        if tf_delay_frame_count:
            tracks, states = _run_with_late_tf(pipeline, captures, tf_delay_frame_count)
        else:
            tracks, states = _run_with_all_inputs(pipeline, captures)

        def is_on_target(index):
            estimate = tracks[index].estimate
            return estimate.seen and estimate.box.iou(captures[index].true_box) > 0.5

        indices = [
            index
            for index in range(JUMP_INDEX, FRAME_COUNT - tf_delay_frame_count)
            if index in tracks and index not in self.hidden_indices
        ]
        velocity_errors = [
            np.linalg.norm(states[index].velocity - captures[index].true_velocity)
            for index in indices
            if states.get(index)
        ]
        return Outcome(
            missed_indices=[index for index in indices if not is_on_target(index)],
            unlocalized_indices=[index for index in indices if not states.get(index)],
            max_velocity_error=max(velocity_errors, default=np.inf),
            jump_count=pipeline.get_range_status().pose_jump_count,
        )

    def _render_images(self, camera, base, billboards):
        image, depth_mm = camera.render_images(base, billboards)
        if self.has_plain_walls:
            is_room = np.ones(image.shape[:2], bool)
            for billboard in billboards:
                box = camera.project_billboard(base, billboard)
                x, y, width, height = map(round, box.clip_to_image(CAMERA.width, CAMERA.height))
                is_room[y : y + height, x : x + width] = False
            image[is_room] = 150 + image[is_room] % 4
        return cv2.blur(image, (self.blur_size, 1)), depth_mm


def _run_with_all_inputs(pipeline, captures):
    tracks, states = {}, {}
    for index, capture in enumerate(captures):
        inputs = FrameInputs(
            Frame.from_image(capture.image, capture.stamp),
            depth=capture.depth_mm,
            camera=CAMERA,
            camera_pose=capture.camera_pose,
        )
        try:
            result = pipeline.process(inputs)
        except InvalidFrameError:
            continue  # a backward step is confirmed only by a later frame
        (tracks[index],) = result.tracks
        for target in result.localized_targets.values():
            states[index] = target.state
    return tracks, states


def _run_with_late_tf(pipeline, captures, delay):
    """The priors get an extrapolated pose, and the localization waits for the exact one."""
    tracks, states = {}, {}
    indices = {capture.stamp: index for index, capture in enumerate(captures)}
    received_captures = deque(maxlen=delay + 1)

    def lookup_camera_pose(frame_id, stamp):
        if not received_captures or stamp > received_captures[-1].stamp:
            raise TransformExtrapolationError("TF is late")
        return captures[indices[stamp]].camera_pose

    for index, capture in enumerate(captures):
        geometry = CameraGeometry(CAMERA)
        if index >= delay:
            received_captures.append(captures[index - delay])
            earlier, latest = received_captures[0].camera_pose, received_captures[-1].camera_pose
            geometry = CameraGeometry(CAMERA, latest.compose(earlier.inverse().compose(latest)))
        pipeline.add_depth(DepthImage.from_array(capture.depth_mm, capture.stamp))
        pipeline.add_frame(Frame.from_image(capture.image, capture.stamp))
        result = pipeline.track_latest_frame(lambda frame, geometry=geometry: geometry)
        (tracks[index],) = result.tracks
        pipeline.localize_tracks(result, geometry)
        for localization in pipeline.take_localizations(lookup_camera_pose):
            for target in localization.targets:
                states[indices[localization.stamp]] = target.state
    return tracks, states
