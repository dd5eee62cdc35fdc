"""The scene that the demo plays."""

import math

import numpy as np

from ..core.box import Box
from .sprites import Scene, Sprite, interpolate_keyframes
from .textures import (
    make_distractor_texture,
    make_object_texture,
    make_pillar_texture,
    make_room_texture,
)

_FRAME_COUNT = 240
_LAST_INDEX = _FRAME_COUNT - 1
_LAYOUT_WIDTH, _LAYOUT_HEIGHT = 640, 480  # the image size for which the paths are given


def make_demo_scene(seed: int = 0, size: tuple[int, int] = (640, 480)) -> Scene:
    """Return eight seconds in which the target grows, passes a distractor and goes behind a pillar.

    `size` is the image's (width, height) in pixels.
    """
    width, height = size
    scale = min(width / _LAYOUT_WIDTH, height / _LAYOUT_HEIGHT)

    def make_square(center_x: float, center_y: float, side: float) -> Box:
        return Box.from_center(
            center_x * width / _LAYOUT_WIDTH,
            center_y * height / _LAYOUT_HEIGHT,
            side * scale,
            side * scale,
        )

    def get_target_box(frame_index: int) -> Box:
        progress = frame_index / _LAST_INDEX
        center_x = float(np.interp(frame_index, (0, 125, 175, _LAST_INDEX), (70, 335, 535, 580)))
        center_y = 250 - 85 * math.sin(2.4 * math.pi * progress)
        return make_square(center_x, center_y, side=58 + 32 * progress)

    distractor_keyframes = {
        0: make_square(330, 300, side=66),
        120: make_square(150, 150, side=66),
        _LAST_INDEX: make_square(90, 300, side=66),
    }
    pillar_box = Box(0.6 * width, 0.0, 0.16 * width, 0.93 * height)
    sprites = [
        Sprite(make_pillar_texture(seed), lambda frame_index: pillar_box, is_scenery=True),
        Sprite(make_object_texture(seed), get_target_box),
        Sprite(make_distractor_texture(seed), interpolate_keyframes(distractor_keyframes)),
    ]
    return Scene(make_room_texture(seed, size), sprites, _FRAME_COUNT, target_index=1)
