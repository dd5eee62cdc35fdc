from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

from lcrst_tracker.evaluation.runner import evaluate
from lcrst_tracker.evaluation.sequences import find_sequences
from lcrst_tracker.evaluation.transforms import TRANSFORMS, copies
from lcrst_tracker.pipeline.config import Config
from lcrst_tracker.pipeline.inputs import FrameInputs
from testbed.perturbations import change_illumination, inpaint_targets, insert_scene_cut

ALL_INPUTS_CONFIG = Config().with_overrides(
    {"target_frame": "odom", "floor_frame": "odom", "detector_enabled": True}
)


def extract_patch(annotated, box):
    return cv2.getRectSubPix(annotated.frame.image, (32, 32), np.subtract(box.center, 0.5))


def correlate_patches(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def read_transformed(sequence, transform):
    return list(replace(sequence, transform=transform).iter_frames())


def find_absent_indices(frames):
    return [index for index, annotated in enumerate(frames) if not annotated.truth_boxes[""]]


@pytest.fixture(scope="module")
def david(data):
    """The sequence, and its first 105 frames."""
    (sequence,) = find_sequences([data / "short" / "David"])
    return sequence, [frame for frame, _ in zip(sequence.iter_frames(), range(105), strict=False)]


@pytest.mark.parametrize("kind", TRANSFORMS)
def test_a_copy_keeps_the_ground_truth_on_the_target_and_stamps_increasing(sequences, kind):
    first = next(sequences[0].iter_frames())
    target_patch = extract_patch(first, first.truth_boxes[""])
    if kind == "mirrored":
        target_patch = target_patch[:, ::-1]
    frames = list(copies(sequences, kind)[0].iter_frames())

    assert len(frames) == (4 if kind == "every-second" else 8)
    for annotated in frames:
        patch = extract_patch(annotated, annotated.truth_boxes[""])
        assert correlate_patches(patch, target_patch) > 0.9
    assert min(np.diff([annotated.frame.stamp for annotated in frames])) > 0


def test_a_mirrored_copy_mirrors_the_roi(bag_sequences):
    first = next(copies(bag_sequences, "mirrored")[0].iter_frames())
    (roi,), (mirrored_roi,) = bag_sequences[0].rois, first.rois.values()
    assert mirrored_roi.center == pytest.approx((first.frame.width - roi.center[0], roi.center[1]))


@pytest.mark.parametrize(
    "transform",
    [
        TRANSFORMS["mirrored"],
        TRANSFORMS["reversed"],
        partial(change_illumination, "half"),
        inpaint_targets,
    ],
    ids=["mirrored", "reversed", "illumination", "inpainted"],
)
def test_a_copy_with_other_images_has_no_other_inputs(bag_sequences, transform):
    stream = replace(bag_sequences[0], transform=transform).open(ALL_INPUTS_CONFIG)
    frames = list(stream.frames)
    assert len(frames) == 10
    assert all(annotated.inputs == FrameInputs(annotated.frame) for annotated in frames)


def test_a_copy_of_every_second_frame_keeps_the_ranges(bag_sequences):
    sequences = bag_sequences + copies(bag_sequences, "every-second")
    original, copy = evaluate(sequences, ["lcrst"], ALL_INPUTS_CONFIG).get_traces("lcrst")
    assert copy.ranges == pytest.approx(original.ranges[::2], abs=0.02)


def test_a_scene_cut_removes_the_target_for_45_frames(data, david):
    sequence, originals = david
    (other_sequence,) = find_sequences([data / "short" / "Deer"])
    frames = read_transformed(sequence, partial(insert_scene_cut, other_sequence))
    assert find_absent_indices(frames) == list(range(60, 105))
    assert np.array_equal(frames[105].frame.image, originals[90].frame.image)


def test_inpainting_replaces_the_target_with_texture_for_45_frames(david):
    sequence, originals = david
    frames = read_transformed(sequence, inpaint_targets)
    assert find_absent_indices(frames) == list(range(60, 105))
    for original, inpainted in zip(originals[60:105], frames[60:105], strict=True):
        box = original.truth_boxes[""]
        target_patch, filled_patch = extract_patch(original, box), extract_patch(inpainted, box)
        assert filled_patch.std(axis=(0, 1)).mean() > 0.5  # even a wall has noise
        changed_fraction = np.mean(original.frame.image != inpainted.frame.image)
        assert changed_fraction < 3 * box.area / (320 * 240)
        assert correlate_patches(target_patch.mean(axis=2), filled_patch.mean(axis=2)) < 0.7
