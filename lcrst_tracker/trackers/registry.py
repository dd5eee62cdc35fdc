"""The trackers that can be selected by name. This module does not import NumPy."""

from __future__ import annotations

import importlib
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.errors import make_unknown_name_error
from ..inference.weights import (
    LIGHTFC_PATTERNS,
    find_nanotrack_directory,
    has_weight_files,
    list_missing_scene_networks,
)
from .settings import (
    LongTermLcrstSettings,
    LongTermNetworkSettings,
    LongTermPscSettings,
    NetworkSettings,
    OpenCvSettings,
    PaperLcrstSettings,
    PaperPscSettings,
    ReidSettings,
    TrackerSettings,
)

if TYPE_CHECKING:
    from .base import Tracker

AUTO = "auto"


class Preset(NamedTuple):
    # "module:callable", relative to this package. The callable maps the settings to a `Tracker`,
    # and its module is imported only when such a tracker is created.
    builder: str
    settings: TrackerSettings  # the defaults
    summary: str


_LONG_TERM_NETWORK_DEFAULTS = LongTermNetworkSettings(
    window_cells=24, learn_every=4, refine_every=4
)

PRESETS = {
    "lcrst": Preset(
        "factories:create_lcrst",
        LongTermLcrstSettings(),
        "the long-term tracker, with LCRST as its appearance model",
    ),
    "lcrst-fast": Preset(
        "factories:create_lcrst",
        LongTermLcrstSettings(
            window_cells=24,
            peaks=2,
            learn_every=4,
            refine_every=4,
            iterations=3,
            dictionary_step=0.0,
            object_atoms=12,
            background_atoms=20,
        ),
        "`lcrst` with cheaper settings, for single-board computers",
    ),
    "lcrst-nano": Preset(
        "factories:create_lcrst_nano",
        _LONG_TERM_NETWORK_DEFAULTS,
        "`lcrst` with NanoTrack's Siamese network; needs `lcrst weights`",
    ),
    "lcrst-reid": Preset(
        "reid.factory:create_reid_tracker",
        ReidSettings(**asdict(_LONG_TERM_NETWORK_DEFAULTS)),
        "`lcrst-nano` with a detector and re-identification of people; needs `lcrst weights`",
    ),
    "lcrst-lightfc": Preset(
        "factories:create_lcrst_lightfc",
        _LONG_TERM_NETWORK_DEFAULTS,
        "`lcrst` with LightFC's Siamese network; needs `weights`",
    ),
    "lcrst-paper": Preset(
        "factories:create_lcrst_paper",
        PaperLcrstSettings(
            features="intensities",
            object_atoms=40,
            background_atoms=100,
            anchored=0.5,
            iterations=3,
            particles=400,
            refinement=24,
            averaged=6,
            inertia=0.02,
            rivals=4,
            scale_spread=0.02,
            admitted=0.6,
            learn_every=4,
        ),
        "LCRST as published, with corrected updates",
    ),
    "psc": Preset(
        "factories:create_psc",
        LongTermPscSettings(positives=16, negatives=32, cost=1.0),
        "the long-term tracker, with PSC as its appearance model",
    ),
    "psc-paper": Preset(
        "factories:create_psc_paper",
        PaperPscSettings(
            particles=150,
            scale_spread=0.007,
            aspect_spread=0.001,
            angle_spread=0.006,
            skew_spread=0.0003,
            miss=0.3,
            learn_every=2,
        ),
        "PSC as published",
    ),
    "csrt": Preset("baselines.opencv:create_csrt_tracker", OpenCvSettings(), "OpenCV's CSRT"),
    "kcf": Preset("baselines.opencv:create_kcf_tracker", OpenCvSettings(), "OpenCV's KCF"),
    "nano": Preset(
        "baselines.opencv:create_nano_tracker",
        OpenCvSettings(),
        "OpenCV's NanoTrack, v2; needs `weights`",
    ),
    "nano3": Preset(
        "baselines.siamese:NanoTrackBaselineTracker",
        NetworkSettings(),
        "NanoTrack v3; needs `lcrst weights`",
    ),
    "lightfc": Preset(
        "baselines.siamese:LightFCBaselineTracker", NetworkSettings(), "LightFC; needs `weights`"
    ),
    "vit": Preset(
        "baselines.opencv:create_vit_tracker",
        OpenCvSettings(),
        "OpenCV's ViTTrack; needs `weights`",
    ),
}


def resolve_tracker_name(name: str, weights: str = "") -> str:
    """Resolve `auto` to the most accurate tracker whose network is available.

    Args:
        name: any other name than `auto` is returned unchanged.
        weights: the `weights` setting: a directory, or empty.
    """
    if name != AUTO:
        return name
    if has_weight_files(weights, LIGHTFC_PATTERNS):
        return "lcrst-lightfc"
    if not find_nanotrack_directory(weights):
        return "lcrst"
    return "lcrst-nano" if list_missing_scene_networks(weights) else "lcrst-reid"


def get_preset(name: str) -> Preset:
    """Return the entry of `PRESETS`, or raise an `InputError` that suggests the closest name."""
    if name not in PRESETS:
        raise make_unknown_name_error("tracker", name, PRESETS)
    return PRESETS[name]


def create_tracker(name: str = "lcrst", **settings: Any) -> Tracker:
    """Create a tracker for one target.

    Args:
        name: a key of `PRESETS`, or `auto`.
        settings: values that override the preset's defaults.

    Raises:
        InputError: for an unknown name, an invalid setting, or a network that cannot be loaded.
    """
    preset = get_preset(resolve_tracker_name(name, str(settings.get("weights", ""))))
    module_name, builder_name = preset.builder.split(":")
    module = importlib.import_module(f".{module_name}", __package__)
    build_tracker = getattr(module, builder_name)
    return build_tracker(preset.settings.with_overrides(settings))
