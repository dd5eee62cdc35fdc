"""Synthetic scenes with a distractor, or with many targets."""

import math

import numpy as np

from lcrst_tracker.core.box import Box
from lcrst_tracker.simulation.sprites import Scene, Sprite, SpritePath, interpolate_keyframes
from lcrst_tracker.simulation.textures import (
    make_distractor_texture,
    make_object_texture,
    make_pillar_texture,
    make_room_texture,
)

_RelativePosition = tuple[float, float]  # (x, y) as fractions of the image's width and height


def make_distractor_scene(seed: int, size: tuple[int, int] = (480, 360)) -> Scene:
    """Return a scene in which the target leaves, a distractor visits its position, and it returns.

    The two are never visible together. With an even `seed`, both leave and enter at one edge of
    the image. With an odd one, both do so behind a pillar. `size` is (width, height) in pixels.
    """
    rng = np.random.default_rng([seed, 4])
    width, height = size
    side = rng.uniform(0.13, 0.2) * height
    sqrt_aspect_ratio = math.sqrt(rng.uniform(0.7, 1.4))

    def make_box(position: _RelativePosition, scale: float = 1.0) -> Box:
        x, y = position
        return Box.from_center(
            x * width,
            y * height,
            scale * side * sqrt_aspect_ratio,
            scale * side / sqrt_aspect_ratio,
        )

    scenery = []
    if seed % 2:
        pillar_x = float(rng.choice([0.2, 0.8]))
        hidden_position = pillar_x, rng.uniform(0.3, 0.7)
        visible_x_range = (0.5, 0.8) if pillar_x < 0.5 else (0.2, 0.5)
        pillar_width = 1.5 * side * sqrt_aspect_ratio
        pillar_box = Box.from_center(pillar_x * width, height / 2, pillar_width, height)
        scenery.append(
            Sprite(make_pillar_texture(seed), lambda frame_index: pillar_box, is_scenery=True)
        )
    else:
        offset = rng.uniform(0.3, 0.7)  # along the edge
        positions_beyond_edges = [(-0.15, offset), (1.15, offset), (offset, -0.15), (offset, 1.15)]
        hidden_position = positions_beyond_edges[seed // 2 % 4]
        visible_x_range = (0.3, 0.7)
    start_position, shared_position, distractor_position, end_position = (
        (rng.uniform(*visible_x_range), rng.uniform(0.3, 0.7)) for _ in range(4)
    )
    distractor_scale = rng.uniform(0.9, 1.1)

    target_keyframes = {
        0: make_box(start_position),
        25: make_box(shared_position),
        55: make_box(hidden_position),
        125: make_box(hidden_position),
        155: make_box(end_position),
        169: make_box(end_position),
    }
    distractor_keyframes = {
        60: make_box(hidden_position, distractor_scale),
        82: make_box(shared_position, distractor_scale),
        98: make_box(distractor_position, distractor_scale),
        122: make_box(hidden_position, distractor_scale),
    }
    sprites = [
        *scenery,
        Sprite(make_object_texture(seed), interpolate_keyframes(target_keyframes)),
        Sprite(make_distractor_texture(seed), interpolate_keyframes(distractor_keyframes)),
    ]
    return Scene(make_room_texture(seed, size), sprites, frame_count=170, target_index=len(scenery))


def make_multi_target_scene(
    target_count: int,
    size: tuple[int, int] = (640, 480),
    seed: int = 0,
    target_size: float = 60.0,
    frame_count: int = 120,
) -> Scene:
    """Return a scene of different objects, each circling in its own cell of a grid.

    The first frame continues the last, so the scene can be played in a loop.

    Args:
        size: the image's (width, height) in pixels.
        target_size: pixels per side. It is reduced if the cells are too small.
    """
    width, height = size
    column_count = min(target_count, math.ceil(math.sqrt(target_count * width / height)))
    row_count = math.ceil(target_count / column_count)
    cell_width, cell_height = width / column_count, height / row_count
    cell_side = min(cell_width, cell_height)
    side = min(target_size, 0.75 * cell_side)
    radius = min(0.45 * (cell_side - side), side)

    def make_circular_path(target_index: int) -> SpritePath:
        row, column = divmod(target_index, column_count)
        cell_x, cell_y = (column + 0.5) * cell_width, (row + 0.5) * cell_height

        def get_box(frame_index: int) -> Box:
            angle = 2 * math.pi * frame_index / frame_count + target_index + seed
            return Box.from_center(
                cell_x + radius * math.cos(angle), cell_y + radius * math.sin(angle), side, side
            )

        return get_box

    sprites = [
        Sprite(make_object_texture(seed + target_index), make_circular_path(target_index))
        for target_index in range(target_count)
    ]
    return Scene(make_room_texture(seed, size), sprites, frame_count)
