"""Estimates the floor's plane from depth.

In the optical frame, the plane is the vector w for which w . p = 1 at each of its points p. It
points down, and its length is the inverse of the camera's height. The inverse depth of a ray
(x / z, y / z, 1) is then linear in w, and a stereo camera's noise is uniform in inverse depth.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...camera.rigid_transform import RigidTransform

_MAX_FIT_DEPTH = 6.0  # meters
# A point is on the plane within this many meters, plus this fraction of its depth.
_INLIER_TOLERANCE, _INLIER_TOLERANCE_RATIO = 0.015, 0.01
_MIN_SUPPORT = 0.04  # fraction of the grid's blocks that must be on a plane
_MAX_FRACTION_BELOW = 0.1  # of the blocks; more points below a plane start a new search
_MAX_REFINEMENT = 0.02  # relative change of the plane, about 1 degree; more starts a search
_SEARCH_INTERVAL = 3  # frames after a search that found no better plane
_HYPOTHESIS_COUNT = 150
_SCORED_POINT_COUNT = 200
_SEARCH_REFIT_COUNT = 3
_BELOW_PENALTY = 8  # inliers that each point below a hypothesis cancels
_MIN_SUPPORT_RATIO = 3  # inliers per point below a plane
_TRIANGLE_OFFSETS = np.array([[0, 0, -3], [-3, 3, 0]])  # rows and columns of a hypothesis' blocks

# With TF, the floor is nearly level in the base's frame, and the base's origin is not below it.
_MAX_MOUNT_ERROR = math.radians(8)
_MAX_BASE_HEIGHT = 0.6  # meters
_HEIGHT_TOLERANCE = 0.08  # meters between two estimates of the same floor
# Without TF, any camera that looks forward is accepted. Positive pitch is down.
_MIN_PITCH, _MAX_PITCH, _MAX_ROLL = math.radians(-20), math.radians(60), math.radians(12)
_HEIGHT_TOLERANCE_RATIO = 0.1  # of the camera's height, by which a new floor may be higher
_MIN_CAMERA_HEIGHT, _MAX_CAMERA_HEIGHT = 0.05, 2.5  # meters


class FloorPlane(NamedTuple):
    """The floor in the base's frame. A point's height above it is `normal @ point + offset`."""

    normal: np.ndarray  # (3,), a unit vector that points up
    offset: float  # meters


_BASE_PLANE = FloorPlane(np.array([0.0, 0.0, 1.0]), 0.0)


class _DepthSamples(NamedTuple):
    rays: np.ndarray  # (N, 3), with z = 1
    depths: np.ndarray  # (N,), meters

    def classify_points(self, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the masks (..., N) of the points on and below `planes` (..., 3)."""
        inverse_heights = np.sqrt((planes * planes).sum(axis=-1, keepdims=True))
        heights = (1 - (planes @ self.rays.T) * self.depths) / inverse_heights
        tolerances = _INLIER_TOLERANCE + _INLIER_TOLERANCE_RATIO * self.depths
        return np.abs(heights) < tolerances, heights < -2 * tolerances

    def fit_plane(self, is_inlier: np.ndarray) -> np.ndarray:
        """Return the least-squares plane (3,). Collinear inliers give an implausible one."""
        weighted_rays = self.rays.T * is_inlier
        normal_matrix = weighted_rays @ self.rays + 1e-9 * np.eye(3)
        return np.linalg.solve(normal_matrix, weighted_rays @ (1 / self.depths))


