"""An RGB-D camera on a differential-drive base, in a circular room with billboards."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.camera.rigid_transform import RigidTransform
from lcrst_tracker.core.box import Box
from lcrst_tracker.simulation.sprites import paste_texture
from lcrst_tracker.simulation.textures import ROOM_FLOOR_ROW, make_room_texture

ROOM_RADIUS = 15.0  # meters
CAMERA_HEIGHT = 0.6  # meters
MAX_LINEAR_ACCELERATION = 3.0  # m/s^2
MAX_ANGULAR_ACCELERATION = 8.0  # rad/s^2

_NEAR_PLANE = 0.1  # meters; a nearer billboard is not rendered
_TEXELS_PER_METER = 80.0  # on the wall and the floor
_IMAGE_NOISE_LEVELS = 4
_DEPTH_HOLE_FRACTION = 0.1
# A noisy depth is the true one in meters times a uniform factor in this interval.
_MIN_DEPTH_FACTOR, _DEPTH_FACTOR_SPAN = 980, 36


@dataclass
class MobileBase:
    x: float = 0.0  # meters
    y: float = 0.0
    heading: float = 0.0  # radians, counterclockwise from the x axis
    linear_speed: float = 0.0  # m/s
    angular_speed: float = 0.0  # rad/s

    def apply_command(self, linear_speed: float, angular_speed: float, duration: float) -> None:
        """Move for `duration` seconds at the commanded speeds, within the acceleration limits."""
        self.linear_speed = _limit_change(
            self.linear_speed, linear_speed, MAX_LINEAR_ACCELERATION * duration
        )
        self.angular_speed = _limit_change(
            self.angular_speed, angular_speed, MAX_ANGULAR_ACCELERATION * duration
        )
        self.heading += self.angular_speed * duration
        self.x += self.linear_speed * math.cos(self.heading) * duration
        self.y += self.linear_speed * math.sin(self.heading) * duration

    def to_optical_xz(self, x: float, y: float) -> tuple[float, float]:
        """Return how far the room's point (x, y) is to the right of the base, and ahead of it."""
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        offset_x, offset_y = x - self.x, y - self.y
        return offset_x * sin - offset_y * cos, offset_x * cos + offset_y * sin


class Billboard(NamedTuple):
    """An upright texture that always faces the camera. Lengths are in meters."""

    texture: np.ndarray
    x: float
    y: float
    height: float = 0.5
    aspect_ratio: float = 1.0  # width / height
    elevation: float = 0.0  # of its center above the camera


