"""The moving objects of a synthetic clip: targets, distractors and occluders."""

from types import MappingProxyType

import cv2
import numpy as np

from lcrst_tracker.inference.refiner_model import CROP_SIZE

from .crop_geometry import get_box_center, get_box_size
from .figure_primitives import FigureKind
from .figures import POSE_COUNT, RENDER_SIZE, RenderedPose, render_figure
from .textures import BACKGROUND_SIZE, Rng, make_background, sample_color

TARGET_SIZE = 48.0  # the approximate square root of a target's area, in scene pixels

_PROBABILITY_BY_KIND = MappingProxyType(
    {
        FigureKind.PERSON: 0.3,
        FigureKind.RIDER: 0.09,
        FigureKind.TORSO: 0.04,
        FigureKind.HEAD: 0.08,
        FigureKind.ANIMAL: 0.12,
        FigureKind.VEHICLE: 0.2,
        FigureKind.GENERIC_OBJECT: 0.12,
        FigureKind.PATCH: 0.05,
    }
)
_KINDS = tuple(_PROBABILITY_BY_KIND)
_NEIGHBOR_KINDS = (FigureKind.PERSON, FigureKind.VEHICLE, FigureKind.GENERIC_OBJECT)


class SyntheticObject:
    """A figure with a position in the scene and a random motion.

    Attributes:
        position, velocity: (x, y) of the figure's center, in scene pixels, and per step.
        is_absent: the object is transparent, and only marks where a target used to be.
    """

    def __init__(
        self, rng: Rng, poses: list[RenderedPose], position: np.ndarray, size: float
    ) -> None:
        """`size` is the square root of the area of the object's box, in scene pixels."""
        self.poses = poses
        self.position = position
        self.is_absent = False
        self._rng = rng
        self._pose_index = int(rng.integers(POSE_COUNT))
        self._pose_step = rng.choice([-1, 1])
        self._scale = size / np.sqrt(np.ptp(self.pose.hull, axis=0).prod())
        self._stretch_x = np.exp(rng.normal(0, 0.1)) * rng.choice([-1, 1])  # negative mirrors it
        self._angle_step_std = rng.choice([0.01, 0.04, 0.2], p=[0.6, 0.3, 0.1])
        self._angle = rng.normal(0, 3 * self._angle_step_std)
        self.velocity = rng.normal(size=2) * (1, 0.3) * rng.choice([0.5, 4, 10])
        self._color_gains = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.04, 3))

    @property
    def pose(self) -> RenderedPose:
        return self.poses[self._pose_index]

    @property
    def mean_colors(self) -> np.ndarray:
        """(2, 3): the mean color of the upper half, and of the lower half."""
        halves = cv2.resize(self.pose.pixels, (1, 2), interpolation=cv2.INTER_AREA)[:, 0]
        return halves[:, :3] / (halves[:, 3:] + 1.0)

    @property
    def scene_transform(self) -> np.ndarray:
        """The 3 x 3 matrix that maps the pixels of `pose` to those of the scene."""
        cos, sin = self._scale * np.cos(self._angle), self._scale * np.sin(self._angle)
        matrix = np.array(
            [[cos * self._stretch_x, -sin, 0], [sin * self._stretch_x, cos, 0], [0, 0, 1]]
        )
        matrix[:2, 2] = self.position - matrix[:2, :2].sum(1) * RENDER_SIZE / 2
        return matrix

    @property
    def box(self) -> np.ndarray:
        """Left, top, right and bottom, in scene pixels."""
        matrix = self.scene_transform
        points = self.pose.hull @ matrix[:2, :2].T + matrix[:2, 2]
        return np.concatenate([points.min(0), points.max(0)])

    def make_static(self) -> None:
        """Make the object a nearly upright, stationary part of the scene."""
        self.velocity = np.zeros(2)
        self._stretch_x = 1.0
        self._angle_step_std = 0.003
        self._angle = self._rng.normal(0, 0.04)

    def make_absent(self, target: "SyntheticObject") -> None:
        """Make the object transparent and stationary, with the shape and scale of `target`."""
        transparent_pixels = np.zeros((RENDER_SIZE, RENDER_SIZE, 4), np.uint8)
        self.poses = [pose._replace(pixels=transparent_pixels) for pose in target.poses]
        self.velocity = np.zeros(2)
        self.is_absent = True
        self._scale = target._scale

    def advance_state(self, is_after_gap: bool) -> None:
        """Move by one frame or, after a gap in time, change to an unrelated pose."""
        rng = self._rng
        if is_after_gap:
            self._pose_index = int(rng.integers(POSE_COUNT))
            self._angle += rng.normal(0, 5 * self._angle_step_std)
            self._stretch_x *= np.exp(rng.normal(0, 0.06)) * rng.choice([-1, 1], p=[0.15, 0.85])
            self._color_gains *= np.exp(rng.normal(0, 0.12))
            return
        if not 0 <= self._pose_index + self._pose_step < POSE_COUNT:
            self._pose_step = -self._pose_step
        if rng.random() < 0.8:
            self._pose_index += self._pose_step
        self._angle += rng.normal(0, self._angle_step_std)
        self._scale *= np.exp(rng.normal(0, 0.025))
        self.position = self.position + self.velocity

    def draw_on_crop(self, crop: np.ndarray, crop_transform: np.ndarray) -> np.ndarray:
        """Composite the object onto `crop` in place, and return its transparency, 0 to 255."""
        layer = self.warp_to_crop(self.pose.pixels, crop_transform)
        transparency = 255 - layer[..., 3]
        bgr_from_bgra = np.column_stack([np.diag(self._color_gains), np.zeros(3)])
        cv2.multiply(crop, cv2.merge([transparency] * 3), crop, 1 / 255)
        cv2.add(crop, cv2.transform(layer, bgr_from_bgra), crop)
        return transparency

    def warp_to_crop(self, image: np.ndarray, crop_transform: np.ndarray) -> np.ndarray:
        """Warp the pixels or the mask of `pose`. `crop_transform` maps the scene to the crop."""
        matrix = crop_transform @ self.scene_transform
        return cv2.warpAffine(image, matrix[:2], (CROP_SIZE, CROP_SIZE))


