"""The constants of `ReidTracker` that are not fitted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReidParameters:
    # Probabilities
    match_probability: float = 0.55  # from here a detected person is taken for the target
    restart_probability: float = 0.8  # and from here the long-term tracker may restart on it
    report_probability: float = 0.6  # from here the state is TRACKING
    learn_probability: float = 0.3  # below this the long-term tracker does not learn the frame
    confident_probability: float = 0.9  # from here an isolated match allows `slow_interval`

    # Seconds between scene updates
    fast_interval: float = 0.1
    slow_interval: float = 0.2

    # Whether the target is a whole person
    person_iou: float = 0.5  # of its box with a detection
    classification_timeout: float = 2.0  # seconds of tracking without one, after which it is not
    detectable_height: float = 0.15  # fraction of the image's height from which that time counts

    # Moving the long-term tracker's box to a matched detection
    restart_iou: float = 0.45  # below this overlap it is restarted instead
    restart_detection_score: float = 0.5  # a weaker detection often covers only part of a person
    min_agreement_iou: float = 0.3  # below this overlap the detection's box is reported
    max_match_age: float = 0.6  # seconds for which that box is extrapolated
    stranger_iou: float = 0.55  # from this overlap with a known stranger it drops its hypothesis
    box_gain: float = 0.7  # for a confident detection that nobody occludes
    confident_detection_score: float = 0.7
    occlusion_discount: float = 0.7  # of that gain, for a fully occluded detection
    box_margin: float = 1.04  # factor of the detector's width and height; its boxes are tight


DEFAULT_PARAMETERS = ReidParameters()
