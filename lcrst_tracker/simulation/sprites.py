"""Synthetic videos of textured rectangles that move in front of a background."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..camera.frame import Frame
from ..core.box import Box

# Takes a frame index and returns the sprite's box, or None while the sprite is absent.
SpritePath = Callable[[int], Box | None]

MIN_VISIBLE_FRACTION = 0.25  # an object that is less visible has no ground-truth box
FIRST_STAMP = 1_000_000_000  # nanoseconds; ROS interprets 0 as a missing stamp
_NOISE_OFFSET_COUNT = 32  # each frame crops one noise image at a random offset below this
_VISIBILITY_GRID_SIZE = 32  # samples per side of a box


@dataclass(frozen=True)
class Sprite:
    texture: np.ndarray  # uint8 BGR or BGRA; it is scaled to the box
    path: SpritePath
    is_scenery: bool = False  # it occludes objects, but has no ground truth itself


@dataclass(frozen=True)
class SceneFrame:
    """One frame and its ground truth. The pixels are rendered on first access."""

    frame: Frame
    # For each object, the target first: its box clipped to the image; None if occluded or absent.
    boxes: list[Box | None]
    visible_fractions: list[float]  # of each object's area, from 0 to 1

    @property
    def target_box(self) -> Box | None:
        return self.boxes[0]

    @property
    def distractor_boxes(self) -> list[Box]:
        """The boxes of the other objects that are visible."""
        return [box for box in self.boxes[1:] if box is not None]


class Scene(Sequence[SceneFrame]):
    """A deterministic video, whose frames can be accessed in any order.

    Args:
        background: uint8 (H, W, 3) BGR.
        sprites: from front to back.
        target_index: the index of the target in `sprites`.
        frame_rate: frames per second.
        noise_amplitude: of the uniform sensor noise, in gray levels from peak to peak.
    """

    def __init__(
        self,
        background: np.ndarray,
        sprites: Sequence[Sprite],
        frame_count: int,
        target_index: int = 0,
        frame_rate: float = 30.0,
        noise_amplitude: int = 6,
    ) -> None:
        self.background = background
        self.sprites = sprites
        self.frame_rate = frame_rate
        self.height, self.width = background.shape[:2]
        self._frame_count = frame_count
        self._object_indices = [target_index] + [
            index
            for index, sprite in enumerate(sprites)
            if not sprite.is_scenery and index != target_index
        ]
        noise_shape = (self.height + _NOISE_OFFSET_COUNT, self.width + _NOISE_OFFSET_COUNT, 3)
        rng = np.random.default_rng(0)
        self._noise = rng.integers(noise_amplitude + 1, size=noise_shape, dtype=np.uint8)

    def __len__(self) -> int:
        return self._frame_count

    def __iter__(self) -> Iterator[SceneFrame]:
        return (self[index] for index in range(self._frame_count))

    def __getitem__(self, index: int) -> SceneFrame:  # type: ignore[override]
        frame_index = range(self._frame_count)[index]  # resolves a negative index, or raises
        sprite_boxes = [sprite.path(frame_index) for sprite in self.sprites]
        object_boxes: list[Box | None] = []
        visible_fractions = []
        for sprite_index in self._object_indices:
            box = sprite_boxes[sprite_index]
            fraction = self._compute_visible_fraction(box, sprite_boxes[:sprite_index])
            visible_fractions.append(fraction)
            if box is not None and fraction >= MIN_VISIBLE_FRACTION:
                object_boxes.append(box.clip_to_image(self.width, self.height))
            else:
                object_boxes.append(None)
        frame = Frame(
            decode=lambda: self._render_image(frame_index, sprite_boxes),
            width=self.width,
            height=self.height,
            nbytes=self.background.nbytes,
            stamp=FIRST_STAMP + round(frame_index * 1e9 / self.frame_rate),
            frame_id="camera_optical_frame",
        )
        return SceneFrame(frame, object_boxes, visible_fractions)

    def _render_image(self, frame_index: int, sprite_boxes: Sequence[Box | None]) -> np.ndarray:
        image = self.background.copy()
        for sprite, box in zip(reversed(self.sprites), reversed(sprite_boxes), strict=True):
            if box is not None:
                paste_texture(image, sprite.texture, box)
        left, top = np.random.default_rng(frame_index).integers(_NOISE_OFFSET_COUNT, size=2)
        noise = self._noise[top : top + self.height, left : left + self.width]
        return cv2.add(image, noise, dst=image)

    def _compute_visible_fraction(
        self, box: Box | None, boxes_in_front: Sequence[Box | None]
    ) -> float:
        if box is None:
            return 0.0
        clipped_box = box.clip_to_image(self.width, self.height)
        occluders = [
            other
            for other in boxes_in_front
            if other is not None and other.intersection(clipped_box).area
        ]
        if not occluders:
            return clipped_box.area / box.area
        grid_positions = (np.arange(_VISIBILITY_GRID_SIZE) + 0.5) / _VISIBILITY_GRID_SIZE
        x = clipped_box.x + grid_positions * clipped_box.width
        y = clipped_box.y + grid_positions[:, None] * clipped_box.height
        is_visible = np.ones((_VISIBILITY_GRID_SIZE, _VISIBILITY_GRID_SIZE), bool)
        for left, top, width, height in occluders:
            is_visible &= (x < left) | (x > left + width) | (y < top) | (y > top + height)
        return float(is_visible.mean()) * clipped_box.area / box.area


def interpolate_keyframes(keyframes: Mapping[int, Box]) -> SpritePath:
    """Return a path through `keyframes`, which maps frame indices to boxes.

    The sprite comes to rest at each keyframe, and is absent before the first and after the last.
    """
    frame_indices = sorted(keyframes)
    boxes = np.array([keyframes[frame_index] for frame_index in frame_indices], float)

    def get_box(frame_index: int) -> Box | None:
        if not frame_indices[0] <= frame_index <= frame_indices[-1]:
            return None
        progress, segment = math.modf(np.interp(frame_index, frame_indices, range(len(boxes))))
        start, end = boxes[int(segment)], boxes[min(int(segment) + 1, len(boxes) - 1)]
        smoothstep_box = start + (end - start) * progress**2 * (3 - 2 * progress)
        return Box(*smoothstep_box.tolist())

    return get_box


def paste_texture(
    image: np.ndarray, texture: np.ndarray, box: Box
) -> tuple[tuple[slice, slice], np.ndarray]:
    """Blend a BGR or BGRA `texture` into `box` of the BGR `image`, with subpixel accuracy.

    Returns:
        The (rows, columns) slices of the changed window, and its float32 opacity from 0 to 1.
    """
    image_height, image_width = image.shape[:2]
    clipped_box = box.clip_to_image(image_width, image_height)
    if clipped_box.area == 0:
        return np.s_[:0, :0], np.zeros((0, 0), np.float32)
    left, top = math.floor(clipped_box.x), math.floor(clipped_box.y)
    right = math.ceil(clipped_box.x + clipped_box.width)
    bottom = math.ceil(clipped_box.y + clipped_box.height)
    window = np.s_[top:bottom, left:right]

    # `warpAffine` aliases if it shrinks an image by more than a factor of 2.
    while texture.shape[1] > 2 * box.width and texture.shape[0] > 2 * box.height:
        texture = cv2.resize(texture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    texture_height, texture_width, channel_count = texture.shape
    if channel_count == 3:
        texture = cv2.cvtColor(texture, cv2.COLOR_BGR2BGRA)
    scale_x, scale_y = box.width / texture_width, box.height / texture_height
    window_from_texture = np.array(
        [
            [scale_x, 0, box.x - left + (scale_x - 1) / 2],
            [0, scale_y, box.y - top + (scale_y - 1) / 2],
        ]
    )
    window_height, window_width = image[window].shape[:2]
    warped_texture = cv2.warpAffine(
        texture, window_from_texture, (window_width, window_height), borderMode=cv2.BORDER_REPLICATE
    )
    opacity = warped_texture[..., 3] * np.float32(1 / 255)
    color = cv2.cvtColor(warped_texture, cv2.COLOR_BGRA2BGR)
    image[window] = cv2.blendLinear(color, image[window], opacity, 1 - opacity)
    return window, opacity
