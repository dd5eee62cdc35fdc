"""Textures that the demo does not need; see also `lcrst_tracker.simulation.textures`."""

import cv2
import numpy as np

from lcrst_tracker.simulation.textures import TEXTURE_SIZE, convert_hsv_to_bgr

_SKIN_COLOR = (130, 160, 205)
_DARK_BROWN = (35, 48, 66)


def make_person_texture(seed: int = 0) -> np.ndarray:
    """Return a person in a plain dark coat, from behind. BGRA, a third as wide as it is high."""
    rng = np.random.default_rng([seed, 5])
    coat_color = convert_hsv_to_bgr(rng.uniform(0, 180), 70, 48)
    trouser_color = convert_hsv_to_bgr(108, 110, 115)
    strokes = (  # color, thickness, start, end
        (trouser_color, 56, (66, 340), (62, 540)),  # legs
        (trouser_color, 56, (126, 340), (130, 540)),
        (_DARK_BROWN, 36, (54, 557), (68, 557)),  # shoes
        (_DARK_BROWN, 36, (124, 557), (138, 557)),
        (_SKIN_COLOR, 26, (18, 300), (18, 322)),  # hands
        (_SKIN_COLOR, 26, (174, 300), (174, 322)),
        (_SKIN_COLOR, 34, (96, 60), (96, 100)),  # neck
        (_DARK_BROWN, 62, (96, 32), (96, 44)),  # hair
        (coat_color, 36, (42, 120), (18, 292)),  # arms
        (coat_color, 36, (150, 120), (174, 292)),
        (coat_color, 70, (68, 128), (68, 320)),  # torso
        (coat_color, 70, (124, 128), (124, 320)),
    )
    image = np.zeros((3 * TEXTURE_SIZE, TEXTURE_SIZE, 4), np.uint8)
    for color, thickness, start, end in strokes:
        cv2.line(image, start, end, (*color, 255), thickness, cv2.LINE_AA)
    return image
