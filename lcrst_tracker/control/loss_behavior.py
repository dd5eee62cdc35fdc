"""When a mobile base searches for a lost target, as `on_loss` specifies, instead of stopping."""

from .observation import TargetObservation
from .settings import LossBehavior, MobileBaseSettings
from .stop_reason import StopCause, StopReason
from .target_history import TargetMotionHistory


def should_search(
    settings: MobileBaseSettings, observation: TargetObservation, history: TargetMotionHistory
) -> bool:
    """Return whether `on_loss` asks for a search, and the target was lost within `loss_time`."""
    if settings.loss_behavior is LossBehavior.STOP or not observation.is_lost:
        return False
    return 0 <= observation.now - history.last_seen_time < settings.loss_time


def describe_search(settings: MobileBaseSettings, reason: StopReason) -> StopReason:
    """Add the loss behavior to the `reason` of a step in which `should_search` is true."""
    cause = StopCause.SEARCHING if reason.cause is StopCause.TARGET_NOT_VISIBLE else reason.cause
    return StopReason(cause, f"{reason.text}; on_loss is {settings.on_loss}")
