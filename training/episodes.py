"""Training episodes for the verifier: segments of real videos, most of them perturbed.

Real videos have few losses, so an episode starts at any frame, can run backwards or faster, and
can have its target removed. Synthetic scenes add the distractors that the videos lack.
"""

import enum
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from lcrst_tracker.core.box import Box
from lcrst_tracker.evaluation.sequences import Sequence
from lcrst_tracker.features.affine_box import AffineBox
from lcrst_tracker.features.patches import extract_patches
from lcrst_tracker.simulation.sprites import paste_texture
from lcrst_tracker.simulation.textures import make_distractor_texture
from testbed.inpainting import PatchInpainter
from testbed.perturbations import ILLUMINATION_CHANGES
from testbed.scenes import make_distractor_scene, make_multi_target_scene

UNRELATED_IMAGE_SIZE = (480, 320)  # width, height

_MAX_VIDEO_FRAME_COUNT = 900
_MIN_VISIBLE_FRACTION = 0.1  # below it, the ground truth labels an object as absent
_MIN_TRACK_LENGTH = 26  # frames
_MIN_START_SIDE_PX = 10
_MAX_START_OVERLAP = 0.35  # the fraction of the first box that another object may cover
_MAX_PERIOD_FOR_SKIPPING = 0.06  # seconds; a video with a longer frame period is not sped up
_MIN_REMAINING_FRAME_COUNT = 40  # of the track, after an episode's start
_FRAME_COUNT_AFTER_TRACK = 45
_UNPERTURBED_FRAME_COUNT, _PERTURBED_FRAME_COUNT = 300, 110
_RECOVERY_FRAME_COUNT = 25  # after an occlusion or inpainting
_CHANGED_ILLUMINATION_FRAME_COUNT = 40
_OCCLUDER_SIZE = 96  # pixels per side of its texture
_MIN_IN_VIEW_FRACTION = 0.15  # during a pan; below it, the target is absent


class Perturbation(enum.Enum):
    NONE = enum.auto()
    PAN = enum.auto()
    SCENE_CUT = enum.auto()
    INPAINTING = enum.auto()
    OCCLUSION = enum.auto()
    ILLUMINATION = enum.auto()


_PERTURBATION_PROBABILITIES = {
    Perturbation.NONE: 0.42,
    Perturbation.PAN: 0.15,
    Perturbation.SCENE_CUT: 0.1,
    Perturbation.INPAINTING: 0.1,
    Perturbation.OCCLUSION: 0.13,
    Perturbation.ILLUMINATION: 0.1,
}


class EpisodeFrame(NamedTuple):
    image: np.ndarray
    truth_box: Box | None  # None if the target is absent


class Episode(NamedTuple):
    frames: Iterator[EpisodeFrame]
    period: float  # seconds between frames
    is_unperturbed: bool = False  # real video, with its images unchanged


