"""Checks that a network's files give the expected output on a generated image of a stop sign.

Each check takes the files and a result of `resolve_runtime`, and raises `InputError` if it fails.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..core.box import Box
from ..core.errors import InputError
from ..features.affine_box import AffineBox
from ..features.patches import extract_patches
from .nanotrack import NanoTrack
from .osnet import OsNet
from .siamese_network import FULL_WINDOW_CELLS
from .yolox import YoloxDetector

_SIGN_BOX = Box(128, 80, 160, 160)
_SIGN_TEXT_BITMAP = (  # OpenCV's fonts differ between its versions
    "### ### ### ###",
    "#    #  # # # #",
    "###  #  # # ###",
    "  #  #  # # #  ",
    "###  #  ### #  ",
)
_MIN_IOU = 0.8
_MIN_SCORE = 0.8
# The sums of eight equal slices of the sign's embedding. They identify the trained weights.
_OSNET_SLICE_SUMS = (1.373, 1.377, 1.154, 0.692, 1.180, 2.104, 1.741, 1.919)
_OSNET_TOLERANCE = 0.05


def check_nanotrack_output(paths: Sequence[Path], runtime: str) -> None:
    """A template of the sign must be found in a search window around it."""
    backbone_path, head_path = paths
    network = NanoTrack(backbone_path, head_path, runtime)
    image, sign = _render_stop_sign(), AffineBox.from_box(_SIGN_BOX)
    scale = network.get_context_size(sign) / network.template_size

    def extract_crop(side: int) -> np.ndarray:
        span = side * scale / _SIGN_BOX.width
        return extract_patches(image, [sign], (side, side), (span, span))[0]

    template_features = network.compute_features(extract_crop(network.template_size))
    window = extract_crop(network.get_window_size(FULL_WINDOW_CELLS))
    scores, boxes = network.search_window(template_features, window)
    offset_x, offset_y, width, height = scale * boxes.reshape(4, -1)[:, scores.argmax()]
    box = Box.from_center(sign.x + offset_x, sign.y + offset_y, width, height)
    _check_sign_box(box, float(scores.max()), runtime)


def check_yolox_output(paths: Sequence[Path], runtime: str) -> None:
    """The sign must be the detection with the highest score."""
    detections = YoloxDetector(paths[0], runtime).detect_objects(_render_stop_sign())
    labels = [detection.label for detection in detections]
    if labels[:1] != ["stop sign"]:
        raise _make_output_error(f"the labels are {labels}, but expected 'stop sign'", runtime)
    _check_sign_box(detections[0].box, detections[0].score, runtime)


def check_osnet_output(paths: Sequence[Path], runtime: str) -> None:
    """The sign's embedding must be that of the weights for which the trackers are tuned."""
    embeddings = OsNet(paths[0], runtime).extract_embeddings(_render_stop_sign(), [_SIGN_BOX])
    slice_sums = embeddings.reshape(len(_OSNET_SLICE_SUMS), -1).sum(axis=1)
    deviation = np.abs(slice_sums - _OSNET_SLICE_SUMS).max()
    if not deviation <= _OSNET_TOLERANCE:  # also if it is NaN
        raise _make_output_error(
            f"the embedding deviates by {deviation:.3f}, but the tolerance is {_OSNET_TOLERANCE}",
            runtime,
        )


def _check_sign_box(box: Box, score: float, runtime: str) -> None:
    iou = box.iou(_SIGN_BOX)
    if not (iou >= _MIN_IOU and score >= _MIN_SCORE):
        raise _make_output_error(
            f"the box has IoU {iou:.2f} and score {score:.2f}, but expected at least "
            f"{_MIN_IOU} and {_MIN_SCORE}",
            runtime,
        )


def _make_output_error(description: str, runtime: str) -> InputError:
    return InputError(f"wrong output for the generated image on {runtime}: {description}")


def _render_stop_sign() -> np.ndarray:
    """Return a BGR image of 416 x 320 pixels, with the sign at its center in `_SIGN_BOX`."""
    y, x = np.mgrid[-160:160, -208:208]
    octagon_radius = np.max([abs(x), abs(y), (abs(x) + abs(y)) / np.sqrt(2)], axis=0)
    image = np.full((*x.shape, 3), (230, 200, 170), np.uint8)
    image[(abs(x) < 5) & (y > 0)] = 90  # the pole
    image[octagon_radius < 80] = 255
    image[octagon_radius < 75] = (30, 30, 200)
    text_mask = np.array([list(row) for row in _SIGN_TEXT_BITMAP]) == "#"
    image[135:185, 148:268][text_mask.repeat(10, axis=0).repeat(8, axis=1)] = 255
    return image
