"""The particle filter updates its appearance model only when it commits an accepted proposal."""

import pytest

from lcrst_tracker.inference.batching import run_task
from lcrst_tracker.simulation.scenes import make_demo_scene
from lcrst_tracker.trackers.appearance.ridge import RidgeAppearanceModel
from lcrst_tracker.trackers.particle_filter.tracker import ParticleFilterTracker
from lcrst_tracker.trackers.settings import PaperLcrstSettings


class UpdateCountingModel(RidgeAppearanceModel):
    def __init__(self, settings):
        super().__init__(settings)
        self.update_count = 0

    def update_model(self, samples, positive_count):
        super().update_model(samples, positive_count)
        self.update_count += 1


@pytest.mark.parametrize(("accepted", "expected_update_count"), [(True, 1), (False, 0)])
def test_only_an_accepted_commit_updates_the_model(accepted, expected_update_count):
    scene = make_demo_scene(size=(320, 240))
    settings = PaperLcrstSettings(particles=20, learn_every=1)
    model = UpdateCountingModel(settings)
    tracker = ParticleFilterTracker(settings, model)
    tracker.init(scene[0].frame.image, scene[0].target_box)

    proposal = run_task(tracker.propose(scene[1].frame.image))
    assert model.update_count == 0
    tracker.commit(proposal, accepted)
    assert model.update_count == expected_update_count
