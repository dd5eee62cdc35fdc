"""Patch extraction and descriptors, against identities and OpenCV."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

from lcrst_tracker import Box
from lcrst_tracker.features.affine_box import AffineBox
from lcrst_tracker.features.frame_sampler import FrameSampler
from lcrst_tracker.features.hog_color import compute_hog_color_features
from lcrst_tracker.features.patch_batch import PatchBatch
from lcrst_tracker.features.patches import convert_to_gray, extract_patches, l2_normalize
from lcrst_tracker.features.sift import compute_dense_sift, compute_sift_cells
from lcrst_tracker.simulation.scenes import make_demo_scene
from lcrst_tracker.trackers.settings import LongTermNetworkSettings


@pytest.fixture(scope="module")
def image():
    return make_demo_scene()[100].frame.image


def test_patch_at_native_resolution_equals_the_crop(image):
    (patch,) = extract_patches(image, [AffineBox.from_box(Box(30, 40, 24, 16))], (16, 24))
    np.testing.assert_array_equal(patch, image[40:56, 30:54])


def test_patch_of_a_rotated_box_equals_the_rotated_crop(image):
    (patch,) = extract_patches(image, [AffineBox(42, 48, 16, 24, angle=np.pi / 2)], (24, 16))
    np.testing.assert_array_equal(patch, np.rot90(image[40:56, 30:54]))


def test_batched_hog_features_equal_individual_ones(image):
    # These patches fill several chunks, one of which ends inside a patch.
    boxes = [AffineBox(x, 200, 50, 70) for x in range(50, 300, 5)]
    patches = extract_patches(image, boxes, (28, 24))
    expected = np.hstack([compute_hog_color_features(patch[None]) for patch in patches])
    np.testing.assert_allclose(compute_hog_color_features(patches), expected, atol=1e-5)


def test_dense_sift_correlates_with_opencv_sift(data):
    image = cv2.imread(str(data / "short/Deer/img/0001.jpg"))
    centers = np.random.default_rng(0).integers(60, 340, (40, 2))
    boxes = [AffineBox(x, y, 64, 64) for x, y in centers]
    patches = convert_to_gray(extract_patches(image, boxes, (32, 32)))
    smoothed_patches = ndimage.gaussian_filter(patches, (0, 0.6, 0.6))  # as OpenCV does internally
    descriptors = compute_dense_sift(compute_sift_cells(smoothed_patches))

    keypoints = [cv2.KeyPoint(x - 0.5, y - 0.5, 8 / 3, 0) for y in (8, 16, 24) for x in (8, 16, 24)]
    sift = cv2.SIFT_create(sigma=0.8)
    expected = np.array([sift.compute(patch, keypoints)[1] for patch in patches])
    expected /= np.linalg.norm(expected, axis=2, keepdims=True)
    same_patch_similarities = (descriptors * expected).sum(2)
    other_patch_similarities = (descriptors * np.roll(expected, 1, axis=0)).sum(2)
    assert np.median(same_patch_similarities) > 0.95
    assert np.median(other_patch_similarities) < 0.7


def test_flat_patches_have_zero_descriptors():
    patches = np.full((2, 32, 32, 3), 200, np.uint8)
    assert not compute_dense_sift(compute_sift_cells(convert_to_gray(patches))).any()
    assert not compute_hog_color_features(patches).any()


@pytest.mark.parametrize("features", LongTermNetworkSettings.get_specs()["features"].choices)
def test_each_value_of_the_features_setting_gives_unit_vectors(image, features):
    def extract_mean_colors(crops):
        return l2_normalize(np.mean(crops, axis=(1, 2)))

    sampler = FrameSampler(image, extract_embeddings=extract_mean_colors)
    batch = PatchBatch(sampler, [AffineBox(100, 200, 50, 70), AffineBox(300, 200, 50, 70)])
    norms = np.linalg.norm(batch.get_features(features), axis=1)
    np.testing.assert_allclose(norms, [1, 1], atol=1e-3)