class AssetLibrary:
    """Pre-rendered figures and backgrounds, from which random objects are created.

    With `is_hard`, a method may also return a recolored copy of the target.
    """

    def __init__(self, rng: Rng, figure_count: int, background_count: int) -> None:
        self._rng = rng
        self._figures_by_kind = {
            kind: [render_figure(rng, kind) for _ in range(max(round(fraction * figure_count), 2))]
            for kind, fraction in _PROBABILITY_BY_KIND.items()
        }
        self._backgrounds = [make_background(rng) for _ in range(background_count)]

    def sample_kind(self) -> FigureKind:
        return _KINDS[self._rng.choice(len(_KINDS), p=list(_PROBABILITY_BY_KIND.values()))]

    def sample_background(self) -> np.ndarray:
        return self._backgrounds[self._rng.integers(len(self._backgrounds))]

    def sample_object(
        self, kind: FigureKind, position: np.ndarray, size: float = TARGET_SIZE
    ) -> SyntheticObject:
        figures = self._figures_by_kind[kind]
        return SyntheticObject(self._rng, figures[self._rng.integers(len(figures))], position, size)

    def sample_neighbor(
        self, kind: FigureKind, target: SyntheticObject, max_offset: float, is_hard: bool
    ) -> SyntheticObject:
        """Return an object beside `target`: usually of its `kind`, and sometimes identical.

        Args:
            max_offset: the maximum horizontal distance, in widths of the target.
        """
        rng = self._rng
        if kind is FigureKind.PATCH or rng.random() < 0.35:
            kind = _NEIGHBOR_KINDS[rng.integers(len(_NEIGHBOR_KINDS))]
        offset_x = rng.choice([-1, 1]) * rng.uniform(0.35, max_offset)
        offset_y = rng.normal(0, 0.22)
        position = target.position + np.array([offset_x, offset_y]) * get_box_size(target.box)
        size = TARGET_SIZE * np.exp(rng.normal(0, 0.25))
        if is_hard and rng.random() < 0.15:
            return SyntheticObject(rng, _recolor_poses(rng, target.poses), position, size)
        if rng.random() < 0.1 and kind is FigureKind.PERSON:
            return SyntheticObject(rng, target.poses, position, size)
        return self.sample_object(kind, position, size)

    def sample_replacement(
        self, kind: FigureKind, target: SyntheticObject, is_hard: bool
    ) -> SyntheticObject:
        """Return what a tracker that has drifted from `target` finds: a distractor, or nothing."""
        rng = self._rng
        if is_hard and rng.random() < 0.45:
            poses = _recolor_poses(rng, target.poses)
            return SyntheticObject(rng, poses, target.position, TARGET_SIZE)
        replacement_kind = kind if rng.random() < 0.7 else _KINDS[rng.integers(len(_KINDS))]
        replacement = self.sample_object(replacement_kind, target.position)
        if rng.random() < 0.4:
            candidates = [self.sample_object(kind, target.position) for _ in range(5)]
            return min(
                candidates, key=lambda other: np.abs(other.mean_colors - target.mean_colors).sum()
            )
        if rng.random() < 0.5:
            replacement.make_absent(target)
        return replacement

    def sample_wall(self, target: SyntheticObject) -> SyntheticObject:
        """Return a static occluder: a straight edge over one side of `target`, or a pole."""
        rng = self._rng
        pixels = _make_wall_texture(rng, self.sample_background())
        is_edge_vertical = rng.random() < 0.65
        direction = np.array([rng.choice([-1, 1]), 0] if is_edge_vertical else [0, 1])
        target_size = get_box_size(target.box)
        wall_size = 3 * max(target_size)
        distance = wall_size / 2 + target_size * rng.uniform(-0.2, 0.45)
        position = get_box_center(target.box) + direction * distance
        if is_edge_vertical and rng.random() < 0.3:
            pole_half_width = rng.uniform(1, 5)
            pixels[:, np.abs(np.arange(RENDER_SIZE) - RENDER_SIZE / 2) > pole_half_width] = 0
            position = np.add(target.position, (rng.normal(0, 0.3) * target_size[0], 0))
        corners = np.array([[0, 0], [RENDER_SIZE, RENDER_SIZE]])
        pose = RenderedPose(pixels, mask=pixels[..., 3], hull=corners)
        wall = SyntheticObject(rng, [pose] * POSE_COUNT, position, wall_size)
        wall.make_static()
        return wall


