"""The long-term tracker's hyperparameters. The verifier's weights are fitted for these values."""

from dataclasses import dataclass

from ..motion import MotionParameters, VelocitySmoothing

_LONG_TERM_MOTION = MotionParameters(
    VelocitySmoothing.WEIGHTED_DISPLACEMENT, smoothing_time_constant=0.5, damping_time_constant=1.0
)


@dataclass(frozen=True)
class LongTermParameters:
    """Intervals, timeouts, durations and time constants are in seconds."""

    # Thresholds on the verifier's logit
    model_update_logit: float = 2.0  # above it, a frame may update the long-term models
    skip_search_logit: float = 2.0  # below it, candidates at other positions are scored too
    reacquire_logit: float = 2.0  # from UNCERTAIN to TRACKING
    confirm_logit: float = 0.7  # from TENTATIVE to TRACKING
    keep_tracking_logit: float = 1.6  # the minimum to stay in TRACKING
    drop_hypothesis_logit: float = -3.0  # below it, the hypothesis is dropped

    # Terms of the logit that are not fitted
    static_depth_bonus: float = 2.5  # the maximum for a candidate at a static target's 3D position
    # Each standard deviation by which the reconstruction score falls beyond this costs one logit.
    mismatch_z_score: float = 5.0
    # The limit of that penalty for a new detection, since a target can change while it is lost.
    max_redetection_mismatch_penalty: float = 1.0
    statistics_warmup_time: float = 1.0  # of high-confidence frames before that penalty applies

    # Thresholds on other scores
    distractor_logit: float = 0.0  # the refiner's, above which another object is a distractor
    strong_log_response: float = -1.3  # the filter's, on an object that resembles the target
    response_drop_threshold: float = 0.35  # a larger fall of the log response is a sudden change
    partial_occlusion_logit: float = 1.35  # a lower visibility logit means partial occlusion
    min_visibility_logit_drop: float = 1.0  # so does a fall of at least this much below its mean

    # The state machine
    min_confirmation_time: float = 0.025  # for which a detection is tracked before it is reported
    confirmation_grace_period: float = 0.1  # after a tracked frame, that time is not required
    uncertain_timeout: float = 3.0  # for which an unverified hypothesis may update the filter

    # The identification of a loaded target
    identification_logit: float = 2.0  # a logit above it adds evidence, and one below subtracts
    min_identity_evidence: float = 0.5  # logits x seconds; from TENTATIVE to TRACKING
    provisional_identification_time: float = 2.0  # in TRACKING; an earlier loss reloads the target

    # Schedules
    appearance_score_interval: float = 0.15  # at high confidence; multiplied by `refine_every`
    recent_template_interval: float = 0.2  # the refiner uses a template one interval later
    appearance_update_interval: float = 0.6
    scale_test_interval: float = 0.3  # multiplied by `refine_every` / 2
    distractor_scan_interval: float = 0.8
    wide_search_interval: float = 0.1  # while there is a hypothesis
    peak_retry_interval: float = 0.5  # before a peak at the same position is scored again
    distractor_timeout: float = 4.0  # a distractor without an update is deleted, in TRACKING only

    # Time constants
    feature_average_time_constant: float = 0.3  # of one hypothesis's features
    statistics_time_constant: float = 3.0  # of the features of high-confidence frames
    mean_size_time_constant: float = 2.0  # of the target's mean width and height
    size_prior_time_constant: float = 0.7  # of the box's approach to the size that range implies
    illumination_time_constant: float = 10.0  # of the decay of the gains, in TRACKING only

    # Motion
    window_velocity_gain: float = 0.7  # fraction of the predicted displacement, for the window
    long_term_motion: MotionParameters = _LONG_TERM_MOTION  # of a lost target, and of distractors

    # The box
    box_process_noise: float = 0.4  # standard deviation of an edge after 1 s, in half box sides
    min_rescale_response: float = 0.15  # of the initial filter, to replace the box's size
    min_rescale_response_ratio: float = 1.35  # of that response to the one at the current size
    close_range_size_fraction: float = 0.6  # of the image side; a larger truncated box is close
    close_range_interval_scale: float = 0.25  # of both appearance intervals, at close range

    # The Siamese network
    siamese_interval: float = 0.13  # for a steady target at high confidence
    siamese_fast_interval: float = 0.06  # for any other hypothesis
    siamese_search_interval: float = 0.13  # between its windows in SEARCHING
    min_steady_iou: float = 0.8  # of its box and the tracker's; below it, the target is changing
    small_window_cell_count: int = 12  # across its window for a steady target
    distance_penalty: float = 3.0  # weight of its preference for a box near the candidate
    min_calibration_iou: float = 0.4  # above it, its first box and the ROI show the same object
    self_proposed_iou: float = 0.7  # the IoU feature of a candidate that it proposed itself
    confidence_exponent: float = 6.0  # of its score, which gives the weight of its box
    box_time_constant: float = 0.02  # in which the tracker's box moves halfway to its box
    min_embedding_similarity: float = 0.48  # below it, a new candidate is rejected without it

    # Limits on what can be tracked. Contrast is the standard deviation of 8-bit intensities.
    min_contrast: float = 1.5  # a candidate with no more than this is vetoed
    low_contrast_warning: float = 6.0  # below it, `init` sets a caveat
    small_size_warning_px: float = 12.0  # likewise, for the square root of the ROI's area

    # Illumination
    min_scene_correlation: float = 0.75  # of two frames, to compare their illumination
    min_log_gain: float = 0.06  # the smallest change in a channel's gain that is compensated
    low_light_log_gain: float = 0.5  # after a larger fall, the models adapt to the added noise


DEFAULT_PARAMETERS = LongTermParameters()