class TrainingVideo:
    """The first frames of `sequence`, in memory, from which episodes are sampled.

    Attributes:
        tracks: for each target id, its boxes by frame index.
    """

    def __init__(self, sequence: Sequence) -> None:
        annotated_frames = list(islice(sequence.iter_frames(), _MAX_VIDEO_FRAME_COUNT))
        first_frame, second_frame = annotated_frames[0].frame, annotated_frames[1].frame
        self.images = [annotated.frame.image for annotated in annotated_frames]
        self._period = second_frame.seconds - first_frame.seconds
        self._image_size = (first_frame.width, first_frame.height)
        self.tracks: dict[str, dict[int, Box]] = defaultdict(dict)
        # Frames in which a target has no label, although it may be visible
        self._unlabeled_indices: dict[str, set[int]] = defaultdict(set)

        mot_path = sequence.path / "everyone.mot"
        if mot_path.exists():
            self._read_mot_tracks(mot_path)
        else:
            for index, annotated in enumerate(annotated_frames):
                for target_id, box in annotated.truth_boxes.items():
                    if box:
                        self._add_box(target_id, index, box)
        self.tracks = {
            target_id: track
            for target_id, track in self.tracks.items()
            if len(track) >= _MIN_TRACK_LENGTH
        }

    def sample_episode(
        self, rng: np.random.Generator, unrelated_images: list[np.ndarray]
    ) -> Episode | None:
        """Return a random episode, or None if its first box is too small or overlapped.

        Args:
            unrelated_images: from other videos, of `UNRELATED_IMAGE_SIZE`.
        """
        target_id = rng.choice(list(self.tracks))
        perturbations, probabilities = zip(*_PERTURBATION_PROBABILITIES.items(), strict=True)
        perturbation = perturbations[rng.choice(len(perturbations), p=probabilities)]
        speed = rng.choice([1, 1, 1, 2, 3] if self._period < _MAX_PERIOD_FOR_SKIPPING else [1])
        direction = rng.choice([1, 1, -1])
        stride = int(speed * direction)

        track_indices = sorted(self.tracks[target_id], reverse=stride < 0)
        start_fraction = max(rng.uniform(-0.3, 1), 0)  # often exactly the first frame
        start_range = max(len(track_indices) - _MIN_REMAINING_FRAME_COUNT, 1)
        start_index = track_indices[int(start_fraction * start_range)]
        if not self._is_valid_start(target_id, start_index):
            return None
        stop_index = track_indices[-1] + _FRAME_COUNT_AFTER_TRACK * stride
        stop_index = min(max(stop_index, -1), len(self.images))
        is_unperturbed = perturbation is Perturbation.NONE
        max_frame_count = _UNPERTURBED_FRAME_COUNT if is_unperturbed else _PERTURBED_FRAME_COUNT
        indices = range(start_index, stop_index, stride)[:max_frame_count]
        frames = self._get_labeled_frames(target_id, indices)

        gap_start = int(rng.integers(8, 40))
        gap = range(gap_start, gap_start + int(rng.integers(4, 45)))  # the perturbed frames
        match perturbation:
            case Perturbation.NONE:
                episode_frames = iter(frames)
            case Perturbation.PAN:
                episode_frames = _pan_away(frames, gap, rng)
            case Perturbation.SCENE_CUT:
                unrelated_image = unrelated_images[rng.integers(len(unrelated_images))]
                episode_frames = _insert_scene_cut(frames, gap, unrelated_image)
            case Perturbation.INPAINTING:
                episode_frames = _inpaint_target(frames, gap)
            case Perturbation.OCCLUSION:
                occluder = self._sample_occluder(target_id, unrelated_images, rng)
                episode_frames = _occlude_target(frames, gap, occluder, rng)
            case Perturbation.ILLUMINATION:
                episode_frames = _change_illumination(frames, gap.start, rng)
        return Episode(episode_frames, abs(stride) * self._period, is_unperturbed)

    def _read_mot_tracks(self, path: Path) -> None:
        """Read a MOTChallenge file, in which a track also ends when its object is too distant."""
        listed_indices: dict[str, set[int]] = defaultdict(set)
        for row in np.loadtxt(path, delimiter=",").tolist():
            frame_number, object_id, x, y, width, height, *_, visible_fraction = row
            target_id, index = str(object_id), int(frame_number) - 1
            box = Box(x - 1, y - 1, width, height)
            listed_indices[target_id].add(index)
            if not 0 <= visible_fraction < _MIN_VISIBLE_FRACTION:  # negative means unknown
                self._add_box(target_id, index, box)
            # An object that is away from the border cannot be outside the image in the next frame.
            enlarged_box = Box.from_center(*box.center, 2 * width, 1.3 * height)
            if enlarged_box.clip_to_image(*self._image_size).area > 0.999 * enlarged_box.area:
                self._unlabeled_indices[target_id] |= {index - 1, index + 1}
        for target_id, indices in listed_indices.items():
            self._unlabeled_indices[target_id] -= indices

    def _add_box(self, target_id: str, index: int, box: Box) -> None:
        clipped_box = box.clip_to_image(*self._image_size)
        if index < len(self.images) and clipped_box.area > 0:
            self.tracks[target_id][index] = clipped_box

    def _get_other_tracks(self, target_id: str) -> list[dict[int, Box]]:
        return [track for other_id, track in self.tracks.items() if other_id != target_id]

    def _is_valid_start(self, target_id: str, index: int) -> bool:
        """Return whether a user could plausibly select the target in this frame."""
        box = self.tracks[target_id][index]
        is_overlapped = any(
            box.intersection(track[index]).area > _MAX_START_OVERLAP * box.area
            for track in self._get_other_tracks(target_id)
            if index in track
        )
        return min(box.width, box.height) >= _MIN_START_SIDE_PX and not is_overlapped

    def _get_labeled_frames(self, target_id: str, indices: range) -> list[EpisodeFrame]:
        """Return the frames at `indices`, up to the first whose missing box is not an absence."""
        track, unlabeled_indices = self.tracks[target_id], self._unlabeled_indices[target_id]

        def is_labeled(index: int) -> bool:
            return index in track or unlabeled_indices.isdisjoint(range(index - 2, index + 3))

        return [
            EpisodeFrame(self.images[index], track.get(index))
            for index in takewhile(is_labeled, indices)
        ]

    def _sample_occluder(
        self, target_id: str, unrelated_images: list[np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        """Return a rounded BGRA crop of another target in this video, or else of another video."""
        other_tracks = self._get_other_tracks(target_id)
        if other_tracks:
            track = other_tracks[rng.integers(len(other_tracks))]
            index = rng.choice(list(track))
            image, box = self.images[index], AffineBox.from_box(track[index])
        else:
            image = unrelated_images[rng.integers(len(unrelated_images))]
            box = AffineBox(*rng.uniform(low=(100, 80, 40, 40), high=(380, 240, 160, 160)))
        coordinates = np.linspace(-1, 1, _OCCLUDER_SIZE)
        is_opaque = np.add.outer(coordinates**4, coordinates**4) < 1
        crop = extract_patches(image, [box], (_OCCLUDER_SIZE, _OCCLUDER_SIZE))[0]
        return np.dstack([crop, 255 * is_opaque]).astype(np.uint8)


def make_synthetic_episode(seed: int) -> Episode:
    """Return a scene in which a distractor visits while the target is away, or occludes it."""
    has_occlusion = seed % 3 == 0
    if has_occlusion:
        scene = make_multi_target_scene(1, (320, 240), seed)
    else:
        scene = make_distractor_scene(seed)
    frames: Iterator[EpisodeFrame] = (
        EpisodeFrame(scene_frame.frame.image, scene_frame.target_box) for scene_frame in scene
    )
    if has_occlusion:
        occluder, rng = make_distractor_texture(seed), np.random.default_rng(seed)
        frames = _occlude_target(list(frames), range(25, 50), occluder, rng)
    return Episode(frames, 1 / scene.frame_rate)


def _occlude_target(
    frames: list[EpisodeFrame], gap: range, occluder: np.ndarray, rng: np.random.Generator
) -> Iterator[EpisodeFrame]:
    """Slide `occluder` over the target, keep it there for the length of `gap`, and slide it off."""
    slide_frame_count = rng.integers(1, 15)
    slide_distance = rng.choice([-1.5, 1.5])  # box widths
    scale = rng.uniform(1.0, 1.3)
    arrival_index, departure_index = gap.start + slide_frame_count, gap.stop + slide_frame_count
    frame_count = departure_index + slide_frame_count + _RECOVERY_FRAME_COUNT
    for index, (image, box) in enumerate(frames[:frame_count]):
        if box and index > gap.start:
            frame_offset = min(index - arrival_index, 0) + max(index - departure_index, 0)
            offset_x = slide_distance * (frame_offset / slide_frame_count) * box.width
            center_x, center_y = box.center
            occluder_box = Box.from_center(
                center_x + offset_x, center_y, scale * box.width, scale * box.height
            )
            image = image.copy()
            paste_texture(image, occluder, occluder_box)
            if occluder_box.intersection(box).area >= (1 - _MIN_VISIBLE_FRACTION) * box.area:
                box = None
        yield EpisodeFrame(image, box)


def _pan_away(
    frames: list[EpisodeFrame], gap: range, rng: np.random.Generator
) -> Iterator[EpisodeFrame]:
    """Move a crop of half the image's width from the target to the farther border, and back."""
    image_height, image_width = frames[0].image.shape[:2]
    crop_width = image_width // 2
    max_left = image_width - crop_width
    pan_frame_count = int(rng.integers(4, 16))
    return_index = gap.stop + 2 * pan_frame_count
    left = 0
    for index, (image, box) in enumerate(frames):
        if box:
            pan_fraction = np.clip(
                min(index - gap.start, return_index - index) / pan_frame_count, 0, 1
            )
            center_x, _ = box.center
            centered_left = np.clip(center_x - crop_width / 2, 0, max_left)
            far_left = max_left if center_x < image_width / 2 else 0
            left = int(centered_left + pan_fraction * (far_left - centered_left))
            visible_box = box._replace(x=box.x - left).clip_to_image(crop_width, image_height)
            box = visible_box if visible_box.area > _MIN_IN_VIEW_FRACTION * box.area else None
        yield EpisodeFrame(image[:, left : left + crop_width], box)


def _insert_scene_cut(
    frames: list[EpisodeFrame], gap: range, unrelated_image: np.ndarray
) -> Iterator[EpisodeFrame]:
    """Replace the frames in `gap` with `unrelated_image`, scrolling."""
    image_height, image_width = frames[0].image.shape[:2]
    replacement = cv2.resize(unrelated_image, (image_width, image_height))
    for index, frame in enumerate(frames):
        if index in gap:
            yield EpisodeFrame(np.roll(replacement, shift=3 * index, axis=1), None)
        else:
            yield frame


def _inpaint_target(frames: list[EpisodeFrame], gap: range) -> Iterator[EpisodeFrame]:
    inpainter = PatchInpainter()
    for index, (image, box) in enumerate(frames[: gap.stop + _RECOVERY_FRAME_COUNT]):
        if box and index in gap:
            try:
                image, box = inpainter.inpaint_boxes(image.copy(), [box]), None
            except ValueError:  # the target fills the image
                return
        yield EpisodeFrame(image, box)


def _change_illumination(
    frames: list[EpisodeFrame], last_unchanged_index: int, rng: np.random.Generator
) -> Iterator[EpisodeFrame]:
    """Apply one of the benchmarks' illumination changes, weakened or partly reversed."""
    changes = list(ILLUMINATION_CHANGES.values())
    change = changes[rng.integers(len(changes))]
    gains = np.power(change.bgr_gains, rng.uniform(-0.5, 1))
    frame_count = last_unchanged_index + _CHANGED_ILLUMINATION_FRAME_COUNT
    for index, (image, box) in enumerate(frames[:frame_count]):
        if index > last_unchanged_index:
            image = cv2.transform(image, np.diag(gains))
        yield EpisodeFrame(image, box)
