"""Conversion to and from the `lcrst_tracker` messages `Track`, `TrackArray` and `Roi`."""

from collections.abc import Iterable
from typing import Any

from ...core.box import Box
from ...core.estimate import Estimate, State
from ...core.track import Track, TrackEndedEvent
from ...pipeline.roi import Roi
from .header import MessageTypeLookup, make_time_msg, stamp_to_nanoseconds


def tracks_to_msg(
    get_message_type: MessageTypeLookup,
    header: Any,
    tracks: Iterable[Track],
    events: Iterable[TrackEndedEvent],
) -> Any:
    """Create a `TrackArray`. `header` is the image's."""
    ended_track_type = get_message_type("lcrst_tracker/msg/EndedTrack")
    return get_message_type("lcrst_tracker/msg/TrackArray")(
        header=header,
        tracks=[_track_to_msg(get_message_type, track) for track in tracks],
        ended=[ended_track_type(id=event.id, reason=event.reason) for event in events],
    )


def track_from_msg(message: Any) -> Track:
    """Convert a `Track` message. Fields that the message lacks have their defaults."""
    estimate = Estimate(
        box=_read_box_fields(message),
        score=message.score,
        state=State(message.state),
        velocity=(message.velocity_x, message.velocity_y),
        reason=message.reason,
    )
    return Track(
        id=message.id,
        label=message.label,
        tracker=message.tracker,
        estimate=estimate,
        last_seen=stamp_to_nanoseconds(message.last_seen),
        followed=message.followed,
    )


def roi_to_msg(get_message_type: MessageTypeLookup, roi: Roi) -> Any:
    """Create a `Roi` message, which cannot hold `roi.memory`."""
    return get_message_type("lcrst_tracker/msg/Roi")(
        id=roi.id, label=roi.label, real_height=float(roi.real_height), **_make_box_fields(roi.box)
    )


def roi_from_msg(message: Any) -> Roi:
    """Convert a `Roi` message, without validating it."""
    return Roi(_read_box_fields(message), message.id, message.label, message.real_height)


def _track_to_msg(get_message_type: MessageTypeLookup, track: Track) -> Any:
    estimate = track.estimate
    velocity_x, velocity_y = estimate.velocity
    return get_message_type("lcrst_tracker/msg/Track")(
        id=track.id,
        label=track.label,
        tracker=track.tracker,
        state=estimate.state.value,
        score=float(estimate.score),
        velocity_x=float(velocity_x),
        velocity_y=float(velocity_y),
        last_seen=make_time_msg(get_message_type, track.last_seen),
        followed=track.followed,
        reason=estimate.reason,
        **_make_box_fields(estimate.box),
    )


def _make_box_fields(box: Box) -> dict[str, float]:
    x, y, width, height = map(float, box)
    return {"x": x, "y": y, "width": width, "height": height}


def _read_box_fields(message: Any) -> Box:
    return Box(message.x, message.y, message.width, message.height)
