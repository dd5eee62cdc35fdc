"""All that is learned about one target's appearance."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace

from ...features.affine_box import AffineBox
from ...features.frame_sampler import FrameSampler
from ...inference.batching import InferenceTask, run_task
from ...inference.embeddings import fetch_embeddings
from ...inference.refiner_model import load_refiner_network
from ...inference.siamese_network import SiameseNetwork
from ..appearance.base import AppearanceModel
from ..settings import LongTermSettings
from .appearance_matcher import AppearanceMatcher
from .feature_statistics import FeatureStatistics
from .hypothesis import Hypothesis, make_candidate_features, start_feature_history
from .parameters import LongTermParameters
from .refiner import Refiner
from .short_term import ShortTermTracker
from .siamese_branch import SiameseBranch


@dataclass
class TargetModels:
    """The propose phase only reads these."""

    short_term_tracker: ShortTermTracker
    refiner: Refiner
    appearance_matcher: AppearanceMatcher
    siamese_branch: SiameseBranch | None
    statistics: FeatureStatistics
    initial_hypothesis: Hypothesis  # the user's ROI in the first frame

    def make_adapted_copy(
        self, sampler: FrameSampler, box: AffineBox
    ) -> InferenceTask[TargetModels]:
        """Return models that have learned an abrupt change in the appearance of the target.

        The short-term tracker and the Siamese branch are shared with `self`, which is unchanged.
        """
        refiner = copy.copy(self.refiner)  # its templates are immutable
        yield from refiner.set_recent_template(sampler, box)
        matcher = copy.deepcopy(self.appearance_matcher)
        patches = matcher.sample_training_patches(sampler, box)
        yield from fetch_embeddings(patches)
        matcher.update_model(patches)
        statistics = self.statistics.restart_warmup()
        return replace(self, refiner=refiner, appearance_matcher=matcher, statistics=statistics)


def create_target_models(
    sampler: FrameSampler,
    box: AffineBox,
    appearance_model: AppearanceModel,
    network: SiameseNetwork | None,
    settings: LongTermSettings,
    parameters: LongTermParameters,
) -> TargetModels:
    """Initialize every model, including `appearance_model`, on the target at `box`."""
    short_term_tracker = ShortTermTracker(sampler, box, settings.window_cells, parameters)
    refiner = Refiner(load_refiner_network(), sampler, box, parameters.box_process_noise)
    matcher = AppearanceMatcher(appearance_model, sampler, box, settings.seed)
    siamese_branch = SiameseBranch(network, sampler, box, parameters) if network else None

    peak = short_term_tracker.compute_local_response(sampler, box).response_map.sample_at_box(box)
    refinement = refiner.initial_refinement
    siamese_prediction = siamese_branch.initial_prediction if siamese_branch else None
    similarity = run_task(matcher.compute_scores(sampler, box))
    features = make_candidate_features(
        peak, refinement, siamese_prediction, similarity, prediction_error=0.0
    )
    hypothesis = Hypothesis(
        box, refinement, siamese_prediction, similarity, features, start_feature_history(features)
    )
    return TargetModels(
        short_term_tracker,
        refiner,
        matcher,
        siamese_branch,
        statistics=FeatureStatistics.from_hypothesis(hypothesis, parameters),
        initial_hypothesis=hypothesis,
    )
