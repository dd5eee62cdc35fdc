"""Tracks of objects that resemble the target, but were detected elsewhere while it was tracked."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ...core.priors import PixelWarp
from ...features.affine_box import AffineBox
from ..motion import ConstantVelocityModel
from .parameters import LongTermParameters
from .response import Peak

_MAX_TRACK_COUNT = 8
_MAX_GATE_RADIUS = 2.0  # box sizes; the radius starts at 1 and grows by 1 per second
# A box is assigned to a distractor if the target is this many times as far from it as the
# distractor is, and at least this many box sizes away.
_MIN_DISTANCE_RATIO = 2
_MIN_TARGET_DISTANCE = 0.5


class DistractorTracks(NamedTuple):
    """An immutable set of tracks. The methods that change it return a new set."""

    parameters: LongTermParameters
    tracks: tuple[ConstantVelocityModel, ...] = ()  # the oldest first

    def advance(self, dt: float, is_target_tracked: bool) -> DistractorTracks:
        """Advance by `dt` seconds. Tracks time out only while the target is tracked."""
        tracks = [track.advance(dt) for track in self.tracks]
        if is_target_tracked:
            timeout = self.parameters.distractor_timeout
            tracks = [track for track in tracks if track.time_since_update < timeout]
        return DistractorTracks(self.parameters, tuple(tracks))

    def apply_warp(self, warp: PixelWarp) -> DistractorTracks:
        """Compensate for the camera's motion."""
        tracks = (
            track.with_box(track.box.with_center(*warp(track.box.x, track.box.y)))
            for track in self.tracks
        )
        return DistractorTracks(self.parameters, tuple(tracks))

    def add_detection(self, box: AffineBox) -> DistractorTracks:
        """Update the track near `box`, or else start one, deleting the oldest at the limit."""
        index = self._find_nearest_track(box)
        if index is not None:
            return self._update_track(index, box)
        tracks = (*self.tracks, ConstantVelocityModel(box, self.parameters.long_term_motion))
        return DistractorTracks(self.parameters, tracks[-_MAX_TRACK_COUNT:])

    def update_from_peaks(self, peaks: Iterable[Peak], target_box: AffineBox) -> DistractorTracks:
        """Update each track with the first strong peak that matches it."""
        result = self
        for peak in peaks:
            if peak.conservative_log_response > self.parameters.strong_log_response:
                index = result._find_matching_track(peak.box, target_box)
                if index is not None and result.tracks[index].time_since_update > 0:
                    result = result._update_track(index, peak.box)
        return result

    def matches_distractor(self, box: AffineBox, target_box: AffineBox) -> bool:
        """Return whether `box` is at a distractor's predicted position, and not at `target_box`."""
        return self._find_matching_track(box, target_box) is not None

    def _find_matching_track(self, box: AffineBox, target_box: AffineBox) -> int | None:
        index = self._find_nearest_track(box)
        if index is None:
            return None
        track_distance = self.tracks[index].predict_box().get_distance_to(box)
        min_distance = max(_MIN_DISTANCE_RATIO * track_distance, _MIN_TARGET_DISTANCE * box.size)
        return index if target_box.get_distance_to(box) > min_distance else None

    def _find_nearest_track(self, box: AffineBox) -> int | None:
        """Return the index of the track nearest to `box`, or None if `box` is outside its gate."""
        if not self.tracks:
            return None
        distances = [track.predict_box().get_distance_to(box) for track in self.tracks]
        index = distances.index(min(distances))
        gate_radius = min(1 + self.tracks[index].time_since_update, _MAX_GATE_RADIUS)
        return index if distances[index] < box.size * gate_radius else None

    def _update_track(self, index: int, box: AffineBox) -> DistractorTracks:
        tracks = list(self.tracks)
        tracks[index] = tracks[index].update(box)
        return DistractorTracks(self.parameters, tuple(tracks))
