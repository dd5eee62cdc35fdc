"""The long-term tracker as a whole: its box, its phases and its construction."""

import functools
import json
import math

import cv2
import numpy as np
import pytest

from lcrst_tracker import Box, InputError, State, create_tracker
from lcrst_tracker.core.priors import TrackingPriors
from lcrst_tracker.inference.batching import InferenceRequest, run_batched, run_task
from lcrst_tracker.simulation.sprites import Scene, Sprite, interpolate_keyframes
from lcrst_tracker.simulation.textures import make_object_texture, make_room_texture
from lcrst_tracker.trackers.factories import create_long_term_tracker
from lcrst_tracker.trackers.long_term.parameters import LongTermParameters
from lcrst_tracker.trackers.long_term.verifier import (
    INPUT_NAMES,
    WEIGHTS_PATH,
    Verifier,
    VerifierModel,
    load_verifier,
)
from lcrst_tracker.trackers.long_term.verifier_features import ContextFeatures
from testbed.scenes import make_multi_target_scene
from testbed.textures import make_person_texture

BOX = Box(140, 90, 60, 60)


def render_image(texture, box):
    scene = Scene(make_room_texture(2), [Sprite(texture, lambda index: box)], frame_count=1)
    return scene[0].frame.image


@pytest.mark.parametrize("name", ["lcrst", "lcrst-fast", "psc"])
@pytest.mark.parametrize("frame_rate", [5, 30, 120])
def test_box_follows_a_fourfold_scale_change_across_an_illumination_step(name, frame_rate):
    path = interpolate_keyframes(
        {0: Box.from_center(250, 230, 30, 90), 2 * frame_rate: Box.from_center(330, 240, 120, 360)}
    )
    sprites = [Sprite(make_person_texture(), path)]
    first, *later = Scene(make_room_texture(3), sprites, 2 * frame_rate + 1, frame_rate=frame_rate)
    tracker = create_tracker(name)
    tracker.init(first.frame.image, first.target_box, first.frame.seconds)
    for index, scene_frame in enumerate(later, start=1):
        frame = scene_frame.frame
        image = frame.image // 2 if index > frame_rate // 2 else frame.image
        estimate = tracker.update(image, frame.seconds)
    assert estimate.seen
    assert estimate.box.height == pytest.approx(360, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_replaced", [False, True])
def test_low_light_adaptation_learns_the_target_but_not_a_replacement(seed, is_replaced):
    box, rng = Box(140, 100, 16, 21), np.random.default_rng(0)
    later_seed = seed + 4 if is_replaced else seed
    bright_image = render_image(make_object_texture(seed), box)[:240, :320]
    dark_image = 0.12 * render_image(make_object_texture(later_seed), box)[:240, :320]
    tracker = create_tracker()
    tracker.init(bright_image, box)

    def track_noisy_frames(image, noise_std, frame_count):
        noisy_images = (rng.normal(image, noise_std).clip(0, 255) for _ in range(frame_count))
        return [tracker.update(noisy.astype(np.uint8)).seen for noisy in noisy_images]

    assert all(track_noisy_frames(bright_image, noise_std=2, frame_count=45))
    assert track_noisy_frames(dark_image, noise_std=5, frame_count=20)[2:] == [not is_replaced] * 18


def test_caveat_names_a_small_or_low_contrast_roi():
    image, tracker = render_image(make_person_texture(), Box(200, 20, 150, 450)), create_tracker()
    tracker.init(image, (262, 25, 8, 9))
    assert "too small" in tracker.caveat and "8.5 px" in tracker.caveat
    tracker.init(image, (255, 170, 40, 60))
    assert "too little contrast" in tracker.caveat
    tracker.init(image, (200, 20, 150, 450))
    assert tracker.caveat == ""


def test_repeated_corrections_do_not_make_another_object_acceptable():
    target_image = render_image(make_object_texture(0), BOX)
    other_image = render_image(make_object_texture(2), BOX)
    tracker = create_tracker()
    tracker.init(target_image, BOX)
    for _ in range(20):
        estimate = tracker.update(target_image)
        tracker.correct(target_image, estimate.box)
    assert not any(tracker.update(other_image).seen for _ in range(5))


def test_remember_before_init_is_an_input_error():
    with pytest.raises(InputError, match="call init or recall before remember"):
        create_tracker().remember()


def test_parameters_apply_to_one_tracker_only():
    image = render_image(make_object_texture(0), BOX)
    parameters = LongTermParameters(small_size_warning_px=100.0)
    custom_tracker = create_long_term_tracker("lcrst", parameters=parameters)
    default_tracker = create_tracker("lcrst")
    custom_tracker.init(image, BOX)
    default_tracker.init(image, BOX)
    assert "below 100 px" in custom_tracker.caveat
    assert default_tracker.caveat == ""


def test_verifier_can_be_replaced():
    coefficients = json.loads(WEIGHTS_PATH.read_text())["lcrst"]
    coefficients["continuation"]["bias"] = -100.0
    image = render_image(make_object_texture(0), BOX)
    tracker = create_long_term_tracker("lcrst", verifier=Verifier(coefficients))
    tracker.init(image, BOX)
    assert not tracker.update(image).seen


def test_create_long_term_tracker_rejects_a_particle_filter():
    with pytest.raises(InputError, match="'lcrst-paper' is not a long-term tracker"):
        create_long_term_tracker("lcrst-paper")


def test_proposal_holds_the_training_samples_of_its_frame():
    image, tracker = render_image(make_object_texture(0), BOX), create_tracker()
    tracker.init(image, BOX)
    tracker.update(image)
    proposal = run_task(tracker.propose(image))
    samples = proposal.training_samples
    models = [sample.model for sample in samples]
    assert models == [VerifierModel.CONTINUATION, VerifierModel.CALIBRATION]
    assert all(sample.box == proposal.estimate.box for sample in samples)
    assert all(len(sample.inputs) == len(INPUT_NAMES[sample.model]) for sample in samples)


def create_probe_tracker(request, name="lcrst", **settings):
    """Return a tracker that scores detections in every frame, and keeps its illumination gains."""
    if name == "lcrst-nano":
        settings["weights"] = str(request.getfixturevalue("data") / "peers/nanotrackv3")
    parameters = LongTermParameters(skip_search_logit=math.inf, illumination_time_constant=math.inf)
    return create_long_term_tracker(name, parameters=parameters, **settings)


def propose_detection(tracker, image, box):
    """Return the verifier's sample for a detection at `box`. The frame is rejected."""
    proposal = run_task(tracker.propose(image, priors=TrackingPriors(detection_boxes=[box])))
    tracker.commit(proposal, accepted=False)
    samples = [
        sample for sample in proposal.training_samples if sample.model is VerifierModel.DETECTION
    ]
    assert samples[-1].box.iou(box) > 0.5
    return samples[-1]


def test_verifier_accepts_a_detection_of_the_target_only(request):
    scene, tracker = make_multi_target_scene(2, (320, 240)), create_probe_tracker(request)
    tracker.init(scene[0].frame.image, scene[0].target_box)
    tracker.update(scene[1].frame.image)
    target_logit, other_logit = (
        load_verifier("lcrst").compute_logit(propose_detection(tracker, scene[1].frame.image, box))
        for box in scene[1].boxes
    )
    assert target_logit > 0 >= other_logit


def test_scoring_a_detection_does_not_affect_later_frames(request):
    first, *later = make_multi_target_scene(2, (320, 240))
    tracker, reference = create_probe_tracker(request), create_probe_tracker(request)
    tracker.init(first.frame.image, first.target_box)
    reference.init(first.frame.image, first.target_box)
    for scene_frame in later[:10]:
        image = scene_frame.frame.image
        priors = TrackingPriors(detection_boxes=scene_frame.distractor_boxes)
        assert tracker.update(image, hints=priors) == reference.update(image)


def measure_model_features(tracker, image):
    """Return the features of a detection at `BOX` that depend only on the learned models."""
    sample = propose_detection(tracker, image, BOX)
    features = dict(zip(INPUT_NAMES[sample.model], sample.inputs, strict=True))
    names = set(features) - set(ContextFeatures._fields) | {"statistics_warmup"}
    return {name: features[name] for name in names}


def change_appearance(image, change):
    """Return `image` with a change through which the target can still be tracked."""
    if change == "low_light":
        return image // 4
    if change == "gray":
        return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return cv2.addWeighted(image, 0.85, render_image(make_object_texture(2), BOX), 0.15, 0)


@pytest.mark.parametrize("name", ["lcrst", "psc", "lcrst-nano"])
@pytest.mark.parametrize("change", ["texture", "low_light", "gray"])
@pytest.mark.parametrize("accepted", [False, True])
def test_only_accepted_frames_update_the_models(request, name, change, accepted):
    image, tracker = render_image(make_object_texture(0), BOX), create_probe_tracker(request, name)
    tracker.init(image, BOX)
    initial_features, initial_memory = measure_model_features(tracker, image), tracker.remember()
    changed_image = change_appearance(image, change)
    estimates = []
    for _ in range(10):
        proposal = run_task(tracker.propose(changed_image))
        tracker.commit(proposal, accepted)
        estimates.append(proposal.estimate)
    assert estimates[0].seen
    assert (tracker.remember() != initial_memory) == accepted
    assert (measure_model_features(tracker, image) != initial_features) == accepted


def test_rejected_frames_still_advance_the_motion_and_the_mode():
    first, *later = make_multi_target_scene(1, (320, 240))
    tracker = create_tracker()
    tracker.init(first.frame.image, first.target_box)
    for scene_frame in later[:20]:
        proposal = run_task(tracker.propose(scene_frame.frame.image))
        tracker.commit(proposal, accepted=False)
        assert proposal.estimate.box.iou(scene_frame.target_box) > 0.7
    for _ in range(20):
        proposal = run_task(tracker.propose(np.zeros_like(first.frame.image)))
        tracker.commit(proposal, accepted=False)
    assert proposal.estimate.state is State.LOST


def record_batches(tasks, batches):
    """Wrap `tasks` so that each network call appends (operation name, inputs) to `batches`."""

    @functools.cache  # equal operations must stay equal
    def wrap_operation(operation):
        def run_operation(inputs):
            batches.append((operation.__name__, inputs))
            return operation(inputs)

        return run_operation

    def wrap_task(task):
        output = None
        while True:
            try:
                operation, network_input = task.send(output)
            except StopIteration as stop:
                return stop.value
            output = yield InferenceRequest(wrap_operation(operation), network_input)

    return [wrap_task(task) for task in tasks]


@pytest.mark.parametrize("accepted", [False, True])
def test_refinement_of_a_rejected_frame_does_not_become_a_template_later(accepted):
    image = render_image(make_object_texture(0), BOX)
    tracker = create_tracker(refine_every=30)  # the first frame's refinement is reused for 1 s
    tracker.init(image, BOX)
    tracker.commit(run_task(tracker.propose(image)), accepted)
    for _ in range(15):
        tracker.update(image)
    batches = []
    run_batched(record_batches([tracker.propose(np.zeros_like(image))], batches))
    _, [refiner_input] = batches[0]
    has_new_template = refiner_input.recent_template is not refiner_input.initial_template
    assert has_new_template == accepted


@pytest.mark.parametrize(
    ("name", "operation_names"),
    [
        ("lcrst", {"refine_crops"}),
        ("lcrst-nano", {"refine_crops", "search_windows", "extract_embeddings"}),
    ],
)
def test_batched_proposals_equal_sequential_ones_and_share_batches(request, name, operation_names):
    scene = make_multi_target_scene(3, (320, 240))
    images = [scene[index].frame.image for index in range(1, 16)]
    images[5:] = [image // 4 for image in images[5:]]  # low-light adaptation
    images[8:10] = [np.zeros_like(images[0])] * 2  # loss and re-detection
    batched_trackers = [create_probe_tracker(request, name) for _ in range(3)]
    sequential_trackers = [create_probe_tracker(request, name) for _ in range(3)]
    for trackers in (batched_trackers, sequential_trackers):
        for tracker, box in zip(trackers, scene[0].boxes, strict=True):
            tracker.init(scene[0].frame.image, box)

    batches = []
    for image in images:
        tasks = [tracker.propose(image) for tracker in batched_trackers]
        proposals = [outcome.result for outcome in run_batched(record_batches(tasks, batches))]
        for tracker, proposal in zip(batched_trackers, proposals, strict=True):
            tracker.commit(proposal, accepted=True)
        expected_estimates = [tracker.update(image) for tracker in sequential_trackers]
        assert [proposal.estimate for proposal in proposals] == expected_estimates
    assert {operation for operation, inputs in batches if len(inputs) == 3} == operation_names
