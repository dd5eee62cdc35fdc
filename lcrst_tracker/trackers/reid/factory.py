"""Builds the tracker `lcrst-reid` from its settings."""

from ...association.identity_dictionary import IdentityCoder, IdentityDictionary
from ...association.person_identity import PersonIdentity
from ...association.scene_detector import SceneDetector
from ...inference.loading import load_osnet, load_yolox
from ..factories import create_lcrst_nano
from ..settings import ReidSettings
from .models import IdentityModels, load_identity_models
from .tracker import ReidTracker


def create_reid_tracker(
    settings: ReidSettings, models: IdentityModels | None = None
) -> ReidTracker:
    """`models` replace the shipped ones, for training."""
    person_model, score_model = models or load_identity_models()
    coder_type = IdentityCoder(settings.identity_coder)
    return ReidTracker(
        create_lcrst_nano(settings),
        create_identity=lambda: PersonIdentity(person_model, IdentityDictionary(coder_type)),
        score_model=score_model,
        scene_detector=create_scene_detector(settings.weights, settings.runtime),
        coast_time=settings.coast_time,
    )


def create_scene_detector(weights_directory: str, runtime: str) -> SceneDetector:
    """Raises `InputError` if YOLOX-Nano or OSNet is missing or cannot be run."""
    return SceneDetector(
        load_yolox(weights_directory, runtime), load_osnet(weights_directory, runtime)
    )
