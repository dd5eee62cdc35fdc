"""The long-term tracker's state machine."""

import enum

from .parameters import LongTermParameters


class Mode(enum.Enum):
    TRACKING = enum.auto()  # the hypothesis is verified; the only mode reported as tracked
    UNCERTAIN = enum.auto()  # the hypothesis continues the target's track, but is not verified
    TENTATIVE = enum.auto()  # the hypothesis is a detection that is not confirmed yet
    SEARCHING = enum.auto()  # there is no hypothesis

    @property
    def is_continuous(self) -> bool:
        """Whether the hypothesis has been tracked without a break since it was last verified."""
        return self in (Mode.TRACKING, Mode.UNCERTAIN)


def get_next_mode(
    mode: Mode, logit: float, age: float, time_since_tracked: float, parameters: LongTermParameters
) -> Mode:
    """Return the mode that follows `mode`, given the best candidate of a frame.

    Args:
        logit: the verifier's logit for the candidate.
        age: seconds for which the candidate has been tracked; 0 if it is new.
        time_since_tracked: seconds since the last frame in mode TRACKING.
    """
    if logit < parameters.drop_hypothesis_logit:
        return Mode.SEARCHING
    if mode.is_continuous and age > 0:
        is_tracking = mode is Mode.TRACKING
        if logit >= (parameters.keep_tracking_logit if is_tracking else parameters.reacquire_logit):
            return Mode.TRACKING
        if time_since_tracked <= parameters.uncertain_timeout:
            return Mode.UNCERTAIN
        return Mode.SEARCHING
    can_confirm = (
        age >= parameters.min_confirmation_time
        or time_since_tracked <= parameters.confirmation_grace_period
    )
    if can_confirm and logit >= parameters.confirm_logit:
        return Mode.TRACKING
    return Mode.TENTATIVE
