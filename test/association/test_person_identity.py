"""Scene tracks and a person's identity, on generated boxes and embeddings."""

import numpy as np
import pytest

from lcrst_tracker import Box, Detection, Estimate, State
from lcrst_tracker.association.identity_dictionary import IdentityCoder, IdentityDictionary
from lcrst_tracker.association.person_identity import PersonIdentity
from lcrst_tracker.association.scene_tracker import SceneTracker
from lcrst_tracker.trackers.reid.models import load_identity_models

UPDATE_INTERVAL = 0.1
LOST = Estimate(Box(0, 0, 10, 10), 0.05, State.LOST)


class GeneratedScene:
    """Like OSNet's, its embeddings have a cosine near 0.9 within a person, and 0.5 between."""

    def __init__(self):
        self.time = 0.0
        self._rng = np.random.default_rng(0)
        self._common, *self._appearances = self._rng.normal(size=(4, 512))
        self._tracker = SceneTracker()

    def make_embedding(self, person_index):
        noise = 0.45 * self._rng.normal(size=512)
        embedding = self._common + self._appearances[person_index] + noise
        return (embedding / np.linalg.norm(embedding)).astype(np.float32)

    def detect_people(self, *people):
        """Each person is (index, x)."""
        self.time += UPDATE_INTERVAL
        index_by_box = {Box(x, 100, 80, 240): index for index, x in people}
        detections = [Detection(box, "person", 0.9) for box in index_by_box]
        return self._tracker.update_tracks(
            self.time,
            detections,
            list(index_by_box),
            lambda boxes: np.array([self.make_embedding(index_by_box[box]) for box in boxes]),
        )


@pytest.fixture
def scene():
    return GeneratedScene()


@pytest.fixture
def identity(scene):
    """Of person 0, who was seen beside person 1 for 2 s, and then not for 3 s."""
    identity = PersonIdentity(load_identity_models().person, IdentityDictionary())
    for _ in range(20):
        people = scene.detect_people((0, 300), (1, 100))
        identity.record_match(people[0], 1.0, people, scene.time)
    scene.time += 3.0
    return identity


def test_people_who_cross_keep_their_ids(scene):
    ids = {
        tuple(person.id for person in scene.detect_people((0, x), (1, 401 - x)))
        for x in range(0, 400, 20)
    }
    assert ids == {(1, 2)}


def test_target_is_preferred_to_a_stranger_at_its_last_position(scene, identity):
    people = scene.detect_people((2, 300), (0, 500), (1, 100))
    best, *others = identity.rank_people(people, scene.time, LOST)
    assert best.person is people[1] and best.probability > 0.8
    assert all(other.probability < 0.05 for other in others)


def test_nobody_is_probable_without_the_target(scene, identity):
    people = scene.detect_people((1, 300), (2, 400))
    assert identity.rank_people(people, scene.time, LOST)[0].probability < 0.5


def test_neither_of_two_twins_is_probable(scene, identity):
    people = scene.detect_people((0, 200), (0, 400))
    probabilities = [item.probability for item in identity.rank_people(people, scene.time, LOST)]
    assert probabilities == pytest.approx([0.5, 0.5], abs=0.15)


@pytest.mark.parametrize("coder_type", IdentityCoder)
def test_every_coder_separates_the_object_from_the_background(scene, coder_type):
    dictionary = IdentityDictionary(coder_type)
    for _ in range(60):
        dictionary.add_object_atom(scene.make_embedding(0))
        dictionary.add_background_atom(scene.make_embedding(1))
    target, neighbor = (
        dictionary.score_embeddings([scene.make_embedding(index) for _ in range(3)])
        for index in (0, 1)
    )
    assert target.mean_object_code > 0.7 > 0.2 > neighbor.mean_object_code
