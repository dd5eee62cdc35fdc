"""Builds the trackers that `registry.PRESETS` names: a candidate source and an appearance model."""

from typing import Any

from ..core.errors import InputError
from ..inference.loading import load_lightfc, load_nanotrack
from ..inference.siamese_network import SiameseNetwork
from .appearance.base import AppearanceModel
from .appearance.lcrst import LcrstAppearanceModel
from .appearance.ridge import RidgeAppearanceModel
from .long_term.parameters import LongTermParameters
from .long_term.tracker import LongTermTracker
from .long_term.verifier import Verifier, load_verifier
from .particle_filter.tracker import ParticleFilterTracker
from .registry import create_tracker
from .settings import (
    LongTermLcrstSettings,
    LongTermNetworkSettings,
    LongTermPscSettings,
    PaperLcrstSettings,
    PaperPscSettings,
    PscSettings,
)


def create_long_term_tracker(
    name: str = "lcrst",
    *,
    parameters: LongTermParameters | None = None,
    verifier: Verifier | None = None,
    **settings: Any,
) -> LongTermTracker:
    """Like `create_tracker`, with other hyperparameters or another verifier than the preset's.

    A `functools.partial` of this function is a `tracker_factory` for `Pipeline`.

    Raises:
        InputError: if `name` is not a long-term tracker.
    """
    tracker = create_tracker(name, **settings)
    if not isinstance(tracker, LongTermTracker):
        raise InputError(f"tracker {name!r} is not a long-term tracker")
    return tracker.with_overrides(parameters, verifier)


def create_lcrst(settings: LongTermLcrstSettings) -> LongTermTracker:
    return _create_long_term_lcrst(settings, verifier_name=settings.coder)


def create_lcrst_nano(settings: LongTermNetworkSettings) -> LongTermTracker:
    network = load_nanotrack(settings.weights, settings.runtime)
    return _create_long_term_lcrst(settings, verifier_name="lcrst-nano", network=network)


def create_lcrst_lightfc(settings: LongTermNetworkSettings) -> LongTermTracker:
    network = load_lightfc(settings.weights, settings.runtime)
    return _create_long_term_lcrst(settings, verifier_name="lcrst-lightfc", network=network)


def create_lcrst_paper(settings: PaperLcrstSettings) -> ParticleFilterTracker:
    return ParticleFilterTracker(settings, LcrstAppearanceModel(settings, settings.object_only))


def create_psc(settings: LongTermPscSettings) -> LongTermTracker:
    return LongTermTracker(settings, _create_psc_model(settings), load_verifier("psc"))


def create_psc_paper(settings: PaperPscSettings) -> ParticleFilterTracker:
    return ParticleFilterTracker(settings, _create_psc_model(settings, settings.kept))


def _create_long_term_lcrst(
    settings: LongTermLcrstSettings, verifier_name: str, network: SiameseNetwork | None = None
) -> LongTermTracker:
    model_class = RidgeAppearanceModel if settings.coder == "ridge" else LcrstAppearanceModel
    return LongTermTracker(settings, model_class(settings), load_verifier(verifier_name), network)


def _create_psc_model(
    settings: PscSettings, retained_particle_count: int | None = None
) -> AppearanceModel:
    from .appearance.psc import PscAppearanceModel  # scikit-learn is slow to import

    return PscAppearanceModel(settings, retained_particle_count)