class FloorEstimator:
    """Finds the lowest large plane that could be the floor, and refines it in every frame.

    The plane is kept while the floor is out of view. Without TF, it is never replaced by a higher
    one, such as the top of a table that fills the view.
    """

    def __init__(self) -> None:
        self.measured_plane: FloorPlane | None = None
        self._is_camera_in_tf = False
        self._searched_offset = 0.0  # of the last search's plane; refinement must stay near it
        self._frames_until_search = 0
        self._rng = np.random.default_rng(0)

    def update_plane(
        self, rays: np.ndarray, depths: np.ndarray, mount: RigidTransform, is_camera_in_tf: bool
    ) -> FloorPlane | None:
        """Process one depth grid, and return the floor, or None if it is unknown.

        Args:
            rays: (H, W, 3) in the optical frame, with z = 1.
            depths: (H, W) meters, as in `DepthGrid`.
            mount: the camera's pose in the base's frame.
            is_camera_in_tf: whether `mount` is known. Otherwise its tilt and height are arbitrary.
        """
        if is_camera_in_tf != self._is_camera_in_tf:
            self._is_camera_in_tf = is_camera_in_tf
            self.measured_plane = None
            self._searched_offset = 0.0
            self._frames_until_search = 0
        is_usable = (depths > 0) & (depths < _MAX_FIT_DEPTH)
        indices = np.flatnonzero(is_usable)
        samples = _DepthSamples(rays.reshape(-1, 3).take(indices, axis=0), depths.take(indices))
        min_inlier_count = _MIN_SUPPORT * depths.size

        inlier_count, below_count = self._refine_plane(samples, mount, min_inlier_count)
        # A plane through the base's origin is the floor, also beside a curb or a staircase.
        is_confirmed = is_camera_in_tf and abs(self._searched_offset) < _HEIGHT_TOLERANCE
        has_lower_surface = below_count > _MAX_FRACTION_BELOW * depths.size and not is_confirmed
        is_doubtful = inlier_count < min_inlier_count or has_lower_surface
        self._frames_until_search -= 1
        if is_doubtful and self._frames_until_search <= 0:
            hypotheses = self._make_hypotheses(rays, depths, is_usable)
            plane = self._search_plane(
                samples, hypotheses, mount, max(min_inlier_count, inlier_count)
            )
            if plane is None:
                self._frames_until_search = _SEARCH_INTERVAL
            else:
                self.measured_plane = _to_base_frame(plane, mount)
                self._searched_offset = self.measured_plane.offset
        return self._get_plane()

    def _get_plane(self) -> FloorPlane | None:
        return self.measured_plane or (_BASE_PLANE if self._is_camera_in_tf else None)

    def _refine_plane(
        self, samples: _DepthSamples, mount: RigidTransform, min_inlier_count: float
    ) -> tuple[int, int]:
        """Refit the current plane. Return the numbers of points that support it and are below."""
        current = self._get_plane()
        if current is None:
            return 0, 0
        camera_height = max(current.normal @ mount.translation + current.offset, _MIN_CAMERA_HEIGHT)
        plane = current.normal @ mount.rotation / -camera_height
        is_inlier, is_below = samples.classify_points(plane)
        inlier_count, below_count = np.count_nonzero(is_inlier), np.count_nonzero(is_below)
        if inlier_count >= min_inlier_count:
            refined_plane = samples.fit_plane(is_inlier)
            refined = _to_base_frame(refined_plane, mount)
            is_similar = (
                math.dist(refined_plane, plane) * camera_height < _MAX_REFINEMENT
                and abs(refined.offset - self._searched_offset) < _HEIGHT_TOLERANCE
            )
            if not (is_similar and self._is_plausible(refined_plane, mount)):
                return 0, int(below_count)  # the inliers may be a slice of another surface
            self.measured_plane = refined
        return int(inlier_count), int(below_count)

    def _make_hypotheses(
        self, rays: np.ndarray, depths: np.ndarray, is_usable: np.ndarray
    ) -> np.ndarray:
        """Return the planes (K, 3) through random small triangles of blocks."""
        row_count, column_count = depths.shape
        row_offsets, column_offsets = _TRIANGLE_OFFSETS
        if row_count <= np.ptp(row_offsets) or column_count <= np.ptp(column_offsets):
            return np.zeros((0, 3))
        size = _HYPOTHESIS_COUNT, 1
        rows = self._rng.integers(-row_offsets.min(), row_count, size) + row_offsets
        columns = self._rng.integers(column_count - np.ptp(column_offsets), size=size)
        indices = rows * column_count + columns + (column_offsets - column_offsets.min())
        indices = indices[is_usable.take(indices).all(axis=1)]
        triangle_rays = rays.reshape(-1, 3)[indices]
        return np.linalg.solve(triangle_rays, 1 / depths.take(indices)[..., None])[..., 0]

    def _search_plane(
        self,
        samples: _DepthSamples,
        hypotheses: np.ndarray,
        mount: RigidTransform,
        min_inlier_count: float,
    ) -> np.ndarray | None:
        """Return the best hypothesis after refitting, or None if it cannot be the floor."""
        hypotheses = hypotheses[self._is_plausible(hypotheses, mount)]
        if not len(hypotheses):
            return None
        stride = max(len(samples.depths) // _SCORED_POINT_COUNT, 1) | 1  # odd, to vary the column
        subset = _DepthSamples(samples.rays[::stride], samples.depths[::stride])
        is_inlier, is_below = subset.classify_points(hypotheses)
        # The floor has nothing below it, whereas a table or a crate has the floor.
        plane = hypotheses[np.argmax(is_inlier.sum(axis=1) - _BELOW_PENALTY * is_below.sum(axis=1))]
        for _ in range(_SEARCH_REFIT_COUNT):
            is_inlier, is_below = samples.classify_points(plane)
            if np.count_nonzero(is_inlier) < 3:
                return None
            plane = samples.fit_plane(is_inlier)
        inlier_count, below_count = int(is_inlier.sum()), int(is_below.sum())
        is_supported = inlier_count >= max(min_inlier_count, _MIN_SUPPORT_RATIO * below_count)
        return plane if is_supported and self._is_plausible(plane, mount) else None

    def _is_plausible(self, planes: np.ndarray, mount: RigidTransform) -> np.ndarray:
        """Return the mask (...) of the `planes` (..., 3) that could be the floor."""
        camera_height = 1 / np.sqrt((planes * planes).sum(axis=-1))
        forward, left, up = (mount.rotation @ planes.T) * -camera_height
        if self._is_camera_in_tf:
            base_height = camera_height - mount.translation[2]
            return (
                (up > math.cos(_MAX_MOUNT_ERROR))
                & (base_height > -_HEIGHT_TOLERANCE)
                & (base_height < _MAX_BASE_HEIGHT)
            )
        min_height = max(self._searched_offset * (1 - _HEIGHT_TOLERANCE_RATIO), _MIN_CAMERA_HEIGHT)
        pitch = np.arctan2(-forward, up)
        return (
            (pitch > _MIN_PITCH)
            & (pitch < _MAX_PITCH)
            & (abs(left) < math.sin(_MAX_ROLL))
            & (camera_height > min_height)
            & (camera_height < _MAX_CAMERA_HEIGHT)
        )


def level_mount(mount: RigidTransform, floor: FloorPlane) -> RigidTransform:
    """Return `mount` with the smallest rotation of the camera that makes `floor` level."""
    x, y, z = floor.normal.tolist()
    scale = 1 / (1 + z)
    correction = np.array(
        [
            [1 - scale * x * x, -scale * x * y, -x],
            [-scale * x * y, 1 - scale * y * y, -y],
            [x, y, z],
        ]
    )
    return RigidTransform(correction @ mount.rotation, mount.translation)


def _to_base_frame(plane: np.ndarray, mount: RigidTransform) -> FloorPlane:
    camera_height = 1 / math.hypot(*plane)
    normal = mount.rotation @ plane * -camera_height
    return FloorPlane(normal, camera_height - float(normal @ mount.translation))
