"""The settings of every tracker. This module does not import NumPy."""

from dataclasses import dataclass

from ..core.settings import Settings, setting


@dataclass(frozen=True)
class TrackerSettings(Settings):
    """The settings that all trackers accept."""

    seed: int = setting(
        0, "Seed of the random number generator; equal seeds give equal boxes.", (0, 2**31 - 1)
    )
    weights: str = setting("", "Directory of the ONNX files, for trackers that use a network.")


@dataclass(frozen=True)
class OpenCvSettings(TrackerSettings):
    """Marks the trackers that OpenCV implements. They have no settings of their own."""


@dataclass(frozen=True)
class NetworkSettings(TrackerSettings):
    """For trackers that run a Siamese network through `inference`."""

    runtime: str = setting(
        "auto",
        "Inference runtime; auto is ONNX Runtime if it is installed, and otherwise OpenCV.",
        choices=("auto", "opencv", "onnxruntime"),
    )


@dataclass(frozen=True)
class LongTermSettings(TrackerSettings):
    """For `LongTermTracker`, whose candidates are the peaks of a correlation filter."""

    window_cells: int = setting(
        28, "Cells per side of the correlation filter's window, which spans 4 box sizes.", (20, 64)
    )
    patch_cells: int = setting(9, "Cells per side of a candidate's HOG descriptor.", (5, 16))
    peaks: int = setting(3, "Maximum number of response peaks that become candidates.", (1, 16))
    learn_every: int = setting(
        2, "Interval between updates of the correlation filter, in units of 1/30 s.", (1, 30)
    )
    refine_every: int = setting(
        2, "Interval between refiner runs at high confidence, in units of 1/30 s.", (0, 30)
    )
    loyalty: float = setting(
        1.0, "Logit margin by which a candidate must exceed the tracked one.", (0.0, 100.0)
    )
    recovery: bool = setting(
        True, "Detect loss and search for the target; if false, the state is always TRACKING."
    )
    coast_time: float = setting(
        0.5, "Seconds since the last tracked frame after which COASTING becomes LOST.", (0.0, 10.0)
    )


@dataclass(frozen=True)
class GaussianSettings(TrackerSettings):
    """For `ParticleFilterTracker`, which draws Gaussian particles around the previous state."""

    particles: int = setting(200, "Particles drawn around the previous state.", (10, 2000))
    refinement: int = setting(
        16, "Particles in each of two refinement rounds around the best particle.", (2, 500)
    )
    averaged: int = setting(
        1, "Best particles of the last round whose weighted mean is the estimate.", (1, 100)
    )
    inertia: float = setting(
        0.0, "Score penalty per squared standard deviation of a particle's offset.", (0.0, 10.0)
    )
    rivals: int = setting(
        0, "Hard negatives (the best particles off the target) among the 8 negatives.", (0, 8)
    )
    shift_spread: float = setting(0.3, "Standard deviation of position, in box sizes.", (0.0, 2.0))
    scale_spread: float = setting(0.01, "Standard deviation of log scale.", (0.0, 0.5))
    aspect_spread: float = setting(0.003, "Standard deviation of log aspect.", (0.0, 0.5))
    angle_spread: float = setting(0.02, "Standard deviation of angle, in radians.", (0.0, 1.0))
    skew_spread: float = setting(0.001, "Standard deviation of skew.", (0.0, 0.5))
    miss: float = setting(
        0.6, "Minimum offset of a negative sample, in box widths and heights.", (0.1, 2.0)
    )
    admitted: float = setting(
        0.0, "Minimum score of an estimate that updates the appearance model.", (0.0, 1.0)
    )
    learn_every: int = setting(3, "Frames between updates of the appearance model.", (1, 100))


@dataclass(frozen=True)
class LcrstSettings(TrackerSettings):
    """For `LcrstAppearanceModel` and `RidgeAppearanceModel`."""

    features: str = setting(
        "cells_and_palettes",
        "Descriptor: HOG and color cells, with or without stripe histograms (palettes), or pixels.",
        choices=("cells_and_palettes", "cells", "intensities"),
    )
    object_atoms: int = setting(16, "Dictionary atoms that represent the target.", (4, 200))
    background_atoms: int = setting(32, "Dictionary atoms that represent the background.", (8, 400))
    anchored: float = setting(
        0.25, "Fraction of the target's atoms that keep their first-frame values.", (0.0, 0.75)
    )
    low_rank: float = setting(2.0, "Weight of the nuclear norm.", (0.0, 100.0))
    locality: float = setting(2.0, "Weight of the locality term.", (0.0, 100.0))
    sparsity: float = setting(0.1, "Weight of the codes' l1 norm.", (0.0, 100.0))
    sparse_error: float = setting(
        1.0, "Weight of the error's l1 norm; 0 selects a squared error instead.", (0.0, 100.0)
    )
    power: float = setting(
        1.0, "Exponent p of the generalized shrinkage; 1 is soft thresholding.", (0.1, 1.0)
    )
    iterations: int = setting(8, "Iterations of the solver.", (1, 500))
    dictionary_step: float = setting(
        0.5, "Step size of dictionary learning; with 0, the atoms are raw samples.", (0.0, 1.0)
    )


@dataclass(frozen=True)
class LongTermLcrstSettings(LcrstSettings, LongTermSettings):
    deprecated_names = frozenset({"object_only"})

    coder: str = setting(
        "lcrst",
        "Appearance model that scores the candidates; ridge is a baseline for comparison.",
        choices=("lcrst", "ridge"),
    )


@dataclass(frozen=True)
class LongTermNetworkSettings(LongTermLcrstSettings, NetworkSettings):
    features: str = setting(
        "network_and_palettes",
        "Descriptor: the network's embedding, HOG and color cells, or pixels; palettes adds stripe "
        "histograms.",
        choices=("network_and_palettes", "cells_and_palettes", "cells", "intensities"),
    )


@dataclass(frozen=True)
class ReidSettings(LongTermNetworkSettings):
    """For `ReidTracker`, and the long-term tracker that it contains."""

    identity_coder: str = setting(
        "lcrst",
        "Classifier of a person's embeddings. The others are for comparison: `lcrst_separate` "
        "codes each embedding alone, and `ridge` is ridge regression.",
        choices=("lcrst", "lcrst_separate", "ridge"),
    )


@dataclass(frozen=True)
class PaperLcrstSettings(LcrstSettings, GaussianSettings):
    object_only: bool = setting(
        True, "Rank particles by their reconstruction from the target's atoms only."
    )


@dataclass(frozen=True)
class PscSettings(TrackerSettings):
    """For `PscAppearanceModel`."""

    product: bool = setting(
        True, "Encode the two halves of a descriptor separately; if false, encode it whole."
    )
    coupled: bool = setting(
        True, "Encode the particles jointly (l2,1 norm); if false, independently (l1 norm)."
    )
    penalty: float = setting(
        0.2, "Weight of the codes' norm, divided between the two halves.", (0.001, 2.0)
    )
    iterations: int = setting(6, "Iterations of the solver.", (1, 500))
    positives: int = setting(40, "Positive samples in the SVM's training set.", (4, 200))
    negatives: int = setting(120, "Negative samples in the SVM's training set.", (8, 600))
    cost: float = setting(0.05, "The SVM's regularization parameter C.", (0.001, 1000.0))


@dataclass(frozen=True)
class LongTermPscSettings(PscSettings, LongTermSettings):
    deprecated_names = frozenset({"kept"})


@dataclass(frozen=True)
class PaperPscSettings(PscSettings, GaussianSettings):
    kept: int = setting(8, "Particles retained after pruning by ridge regression.", (1, 2000))
