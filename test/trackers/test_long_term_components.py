"""The components of the long-term tracker, each in isolation."""

import enum
import json

import cv2
import numpy as np
import pytest
from scipy import signal

from lcrst_tracker import Box, InputError
from lcrst_tracker.features.affine_box import AffineBox
from lcrst_tracker.features.frame_sampler import FrameSampler
from lcrst_tracker.features.hog_color import make_hann_window
from lcrst_tracker.inference.batching import run_task
from lcrst_tracker.inference.refiner_model import load_refiner_network
from lcrst_tracker.simulation.sprites import Scene, Sprite
from lcrst_tracker.simulation.textures import (
    make_distractor_texture,
    make_object_texture,
    make_room_texture,
)
from lcrst_tracker.trackers.long_term.correlation import CorrelationFilter
from lcrst_tracker.trackers.long_term.illumination import IlluminationNormalizer
from lcrst_tracker.trackers.long_term.modes import Mode, get_next_mode
from lcrst_tracker.trackers.long_term.parameters import LongTermParameters
from lcrst_tracker.trackers.long_term.refiner import Refiner
from lcrst_tracker.trackers.long_term.scheduler import UpdateScheduler
from lcrst_tracker.trackers.long_term.search_windows import SearchWindowScheduler
from lcrst_tracker.trackers.long_term.verifier import (
    INPUT_NAMES,
    WEIGHTS_PATH,
    Verifier,
    VerifierModel,
    VerifierSample,
    load_verifier,
)
from lcrst_tracker.trackers.motion import ConstantVelocityModel, MotionParameters
from testbed.textures import make_person_texture

PARAMETERS = LongTermParameters()

TRACKING, UNCERTAIN, TENTATIVE, SEARCHING = Mode
HIGH_LOGIT = 5.0
HYSTERESIS_LOGIT = (PARAMETERS.keep_tracking_logit + PARAMETERS.reacquire_logit) / 2
LOW_LOGIT = PARAMETERS.drop_hypothesis_logit + 0.1
VETO_LOGIT = -9.0
LONG_AGE, SHORT_AGE, NEW_AGE = 1.0, 0.01, 0.0


@pytest.mark.parametrize(
    ("logit", "age", "time_since_tracked", "expected_modes"),
    [  # the modes that follow TRACKING, UNCERTAIN, TENTATIVE and SEARCHING
        (HIGH_LOGIT, LONG_AGE, 2.0, [TRACKING] * 4),
        (HIGH_LOGIT, SHORT_AGE, 2.0, [TRACKING, TRACKING, TENTATIVE, TENTATIVE]),
        (HIGH_LOGIT, NEW_AGE, 2.0, [TENTATIVE] * 4),
        (HIGH_LOGIT, NEW_AGE, 0.03, [TRACKING] * 4),
        (HYSTERESIS_LOGIT, LONG_AGE, 2.0, [TRACKING, UNCERTAIN, TRACKING, TRACKING]),
        (PARAMETERS.confirm_logit, LONG_AGE, 2.0, [UNCERTAIN, UNCERTAIN, TRACKING, TRACKING]),
        (LOW_LOGIT, LONG_AGE, 2.0, [UNCERTAIN, UNCERTAIN, TENTATIVE, TENTATIVE]),
        (LOW_LOGIT, LONG_AGE, 9.0, [SEARCHING, SEARCHING, TENTATIVE, TENTATIVE]),
        (VETO_LOGIT, LONG_AGE, 0.03, [SEARCHING] * 4),
        (VETO_LOGIT, NEW_AGE, 2.0, [SEARCHING] * 4),
    ],
)
def test_mode_transitions(logit, age, time_since_tracked, expected_modes):
    modes = [get_next_mode(mode, logit, age, time_since_tracked, PARAMETERS) for mode in Mode]
    assert modes == expected_modes


class Job(enum.Enum):
    UPDATE = enum.auto()


@pytest.mark.parametrize("frame_rate", [5, 15, 30, 120])
def test_scheduler_interval_is_independent_of_the_frame_rate(frame_rate):
    scheduler, run_count = UpdateScheduler(), 0
    for _ in range(8 * frame_rate):
        scheduler.advance(1 / frame_rate)
        if scheduler.consume_if_due(Job.UPDATE, interval=0.4):
            run_count += 1
    assert run_count == 20


@pytest.mark.parametrize("parameters", [MotionParameters(), PARAMETERS.long_term_motion])
def test_motion_model_estimates_the_velocity_and_bounds_the_prediction(parameters):
    model = ConstantVelocityModel(AffineBox(0, 0, 20, 20), parameters)
    for index in range(1, 31):
        model = model.advance(1 / 30).update(AffineBox(3 * index, -index, 20, 20))
    assert model.velocity == pytest.approx((90, -30))
    assert model.advance(0.01).predict_box().x == pytest.approx(90.9, abs=0.02)
    max_displacement = 90 * parameters.damping_time_constant
    assert model.advance(1000).predict_box().x == pytest.approx(90 + max_displacement)


def test_motion_model_infers_no_velocity_from_a_distant_redetection():
    model = ConstantVelocityModel(AffineBox(0, 0, 20, 20))
    assert model.advance(1.0).update(AffineBox(300, 0, 20, 20)).velocity == (0, 0)