class RgbdCamera:
    """A level, forward-looking camera above the base's center of rotation."""

    def __init__(self, camera: CameraModel, seed: int = 0, noisy: bool = True) -> None:
        self.camera = camera
        self._noisy = noisy
        self._room_texture = make_room_texture(seed, (1920, 480))
        self._rng = np.random.default_rng(seed)
        ray_x = (np.arange(camera.width) + 0.5 - camera.cx) / camera.fx
        ray_y = (np.arange(camera.height)[:, None] + 0.5 - camera.cy) / camera.fy
        self._ray_x = ray_x.astype(np.float32)  # (W,), at z = 1
        self._ray_y = ray_y.astype(np.float32)  # (H, 1)
        self._floor_depth = CAMERA_HEIGHT / np.maximum(self._ray_y, 1e-6)

    def project_billboard(self, base: MobileBase, billboard: Billboard) -> Box | None:
        """Return the billboard's unclipped box, or None if it is not in front of the camera."""
        x, z = base.to_optical_xz(billboard.x, billboard.y)
        if z < _NEAR_PLANE:
            return None
        center_u, center_v = self.camera.project_point((x, -billboard.elevation, z))
        width = self.camera.fx * billboard.height * billboard.aspect_ratio / z
        height = self.camera.fy * billboard.height / z
        return Box.from_center(center_u, center_v, width, height)

    def render_images(
        self, base: MobileBase, billboards: Sequence[Billboard]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a uint8 (H, W, 3) BGR image, and (H, W) depth in uint16 millimeters.

        If the camera is noisy, the depth has 1% noise and 10% holes.
        """

        def get_z(billboard: Billboard) -> float:
            _, z = base.to_optical_xz(billboard.x, billboard.y)
            return z

        image, depth = self._render_room(base)
        for billboard in sorted(billboards, key=get_z, reverse=True):
            box = self.project_billboard(base, billboard)
            if box is not None:
                window, opacity = paste_texture(image, billboard.texture, box)
                depth[window][opacity > 0.5] = get_z(billboard)
        if not self._noisy:
            return image, (1000 * depth).astype(np.uint16)

        image_noise = self._rng.integers(_IMAGE_NOISE_LEVELS, size=image.shape, dtype=np.uint8)
        cv2.add(image, image_noise, dst=image)
        samples = self._rng.random(depth.shape, np.float32)
        is_hole = samples < _DEPTH_HOLE_FRACTION
        depth *= np.where(is_hole, 0, _MIN_DEPTH_FACTOR + _DEPTH_FACTOR_SPAN * samples)
        return image, depth.astype(np.uint16)

    def _render_room(self, base: MobileBase) -> tuple[np.ndarray, np.ndarray]:
        """Cast rays at the wall and the floor. The depth is in meters."""
        cos, sin = math.cos(base.heading), math.sin(base.heading)
        # Each column's ray in the room's frame, per meter of depth.
        direction_x, direction_y = cos + self._ray_x * sin, sin - self._ray_x * cos
        # It meets the circular wall at the positive root of a z^2 + 2 b z + c = 0.
        a = direction_x * direction_x + direction_y * direction_y
        b = direction_x * base.x + direction_y * base.y
        c = base.x**2 + base.y**2 - ROOM_RADIUS**2
        wall_depth = (np.sqrt(b * b - a * c) - b) / a
        is_wall = wall_depth < self._floor_depth
        depth = np.minimum(wall_depth, self._floor_depth)

        wall_angle = np.arctan2(
            base.y + wall_depth * direction_y, base.x + wall_depth * direction_x
        )
        wall_height = CAMERA_HEIGHT - self._ray_y * wall_depth
        floor_x, floor_y = base.x + depth * direction_x, base.y + depth * direction_y
        floor_row_count = len(self._room_texture) - ROOM_FLOOR_ROW - 1
        wall_row_offsets = -(_TEXELS_PER_METER * wall_height % ROOM_FLOOR_ROW)
        floor_row_offsets = _TEXELS_PER_METER * floor_x % floor_row_count
        columns = _TEXELS_PER_METER * np.where(is_wall, ROOM_RADIUS * wall_angle, floor_y)
        rows = ROOM_FLOOR_ROW + np.where(is_wall, wall_row_offsets, floor_row_offsets)
        image = cv2.remap(
            self._room_texture,
            columns.astype(np.float32),
            rows.astype(np.float32),
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_WRAP,
        )
        return image, depth


class TiltedRgbdCamera:
    """An `RgbdCamera` that is pitched down by `tilt` radians. It warps a level camera's images."""

    def __init__(self, camera: CameraModel, tilt: float, seed: int = 0) -> None:
        self.camera = camera
        # From this camera's optical frame to that of a level camera at the same position.
        self.level_from_tilted = RigidTransform(
            Rotation.from_euler("x", -tilt).as_matrix(), np.zeros(3)
        )
        v, u = np.mgrid[: camera.height, : camera.width] + 0.5
        rays = np.dstack(
            [(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, np.ones_like(u)]
        )
        level_x, level_y, level_z = np.moveaxis(rays @ self.level_from_tilted.rotation.T, 2, 0)
        self._level_depth_ratio = level_z  # the level camera's depth divided by this camera's

        # Pixels of the level camera, relative to its principal point.
        level_u, level_v = camera.fx * level_x / level_z, camera.fy * level_y / level_z
        level_model = CameraModel(
            width=int(np.ptp(level_u)) + 3,
            height=int(np.ptp(level_v)) + 3,
            fx=camera.fx,
            fy=camera.fy,
            cx=1 - level_u.min(),
            cy=1 - level_v.min(),
        )
        self._source_columns = (level_u + level_model.cx - 0.5).astype(np.float32)
        self._source_rows = (level_v + level_model.cy - 0.5).astype(np.float32)
        self._level_camera = RgbdCamera(level_model, seed)

    def project_billboard(self, base: MobileBase, billboard: Billboard) -> Box:
        """Return the unclipped box through the midpoints of the billboard's sides."""
        x, z = base.to_optical_xz(billboard.x, billboard.y)
        tilted_from_level = self.level_from_tilted.inverse()

        def project_offset(offset_x: float, offset_y: float) -> tuple[float, float]:
            point = x + offset_x, offset_y - billboard.elevation, z
            return self.camera.project_point(tilted_from_level.transform_point(point))

        half_width = billboard.height * billboard.aspect_ratio / 2
        half_height = billboard.height / 2
        left, _ = project_offset(-half_width, 0)
        right, _ = project_offset(half_width, 0)
        _, top = project_offset(0, -half_height)
        _, bottom = project_offset(0, half_height)
        return Box(left, top, right - left, bottom - top)

    def render_images(
        self, base: MobileBase, billboards: Sequence[Billboard]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the image and depth, as `RgbdCamera.render_images` does."""
        level_image, level_depth = self._level_camera.render_images(base, billboards)
        image = cv2.remap(level_image, self._source_columns, self._source_rows, cv2.INTER_LINEAR)
        depth = cv2.remap(level_depth, self._source_columns, self._source_rows, cv2.INTER_NEAREST)
        return image, (depth / self._level_depth_ratio).astype(np.uint16)


def _limit_change(value: float, requested_value: float, max_change: float) -> float:
    return value + min(max(requested_value - value, -max_change), max_change)
