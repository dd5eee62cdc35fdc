"""A frozen stream is distinguished from a simulator, and from a driver that repeats frames."""

import numpy as np
import pytest

from lcrst_tracker.camera.frozen_stream import FrozenStreamDetector


# Each lowercase letter is one noise image. The statuses are LIVE, STATIC and FROZEN.
@pytest.mark.parametrize(
    ("image_names", "expected_statuses"),
    [
        pytest.param("abcccd", "LLLFFL", id="short freeze"),
        pytest.param("abccccccdd", "LLLFFFFFLF", id="a long freeze does not allow repeats"),
        pytest.param("aaaaaabcccc", "LSSSSSLLSSS", id="simulator that rests, moves and rests"),
        pytest.param("abbccddddd", "LLFLFLLFFF", id="driver that publishes each frame twice"),
    ],
)
def test_repeated_frames_are_classified(image_names, expected_statuses):
    detector = FrozenStreamDetector()
    images = [
        np.random.default_rng(ord(name)).integers(255, size=(90, 120, 3), dtype=np.uint8)
        for name in image_names
    ]
    statuses = [detector.classify_frame(image, stamp) for stamp, image in enumerate(images)]
    assert "".join(status.name[0] for status in statuses) == expected_statuses