@pytest.mark.parametrize("gains", [(1, 1, 1), (0.5, 0.5, 0.5), (0.88, 1, 1.12)])
def test_illumination_step_is_compensated_during_camera_motion(gains):
    room = make_room_texture(0, (700, 520))
    first_image, shifted_image = room[20:500, 30:670], room[17:497, 38:678]
    image = cv2.transform(shifted_image, np.diag(gains))
    normalizer = IlluminationNormalizer.from_image(first_image, PARAMETERS)
    lookup_table = normalizer.update(image, adaptation_time=0.0).lookup_table
    compensated_image = image if lookup_table is None else cv2.LUT(image, lookup_table)
    assert np.abs(compensated_image - shifted_image.astype(float)).mean() < 5


def test_scene_cut_is_not_an_illumination_step():
    normalizer = IlluminationNormalizer.from_image(make_room_texture(0), PARAMETERS)
    other_scene = cv2.resize(make_object_texture(0)[..., :3] // 2, (640, 480))
    assert normalizer.update(other_scene, adaptation_time=0.0).lookup_table is None


def test_filter_response_equals_direct_correlation_and_peaks_at_the_trained_cell():
    features = np.random.default_rng(0).normal(0, 0.2, (12, 36, 36)).astype(np.float32)
    correlation_filter = CorrelationFilter(36, target_shape=(8.0, 10.0))
    window_spectrum = correlation_filter.compute_window_spectrum(features)
    weights = correlation_filter.train_filter(window_spectrum, peak_cell=(15, 20))
    filter_spectrum = correlation_filter.compute_filter_spectrum(weights, 36)
    response = np.fft.irfft2((filter_spectrum.conj() * window_spectrum).sum(axis=0))
    expected_response = sum(
        signal.correlate2d(channel, kernel, mode="same", boundary="wrap")
        for channel, kernel in zip(features * make_hann_window(36, 36), weights, strict=True)
    )
    np.testing.assert_allclose(response, expected_response, atol=1e-4)
    assert divmod(expected_response.argmax(), 36) == (15, 20)


def test_search_tiles_cover_the_image_once_starting_at_the_target():
    scheduler = SearchWindowScheduler((1000, 600), get_search_size=lambda box: (200.0, 200.0))
    centers = [(tile.x, tile.y) for tile in scheduler.iter_tiles(AffineBox(710, 90, 30, 30))]
    assert centers[0] == (700, 100)
    assert sorted(centers) == [(x, y) for x in range(100, 1000, 200) for y in (100, 300, 500)]


def make_sampler(texture, box):
    scene = Scene(make_room_texture(2), [Sprite(texture, lambda index: box)], frame_count=1)
    return FrameSampler(scene[0].frame.image)


@pytest.mark.parametrize(
    ("texture", "width"), [(make_object_texture(3), 90), (make_person_texture(1), 40)]
)
@pytest.mark.parametrize(
    "error", [{"log_scale": -0.3}, {"log_scale": 0.3}, {"log_aspect": 0.2, "offset_x": 0.15}]
)
def test_refiner_corrects_a_box_error_and_rejects_a_distractor(texture, width, error):
    initial_box = Box(100, 90, width, 110)
    refiner = Refiner(
        load_refiner_network(),
        make_sampler(texture, initial_box),
        AffineBox.from_box(initial_box),
        PARAMETERS.box_process_noise,
    )
    truth_box = Box(400, 200, 1.5 * width, 165)
    sampler, box = make_sampler(texture, truth_box), AffineBox.from_box(truth_box).perturb(**error)
    for _ in range(5):
        refinement = run_task(refiner.refine_box(sampler, box, dt=0.1))
        box = refinement.box
    assert box.box.iou(truth_box) > 0.8

    sampler = make_sampler(make_distractor_texture(5), truth_box)
    distractor = run_task(refiner.refine_box(sampler, AffineBox.from_box(truth_box), dt=0.1))
    min_logit = max(distractor.prediction.initial_template_logit + 2, 2)
    assert refinement.prediction.initial_template_logit > min_logit


@pytest.fixture
def coefficients():
    return json.loads(WEIGHTS_PATH.read_text())["lcrst"]


@pytest.mark.parametrize("model", VerifierModel)
def test_verifier_matches_weights_to_features_by_name(coefficients, model):
    entry = coefficients[model.value]
    entry["weights"] = dict(reversed(entry["weights"].items()))
    inputs = {name: float(index) for index, name in enumerate(INPUT_NAMES[model], start=1)}
    sample = VerifierSample(model, Box(0, 0, 1, 1), list(inputs.values()))
    expected_logit = entry["bias"] + sum(entry["weights"][name] * inputs[name] for name in inputs)
    assert Verifier(coefficients).compute_logit(sample) == pytest.approx(expected_logit)


def test_verifier_rejects_mismatched_weights_and_names_the_features(coefficients):
    weights = coefficients["detection"]["weights"]
    weights["renamed_margin"] = weights.pop("classifier_margin")
    with pytest.raises(
        InputError,
        match=r"'detection'.*no weight for classifier_margin; no feature named renamed_margin",
    ):
        Verifier(coefficients)


@pytest.mark.parametrize("entry", [[0.1, 0.2, 0.3], {"weights": {}}, {"bias": 0, "weights": [1]}])
def test_verifier_rejects_a_malformed_model(coefficients, entry):
    with pytest.raises(InputError, match="'prediction' is missing or malformed"):
        Verifier(coefficients | {"prediction": entry})


def test_unknown_verifier_name_is_rejected_with_a_suggestion():
    with pytest.raises(InputError, match="unknown verifier 'lcrts'; did you mean 'lcrst'"):
        load_verifier("lcrts")
