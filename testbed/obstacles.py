"""Solid obstacles, and what a depth camera and a laser scanner on the simulated base measure."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.camera.rigid_transform import BODY_FROM_OPTICAL, RigidTransform
from lcrst_tracker.control.obstacles.scan_view import PlanarScan

from .robot import CAMERA_HEIGHT, MobileBase


class Cuboid(NamedTuple):
    """A solid that is aligned with the room's axes. Lengths are in meters."""

    x: float  # of its center
    y: float
    length: float  # along x
    width: float  # along y
    top: float  # above the floor
    bottom: float = 0.0

    def compute_distance(self, x: float, y: float) -> float:
        """Return the horizontal distance from the room's point (x, y)."""
        return math.hypot(
            max(abs(x - self.x) - self.length / 2, 0), max(abs(y - self.y) - self.width / 2, 0)
        )


def make_crate(x: float, y: float = 0.0, height: float = 0.3) -> list[Cuboid]:
    return [Cuboid(x, y, 0.4, 0.4, height)]


def make_figure(x: float, y: float = 0.0, height: float = 1.75) -> list[Cuboid]:
    """Return the shoes, legs and upper body of a person who faces the room's negative x axis."""
    scale = height / 1.75
    parts = [Cuboid(x, y, 0.22 * scale, 0.44 * scale, height, bottom=0.8 * scale)]
    for leg_y in (y - 0.12 * scale, y + 0.12 * scale):
        parts.append(Cuboid(x, leg_y, 0.12 * scale, 0.12 * scale, 0.8 * scale))
        parts.append(Cuboid(x - 0.08 * scale, leg_y, 0.28 * scale, 0.1 * scale, 0.1 * scale))
    return parts


def make_doorway(x: float, y: float = 0.0, width: float = 0.9) -> list[Cuboid]:
    """Return a wall across the x axis with an opening that is 2 m high."""
    sides = [Cuboid(x, y + side * (width / 2 + 1.5), 0.15, 3.0, 2.5) for side in (-1, 1)]
    return [*sides, Cuboid(x, y, 0.15, width, 2.5, bottom=2.0)]


def make_camera_mount(
    height: float = CAMERA_HEIGHT, tilt: float = 0.0, forward: float = 0.0
) -> RigidTransform:
    """Return the optical frame's pose on the base. `tilt` is in radians, and positive is down."""
    body = RigidTransform(
        Rotation.from_euler("y", tilt).as_matrix(), np.array([forward, 0, height])
    )
    return body.compose(BODY_FROM_OPTICAL)


def get_base_pose(base: MobileBase) -> RigidTransform:
    """Return the pose in the room of the base's frame, which is on the floor."""
    rotation = Rotation.from_euler("z", base.heading).as_matrix()
    return RigidTransform(rotation, np.array([base.x, base.y, 0.0]))


def cast_rays(
    pose: RigidTransform, rays: np.ndarray, cuboids: Sequence[Cuboid], has_floor: bool = True
) -> np.ndarray:
    """Return the multiple (N,) of each of the sensor's `rays` (3, N) that hits first, or inf."""
    directions = (pose.rotation @ rays).astype(np.float32)
    directions[directions == 0] = 1e-12
    inverses = 1 / directions
    hits = np.full(rays.shape[1], np.inf, np.float32)
    if has_floor:
        hits = np.where(inverses[2] < 0, -float(pose.translation[2]) * inverses[2], hits)
    for x, y, length, width, top, bottom in cuboids:
        corners = [[x - length / 2, y - width / 2, bottom], [x + length / 2, y + width / 2, top]]
        first, second = (corners - pose.translation).astype(np.float32)[..., None] * inverses
        entry, exit_ = np.minimum(first, second).max(axis=0), np.maximum(first, second).min(axis=0)
        hits = np.where((entry > 0) & (entry < exit_), np.minimum(hits, entry), hits)
    return hits


class SimulatedDepthCamera:
    """A stereo camera, with noise that grows with the squared depth, holes and speckle."""

    def __init__(
        self,
        camera: CameraModel,
        mount: RigidTransform,
        min_range: float = 0.3,
        max_range: float = 8.0,
        seed: int = 0,
    ) -> None:
        self.mount = mount
        self._shape = camera.height, camera.width
        self._range_limits = min_range, max_range
        self._rng = np.random.default_rng(seed)
        v, u = np.mgrid[: camera.height, : camera.width].reshape(2, -1) + 0.5
        self._rays = np.array(
            [(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, np.ones_like(u)]
        )

    def render_depth(
        self, base: MobileBase, cuboids: Sequence[Cuboid], has_floor: bool = True
    ) -> np.ndarray:
        """Return (H, W) uint16 millimeters, with 0 for no measurement."""
        pose = get_base_pose(base).compose(self.mount)
        depths = cast_rays(pose, self._rays, cuboids, has_floor)
        min_range, max_range = self._range_limits
        depths[(depths < min_range) | (depths > max_range)] = 0
        depths += 0.004 * depths**2 * self._rng.standard_normal(len(depths), np.float32)
        samples = self._rng.random(len(depths), np.float32)
        depths[samples < 0.05] = 0
        if has_floor:
            depths[samples > 0.999] = 0.6
        return (1000 * depths).astype(np.uint16).reshape(self._shape)


class SimulatedScanner:
    """A planar scanner with 1 cm of noise. Beams without a measurement are `missing_value`."""

    def __init__(
        self,
        mount: RigidTransform | None = None,
        field_of_view: float = math.tau,
        range_min: float = 0.12,
        missing_value: float = math.inf,
    ) -> None:
        self.mount = mount or RigidTransform(np.eye(3), np.array([0.0, 0.0, 0.2]))
        self._missing_value = missing_value
        self._rng = np.random.default_rng(0)
        increment = math.radians(0.5)
        angles = np.arange(round(field_of_view / increment)) * increment - field_of_view / 2
        self._rays = np.array([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
        self._empty_scan = PlanarScan(np.zeros(0), float(angles[0]), increment, range_min, 12.0)

    def render_scan(self, base: MobileBase, cuboids: Sequence[Cuboid]) -> PlanarScan:
        scan, pose = self._empty_scan, get_base_pose(base).compose(self.mount)
        ranges = cast_rays(pose, self._rays, cuboids, has_floor=False)
        ranges += 0.01 * self._rng.standard_normal(len(ranges), np.float32)
        ranges[(ranges < scan.range_min) | (ranges > scan.range_max)] = self._missing_value
        return scan._replace(ranges=ranges)
