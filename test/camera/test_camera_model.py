"""Camera models from `CameraInfo`, against OpenCV's projection."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.camera.distortion import DistortionModel
from lcrst_tracker.core.box import Box
from lcrst_tracker.core.errors import InputError, ProjectionError
from lcrst_tracker.io.messages.camera_info import (
    CameraModelProvider,
    camera_model_from_msg,
    is_rectified_topic,
)
from lcrst_tracker.localization.position import PositionMeasurement, compute_bearing
from lcrst_tracker.localization.range import Range, RangeSource

K = np.array([[620.0, 0, 655.3], [0, 611.0, 349.8], [0, 0, 1]])
P = np.array([[540.0, 0, 630.1, 0], [0, 548.0, 366.2, 0], [0, 0, 1, 0]])
DISTORTIONS = {
    "none": ("", []),
    "barrel": ("plumb_bob", [-0.28, 0.09, 0.002, -0.003, -0.008]),
    "pincushion": ("plumb_bob", [0.45, 0.2, -0.004, 0.002, 0.1]),
    "rational": ("rational_polynomial", [0.57, -2.7, 7e-4, -2e-4, 1.6, 0.45, -2.5, 1.5]),
    "padded rational": ("rational_polynomial", [2.1, 0.7, 0, 0, 0.02, 2.5, 1.4, 0.15] + [0] * 6),
    "fisheye": ("equidistant", [-0.01, 0.045, -0.04, 0.007]),
    "ideal fisheye": ("equidistant", [0, 0, 0, 0]),
}


def make_camera_info(
    distortion_model="", d=(), k=K, p=P, binning=(0, 0), roi=(0, 0, 0, 0), frame_id="camera"
):
    binning_x, binning_y = binning
    roi_x, roi_y, roi_width, roi_height = roi
    return SimpleNamespace(
        header=SimpleNamespace(frame_id=frame_id),
        width=1280,
        height=720,
        distortion_model=distortion_model,
        d=d,
        k=k.ravel(),
        p=p.ravel(),
        binning_x=binning_x,
        binning_y=binning_y,
        roi=SimpleNamespace(x_offset=roi_x, y_offset=roi_y, width=roi_width, height=roi_height),
    )


def project_with_opencv(points, camera_matrix, distortion_model="", coefficients=()):
    """Return (N, 2) full-resolution coordinates, with integers on pixel centers."""
    is_fisheye = distortion_model == "equidistant"
    project_points = cv2.fisheye.projectPoints if is_fisheye else cv2.projectPoints
    pixels, _ = project_points(
        np.reshape(points, (-1, 1, 3)),
        np.zeros(3),
        np.zeros(3),
        camera_matrix,
        np.array(coefficients or [0] * 4, float),
    )
    return pixels.reshape(-1, 2)


@pytest.mark.parametrize("distortion_name", DISTORTIONS)
@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize(
    ("binning", "roi"), [((0, 0), (0, 0, 1280, 720)), ((2, 4), (200, 96, 800, 600))]
)
def test_bearings_agree_with_opencv_over_the_whole_image(distortion_name, rectified, binning, roi):
    distortion_model, coefficients = DISTORTIONS[distortion_name]
    camera_info = make_camera_info(distortion_model, coefficients, binning=binning, roi=roi)
    camera = camera_model_from_msg(camera_info, rectified)
    binning_factors, (roi_offset, roi_size) = np.maximum(binning, 1), np.reshape(roi, (2, 2))
    assert (camera.width, camera.height) == tuple(roi_size // binning_factors)

    grid = np.mgrid[0 : camera.width : 15j, 0 : camera.height : 15j].reshape(2, -1).T
    bearings = [compute_bearing(camera, Box.from_center(u, v, 10, 10)) for u, v in grid]
    if rectified:
        pixels = project_with_opencv(bearings, P[:, :3].copy())
    else:
        pixels = project_with_opencv(bearings, K, distortion_model, coefficients)
    assert np.abs((pixels + 0.5 - roi_offset) / binning_factors - grid).max() < 0.001
    assert np.linalg.norm(bearings, axis=1) == pytest.approx(1)


@pytest.mark.parametrize("distortion_model", ["plumb_bob", "equidistant"])
def test_projection_inverts_unprojection(distortion_model):
    distortion = DistortionModel.from_coefficients(distortion_model, [-0.1, 0.02, 0.001, 0.002])
    camera = replace(CameraModel.from_fov(320, 240, np.radians(70)), distortion=distortion)
    point = 3 * np.array([*camera.unproject_pixel(30, 200), 1])
    assert camera.project_point(point) == pytest.approx((30, 200))


def test_bearing_is_independent_of_cropping_and_binning():
    def compute_blob_bearing(image, camera_info):
        box = Box(*cv2.boundingRect(np.uint8(image > 0.5)))
        return compute_bearing(camera_model_from_msg(camera_info, rectified=False), box)

    full_image = np.zeros((720, 1280), np.float32)
    full_image[300:308, 500:508] = 1
    binned_image = cv2.resize(
        full_image[96:696, 200:1000], (400, 150), interpolation=cv2.INTER_AREA
    )
    binned_info = make_camera_info(binning=(2, 4), roi=(200, 96, 800, 600))
    expected = compute_blob_bearing(full_image, make_camera_info())
    assert compute_blob_bearing(binned_image, binned_info) == pytest.approx(expected)


def test_position_from_the_second_stereo_camera_reprojects_through_p():
    projection_matrix = P.copy()
    projection_matrix[0, 3] = -540 * 0.12  # a baseline of 12 cm
    camera = camera_model_from_msg(make_camera_info(p=projection_matrix), rectified=True)
    box = Box(100, 500, 40, 40)
    measurement = PositionMeasurement(
        camera, box, compute_bearing(camera, box), Range(2.0, 0.1, RangeSource.DEPTH)
    )
    u, v, w = projection_matrix @ [*measurement.position, 1]
    assert (u / w + 0.5, v / w + 0.5, w) == pytest.approx((*box.center, 2))


def test_horizontal_fov_spans_the_image_width():
    camera = CameraModelProvider("info", horizontal_fov=70).get_camera_model(640, 480, "camera")
    left, right = (compute_bearing(camera, Box.from_center(u, 240, 8, 8)) for u in (0, 640))
    assert np.degrees(np.arccos(np.dot(left, right))) == pytest.approx(70)


@pytest.mark.parametrize(
    ("camera_info", "expected_message"),
    [
        (None, "no message has been received on /info"),
        (make_camera_info(k=K * 0), "not calibrated"),
        (make_camera_info(k=K * np.nan), "not a valid calibration"),
        (make_camera_info("double_sphere", [0.1]), "unknown distortion model 'double_sphere'"),
        (make_camera_info("equidistant", [0.1] * 5), "4 coefficients"),
        (make_camera_info(binning=(2, 2)), "640 x 360 images, not 1280 x 720"),
        (make_camera_info(frame_id="depth"), "frame 'depth', not 'camera'"),
    ],
)
def test_unusable_camera_info_is_an_error_unless_horizontal_fov_is_set(
    camera_info, expected_message
):
    provider = CameraModelProvider("/info")
    provider_with_fov = CameraModelProvider("/info", horizontal_fov=90)
    provider.camera_info = provider_with_fov.camera_info = camera_info
    with pytest.raises(InputError, match=expected_message):
        provider.get_camera_model(1280, 720, "camera")
    assert provider_with_fov.get_camera_model(1280, 720, "camera").fx == pytest.approx(640)


def test_new_camera_info_takes_effect_unless_horizontal_fov_is_set():
    provider = CameraModelProvider("info")
    for zoom in (1, 1, 2):
        provider.camera_info = make_camera_info(k=K * zoom, frame_id="/camera")
        assert provider.get_camera_model(1280, 720, "camera").fx == 620 * zoom
    provider.horizontal_fov = 90
    assert provider.get_camera_model(1280, 720, "camera").fx == pytest.approx(640)


def test_pixel_outside_the_distortion_models_field_of_view_is_a_projection_error():
    camera_info = make_camera_info("plumb_bob", [-0.4, 0, 0, 0, 0])
    camera = camera_model_from_msg(camera_info, rectified=False)
    for u in range(0, 250, 10):
        with pytest.raises(ProjectionError, match="outside the field of view"):
            camera.unproject_pixel(u, 0)


@pytest.mark.parametrize(
    ("topic", "expected"),
    [
        ("/c/image_rect", True),
        ("/c/image_rect_raw/compressed", True),
        ("/rect/image", True),
        ("/c/image_raw", False),
        ("/direct/image", False),
        ("/image_corrected", False),
    ],
)
def test_rectified_topics_are_recognized_by_name(topic, expected):
    assert is_rectified_topic(topic) == expected
