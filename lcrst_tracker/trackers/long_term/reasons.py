"""Display text for `Estimate.reason` and `Tracker.caveat`. No decision depends on it."""

from .candidate_search import SearchResult
from .frame_context import FrameContext
from .hypothesis import Hypothesis, Veto
from .modes import Mode
from .numerics import sigmoid
from .parameters import LongTermParameters

NOT_FOUND_SINCE_LOADING = "not found since it was loaded"

# A loss is attributed to the first of these limits that the hypothesis violates.
_MIN_IN_IMAGE_FRACTION = 0.7
_MIN_VISIBILITY_LOGIT = 0.5
_MAX_PREDICTION_ERROR = 0.6  # box sizes
_MIN_HISTOGRAM_SIMILARITY = 0.6


def get_next_reason(context: FrameContext, result: SearchResult, mode: Mode) -> str:
    """Return the reason for a frame that ends in `mode`. That of a loss is kept until it ends."""
    was_tracking = context.track.mode is Mode.TRACKING
    if mode is Mode.TRACKING:
        return "" if was_tracking else _describe_reacquisition(result.best, context)
    if was_tracking and result.continuation:
        return _describe_loss(result.continuation.hypothesis, context)
    return context.track.reason


def describe_roi_caveat(initial_hypothesis: Hypothesis, parameters: LongTermParameters) -> str:
    """Return why the ROI is hard to track, or an empty string."""
    size, contrast = initial_hypothesis.box.size, initial_hypothesis.refinement.contrast
    if size < parameters.small_size_warning_px:
        return (
            "the ROI is too small to track reliably: its size, sqrt(width x height), is "
            f"{size:.1f} px, below {parameters.small_size_warning_px:g} px"
        )
    if contrast < parameters.low_contrast_warning:
        return (
            "the ROI has too little contrast to track reliably: its intensity standard deviation "
            f"is {contrast:.1f}, below {parameters.low_contrast_warning:g}; "
            "include the target's outline in the ROI"
        )
    return ""


def _describe_loss(hypothesis: Hypothesis, context: FrameContext) -> str:
    """`hypothesis` is the continuation of the target's track into this frame."""
    if hypothesis.veto:
        return _describe_veto(hypothesis, context.parameters)
    features = hypothesis.features
    in_image_fraction = context.get_in_image_fraction(context.predicted_target_box)
    if in_image_fraction < _MIN_IN_IMAGE_FRACTION or context.is_at_border(hypothesis.box):
        return (
            f"at or beyond the image border: {in_image_fraction:.0%} of the predicted box is "
            "inside the image"
        )
    if features.visibility_logit < _MIN_VISIBILITY_LOGIT:
        visible_fraction = sigmoid(hypothesis.refinement.prediction.visibility_logit)
        return f"occluded: an estimated {visible_fraction:.0%} of the target is visible"
    if features.prediction_error > _MAX_PREDICTION_ERROR:
        return (
            "no match at the predicted position: "
            f"the best is {features.prediction_error:.1f} box sizes away"
        )
    if features.histogram_similarity < _MIN_HISTOGRAM_SIMILARITY:
        return (
            f"color mismatch: histogram similarity {features.histogram_similarity:.2f} "
            f"is below {_MIN_HISTOGRAM_SIMILARITY:g}"
        )
    return (
        f"appearance mismatch: verifier logit {hypothesis.logit:.1f} "
        f"({context.parameters.keep_tracking_logit:g} keeps the track)"
    )


def _describe_veto(hypothesis: Hypothesis, parameters: LongTermParameters) -> str:
    if hypothesis.veto is Veto.NO_CONTRAST:
        return (
            "no image contrast: the intensity standard deviation at the box is "
            f"{hypothesis.refinement.contrast:.1f} (limit {parameters.min_contrast:g}); "
            "the image is black, saturated or covered"
        )
    if hypothesis.veto is Veto.DEPTH_OCCLUDED:
        return "occluded: depth shows a nearer surface at the box"
    if hypothesis.veto is Veto.DEPTH_UNREACHABLE:
        return "depth mismatch: the target cannot have moved to the depth at the box"
    return "matches a known distractor or another target"


def _describe_reacquisition(hypothesis: Hypothesis, context: FrameContext) -> str:
    distance = hypothesis.box.get_distance_to(context.predicted_target_box)
    if context.track.mode.is_continuous and not hypothesis.is_new:
        event = "reacquired without a break"
    elif context.track.has_position_prior and distance < hypothesis.box.size:
        event = "re-detected at the predicted position"
    else:
        event = "re-detected by searching the image"
    return f"{event}: verifier logit {hypothesis.logit:.1f}"
