"""Drawing tracks on images."""

import numpy as np
import pytest
from sample_data import render_scene

from lcrst_tracker import Box, Estimate, State
from lcrst_tracker.core.track import Track
from lcrst_tracker.drawing.annotate import STATE_COLORS, draw_tracks


def make_track(box, state=State.TRACKING):
    return Track("1", "cup", "lcrst", Estimate(box, 0.9, state), last_seen=0)


@pytest.mark.parametrize("state", State)
def test_box_is_drawn_on_a_copy_in_the_color_of_its_state(state):
    (image, *_), _ = render_scene()
    reversed_view = np.ascontiguousarray(image[..., ::-1])[..., ::-1]  # as from an rgb8 message
    annotated = draw_tracks(reversed_view, [make_track(Box(50, 60, 40, 30), state)])
    assert np.array_equal(reversed_view, image)
    assert tuple(annotated[75, 50]) == tuple(annotated[89, 70]) == STATE_COLORS[state]
    assert np.array_equal(annotated[100:], image[100:])


def test_caption_is_inside_the_image_for_any_box():
    rng = np.random.default_rng(0)
    for _ in range(100):
        gray_image = np.zeros(rng.integers(30, 300, 2), np.uint8)
        box = Box(*rng.uniform(-1e4, 1e4, 2), *rng.uniform(0, 1e4, 2))
        annotated = draw_tracks(gray_image, [make_track(box)])
        assert annotated.shape == (*gray_image.shape, 3)
        assert annotated.any()