def _make_wall_texture(rng: Rng, background: np.ndarray) -> np.ndarray:
    """Return opaque BGRA: a region of `background`, which may be stretched until it is uniform."""
    x, y = rng.integers(BACKGROUND_SIZE - RENDER_SIZE, size=2)
    width, height = rng.choice([3, 20, RENDER_SIZE], 2)
    texture = cv2.resize(background[y : y + height, x : x + width], (RENDER_SIZE, RENDER_SIZE))
    texture = cv2.add(texture, rng.integers(8, size=texture.shape, dtype=np.uint8))
    return cv2.cvtColor(texture, cv2.COLOR_BGR2BGRA)


def _recolor_poses(rng: Rng, poses: list[RenderedPose]) -> list[RenderedPose]:
    """Change the color of a whole figure or of one half, so that only color tells it apart."""
    row_ranges = (slice(None), slice(RENDER_SIZE // 2), slice(RENDER_SIZE // 2, None))
    rows = row_ranges[rng.choice(3, p=(0.5, 0.3, 0.2))]
    pixels = np.array([pose.pixels for pose in poses])
    region = pixels[:, rows].reshape(-1, RENDER_SIZE, 4)
    mean_bgra = np.array(cv2.mean(region))
    old_color = 255 * mean_bgra[:3] / (mean_bgra[3] + 1e-3)
    new_color = sample_color(rng)
    while not _are_colors_distinct(new_color, old_color):
        new_color = sample_color(rng)

    contrast = rng.uniform(0.5, 1)
    color_matrix = np.eye(4)
    color_matrix[:3, :3] *= contrast
    color_matrix[:3, 3] = (new_color - contrast * old_color) / 255  # an offset, scaled by alpha
    pixels[:, rows] = cv2.transform(region, color_matrix).reshape(pixels[:, rows].shape)
    return [pose._replace(pixels=recolored) for pose, recolored in zip(poses, pixels, strict=True)]


def _are_colors_distinct(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two colors differ by more than a change of illumination would explain."""
    difference = np.sqrt(first) - np.sqrt(second)
    differs_in_hue = np.ptp(difference) >= 2
    differs_in_brightness = abs(np.log((first.sum() + 9) / (second.sum() + 9))) >= 0.8
    return np.abs(difference).max() >= 3 and (differs_in_hue or differs_in_brightness)
