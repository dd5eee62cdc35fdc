"""A TF buffer that needs no ROS. Its lookups give the results of tf2's."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from ...camera.rigid_transform import IDENTITY, RigidTransform
from ...camera.transform_log import is_clock_step
from ...core.errors import (
    InputError,
    TransformError,
    TransformExtrapolationError,
    TransformLookupError,
)

CACHE_DURATION_NS = 10 * 10**9  # of each link's history, as in tf2
_QUATERNION_NORM_TOLERANCE = 1e-2  # of the squared norm, as in tf2


class _TransformSample(NamedTuple):
    stamp: int  # nanoseconds
    parent_frame: str
    translation: Sequence[float]
    quaternion: Sequence[float]  # x, y, z, w


class TransformTree:
    """Each frame has one parent at a time. A leading slash in a frame's name is ignored."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by child frame

    @property
    def sample_count(self) -> int:
        """The number of buffered transforms."""
        return sum(len(link.samples) for link in self._links.values())

    def add_transform(
        self,
        parent_frame: str,
        child_frame: str,
        stamp: int,
        translation: Sequence[float],
        quaternion: Sequence[float],
        is_static: bool = False,
    ) -> None:
        """Add the pose of `child_frame` in `parent_frame`.

        If the link's stamps step back, as when a simulation restarts, its later transforms are
        dropped. The nodes' buffers do the same.

        Args:
            stamp: nanoseconds.
            translation: x, y, z in meters.
            quaternion: x, y, z, w.
            is_static: the transform is valid at all times, and replaces the link's history.

        Raises:
            InputError: if tf2 would reject the transform.
        """
        parent_frame, child_frame = parent_frame.lstrip("/"), child_frame.lstrip("/")
        description = f"the TF from {child_frame!r} to {parent_frame!r}"
        if not (parent_frame and child_frame) or parent_frame == child_frame:
            raise InputError(f"{description} needs two different frame ids")
        if not all(math.isfinite(value) for value in (*translation, *quaternion)):
            raise InputError(f"{description} is not finite")
        if abs(sum(value * value for value in quaternion) - 1) > _QUATERNION_NORM_TOLERANCE:
            raise InputError(f"{description} has a quaternion that is not normalized")
        link = self._links.get(child_frame)
        if link is None or is_static or link.is_static:
            link = self._links[child_frame] = _Link(child_frame, is_static)
        link.add_sample(_TransformSample(stamp, parent_frame, translation, quaternion))

    def lookup_transform(self, target_frame: str, source_frame: str, stamp: int) -> RigidTransform:
        """Return the pose of `source_frame` in `target_frame` at `stamp`, in nanoseconds.

        Translations are interpolated linearly, and rotations by SLERP.

        Raises:
            TransformLookupError: if the frames are not connected.
            TransformExtrapolationError: if a link between them ends before `stamp`.
            TransformError: if a link between them starts after `stamp`.
        """
        source_path = self._find_path_to_root(source_frame.lstrip("/"), stamp)
        target_path = self._find_path_to_root(target_frame.lstrip("/"), stamp)
        ancestor = next((frame for frame in source_path if frame in target_path), None)
        if ancestor is None:
            raise TransformLookupError(f"no TF from {source_frame!r} to {target_frame!r}")
        source_links = [self._links[frame] for frame in source_path[: source_path.index(ancestor)]]
        target_links = [self._links[frame] for frame in target_path[: target_path.index(ancestor)]]
        for link in source_links + target_links:
            link.check_stamp(stamp)
        ancestor_from_source = _compose_links(source_links, stamp)
        return _compose_links(target_links, stamp).inverse().compose(ancestor_from_source)

    def _find_path_to_root(self, frame: str, stamp: int) -> list[str]:
        """Return `frame` and its ancestors, in that order."""
        path = [frame]
        while path[-1] in self._links:
            parent_frame = self._links[path[-1]].get_parent_frame(stamp)
            if parent_frame in path:
                raise TransformLookupError(f"the TF tree has a loop through {parent_frame!r}")
            path.append(parent_frame)
        return path


class _Link:
    """The history of one frame's pose in its parent."""

    def __init__(self, child_frame: str, is_static: bool) -> None:
        self.child_frame = child_frame
        self.is_static = is_static
        self.samples: list[_TransformSample] = []  # sorted by stamp

    def add_sample(self, sample: _TransformSample) -> None:
        samples = self.samples
        index = self._find_sample_index(sample.stamp)
        if samples and is_clock_step(samples[-1].stamp, sample.stamp):
            del samples[index + 1 :]
        if index >= 0 and samples[index].stamp == sample.stamp:
            samples[index] = sample
        else:
            samples.insert(index + 1, sample)
        expired_count = self._find_sample_index(samples[-1].stamp - CACHE_DURATION_NS - 1) + 1
        del samples[:expired_count]

    def get_parent_frame(self, stamp: int) -> str:
        return self.samples[max(self._find_sample_index(stamp), 0)].parent_frame

    def check_stamp(self, stamp: int) -> None:
        """Raise `TransformError` unless the history covers `stamp`."""
        first, last = self.samples[0], self.samples[-1]
        if self.is_static or first.stamp <= stamp <= last.stamp:
            return
        description = f"the TF from {self.child_frame!r} to {self.get_parent_frame(stamp)!r}"
        if stamp > last.stamp:
            raise TransformExtrapolationError(
                f"{description} ends {(stamp - last.stamp) * 1e-9:.3f} s before the stamp"
            )
        raise TransformError(
            f"{description} starts {(first.stamp - stamp) * 1e-9:.3f} s after the stamp"
        )

    def interpolate_transform(self, stamp: int) -> RigidTransform:
        """`stamp` must have passed `check_stamp`."""
        index = 0 if self.is_static else self._find_sample_index(stamp)
        before = self.samples[index]
        after = before if self.is_static or before.stamp == stamp else self.samples[index + 1]
        if after is before or after.parent_frame != before.parent_frame:
            return RigidTransform.from_quaternion(before.translation, before.quaternion)
        fraction = (stamp - before.stamp) / (after.stamp - before.stamp)
        start, end = np.array([before.translation, after.translation], float)
        slerp = Slerp([0, 1], Rotation.from_quat([before.quaternion, after.quaternion]))
        return RigidTransform(slerp(fraction).as_matrix(), start + fraction * (end - start))

    def _find_sample_index(self, stamp: int) -> int:
        """Return the index of the last sample at or before `stamp`; -1 if there is none."""
        return bisect.bisect_right(self.samples, stamp, key=lambda sample: sample.stamp) - 1


def _compose_links(links: Sequence[_Link], stamp: int) -> RigidTransform:
    """Return the pose of the first link's child in the last link's parent."""
    transform = IDENTITY
    for link in links:
        transform = link.interpolate_transform(stamp).compose(transform)
    return transform
