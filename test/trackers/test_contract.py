"""The guarantees of the `Tracker` interface, for every tracker."""

import cv2
import numpy as np
import pytest

from lcrst_tracker import Box, InputError, State, create_tracker
from lcrst_tracker.simulation.scenes import make_demo_scene

LONG_TERM_TRACKERS = ["lcrst", "lcrst-fast", "psc"]
TRACKERS_WITHOUT_WEIGHTS = [*LONG_TERM_TRACKERS, "lcrst-paper", "psc-paper"]
IMAGE_LAYOUTS = {
    "reversed channels": lambda image: image[..., ::-1].copy()[..., ::-1],
    "padded rows": lambda image: np.pad(image, ((0, 0), (0, 5), (0, 0)))[:, :-5],
    "padded pixels": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2BGRA)[..., :3],
    "reversed rows": lambda image: image[::-1].copy()[::-1],
}


@pytest.fixture(scope="module")
def scene_frames():
    scene = make_demo_scene(size=(320, 240))
    return [scene[index] for index in range(20)]


@pytest.fixture(scope="module")
def default_estimates(scene_frames):
    return track_frames(create_tracker(), scene_frames)


def track_frames(tracker, scene_frames, convert_image=lambda image: image):
    first, *later_frames = scene_frames
    tracker.init(convert_image(first.frame.image), first.target_box)
    return [tracker.update(convert_image(later.frame.image)) for later in later_frames]


def compute_mean_iou(estimates, scene_frames):
    pairs = zip(estimates, scene_frames[1:], strict=True)
    return np.mean([estimate.box.iou(scene_frame.target_box) for estimate, scene_frame in pairs])


@pytest.mark.parametrize("name", TRACKERS_WITHOUT_WEIGHTS)
def test_tracking_is_accurate_and_determined_by_the_seed(name, scene_frames):
    tracker = create_tracker(name, seed=3)
    estimates = track_frames(tracker, scene_frames)
    assert compute_mean_iou(estimates, scene_frames) > 0.7
    assert all(estimate.state is State.TRACKING for estimate in estimates)
    assert track_frames(tracker, scene_frames) == estimates
    assert track_frames(create_tracker(name, seed=4), scene_frames) != estimates


@pytest.mark.parametrize("name", TRACKERS_WITHOUT_WEIGHTS)
def test_only_long_term_trackers_detect_loss(name):
    assert create_tracker(name).detects_loss == (name in LONG_TERM_TRACKERS)


@pytest.mark.parametrize("layout", IMAGE_LAYOUTS)
def test_memory_layout_does_not_change_the_estimates(layout, scene_frames, default_estimates):
    assert track_frames(create_tracker(), scene_frames, IMAGE_LAYOUTS[layout]) == default_estimates


@pytest.mark.parametrize("channel", [1, slice(1, 2)], ids=["(H, W)", "(H, W, 1)"])
def test_gray_images_are_tracked(channel, scene_frames):
    estimates = track_frames(create_tracker(), scene_frames, lambda image: image[..., channel])
    assert compute_mean_iou(estimates, scene_frames) > 0.8


@pytest.mark.parametrize("name", TRACKERS_WITHOUT_WEIGHTS)
def test_degenerate_inputs_give_a_finite_box_inside_the_image(name):
    rng = np.random.default_rng(0)
    stamps = (0, 1e-9, 1, 1e9, 5, None, None, None, None, None)
    for case_index in range(12 if name in LONG_TERM_TRACKERS else 4):
        height, width = (int(side) for side in np.exp(rng.uniform(1.7, 6.5, 2)))
        x, y = rng.uniform(0, width - 4), rng.uniform(0, height - 4)
        noise = rng.integers(0, 256, (height, width, 3), dtype=np.uint8)
        images = [noise, np.zeros_like(noise), np.full_like(noise, 255), noise[::-1], noise]
        roi = (x, y, *np.exp(rng.uniform(1.4, 6.5, 2)))
        tracker = create_tracker(name)
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            tracker.init(images[case_index % 3], roi, stamp=0.0)
            for image, stamp in zip(images * 2, stamps, strict=True):
                estimate = tracker.update(image, stamp)
                box = estimate.box
                assert np.isfinite([*box, *estimate.velocity]).all()
                assert box.clip_to_image(width, height).area == pytest.approx(box.area)
                assert box.area > 0
                assert 0 <= estimate.score <= 1


def test_correction_persists_in_later_frames(scene_frames):
    first, tracker = scene_frames[0], create_tracker()
    tracker.init(first.frame.image, Box.from_center(*first.target_box.center, 36, 36))
    tracker.correct(first.frame.image, first.target_box)
    estimates = [tracker.update(scene_frame.frame.image) for scene_frame in scene_frames[1:]]
    assert compute_mean_iou(estimates, scene_frames) > 0.85


@pytest.mark.parametrize(
    ("name", "settings", "expected_message"),
    [
        ("lcrts", {}, "did you mean 'lcrst'"),
        ("lcrst", {"peeks": 2}, "did you mean 'peaks'"),
        ("lcrst", {"peaks": 0}, "peaks must be from 1"),
        ("lcrst", {"peaks": "many"}, "peaks must be an integer"),
        ("lcrst-nano", {}, "run `lcrst weights`"),
        ("lcrst-nano", {"weights": "/no/such/directory"}, "must contain exactly one"),
        ("vit", {}, "weights|has no TrackerVit"),
    ],
)
def test_invalid_name_or_setting_is_rejected(name, settings, expected_message):
    with pytest.raises(InputError, match=expected_message):
        create_tracker(name, **settings)


def test_update_before_init_is_rejected(scene_frames):
    with pytest.raises(InputError, match="call init"):
        create_tracker().update(scene_frames[0].frame.image)


def test_float_image_is_rejected(scene_frames):
    with pytest.raises(InputError, match="uint8"):
        create_tracker().init(scene_frames[0].frame.image / 255, scene_frames[0].target_box)


def test_roi_outside_the_image_is_rejected(scene_frames):
    with pytest.raises(InputError, match="outside"):
        create_tracker().init(scene_frames[0].frame.image, (400, 10, 20, 20))


def test_change_of_image_size_is_rejected(scene_frames):
    tracker, image = create_tracker(), scene_frames[0].frame.image
    tracker.init(image, scene_frames[0].target_box)
    with pytest.raises(InputError, match="size changed"):
        tracker.update(image[1:])


@pytest.mark.skipif(not hasattr(cv2, "TrackerNano_create"), reason="this OpenCV is older than 4.7")
@pytest.mark.parametrize("name", ["nano", "lcrst-nano"])
def test_nanotrack_v2_trackers_are_accurate(name, scene_frames, data):
    tracker = create_tracker(name, weights=str(data / "peers/nanotrackv2"))
    assert compute_mean_iou(track_frames(tracker, scene_frames), scene_frames) > 0.7
