"""Finds the camera info and depth topics that belong to an image topic of a bag.

Message types, frame ids, image sizes and intrinsics decide. Topic names only break ties.
"""

from __future__ import annotations

import re
from contextlib import closing, suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...camera.camera_model import CameraModel
from ...camera.encodings_compressed import read_image_size
from ...camera.registration import find_registration_mismatch, is_same_frame
from ...core.errors import InputError
from ..messages.camera_info import camera_model_from_msg
from ..messages.depth import depth_image_from_msg
from .bag import Bag, deserialize_message
from .bag_scan import Channel
from .base import CAMERA_INFO_TYPE, COMPRESSED_IMAGE_TYPE, IMAGE_TYPE

# Images that have a depth encoding but are not depth.
_NON_DEPTH_TOPIC = re.compile(
    r"(^|[/_])(conf|confidence|disparity|ir|infra\w*|thermal|amplitude)($|[/_\d])"
)
_PREFERRED_DEPTH_NAMES = ("depth", "aligned|registered")  # patterns, applied in this order
_MAX_PROBED_MESSAGES = 5  # per topic, in case the first ones are corrupt
# Largest difference between normalized intrinsics that counts as the same view. The RealSense
# Viewer names every stream's frame "0", so equal numeric frame ids need the strict limit.
_INTRINSICS_TOLERANCE = 0.02
_STRICT_INTRINSICS_TOLERANCE = 1e-4


class ImageTopic(NamedTuple):
    """An image topic, as described by its first valid message."""

    channel: Channel
    frame_id: str = ""
    size: tuple[int, int] = (0, 0)  # width, height; zeros if unknown
    encoding: str = ""  # of a compressed image, its `format`
    has_depth_encoding: bool = False

    @property
    def is_depth(self) -> bool:
        _, _, name_after_depth = self.channel.topic.lower().rpartition("depth")
        return self.has_depth_encoding and not _NON_DEPTH_TOPIC.search(name_after_depth)

    @property
    def is_trackable(self) -> bool:
        """Whether it may be a camera image. Both thermal and depth cameras publish mono16."""
        if self.encoding.startswith("mono16") and "depth" not in self.channel.topic.lower():
            return True
        return not self.has_depth_encoding


class CameraTopicMatcher:
    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        self.image_topics = {
            channel: self._probe_image_topic(channel)
            for channel in bag.get_channels(IMAGE_TYPE, COMPRESSED_IMAGE_TYPE)
        }
        self._camera_infos = {
            channel: self._read_first_message(channel)
            for channel in bag.get_channels(CAMERA_INFO_TYPE)
        }

    def find_camera_infos(self, image: ImageTopic) -> list[Channel]:
        """Return the best camera info channel for `image`, or several if they tie and differ.

        If none matches its size and frame, those in its namespace are used, so that the later
        conversion to a camera model reports the mismatch.
        """
        base_topic = re.sub(r"/compressed(Depth)?$", "", image.channel.topic)
        candidates = [info for info in self._camera_infos if self._matches_image(info, image)] or [
            info
            for info in self._camera_infos
            if get_namespace(info.topic) == get_namespace(base_topic)
        ]
        nearest = _select_nearest_channels(candidates, image.channel.topic)
        distinct_intrinsics = {self._compute_intrinsics(info).tobytes() for info in nearest}
        return nearest if len(distinct_intrinsics) > 1 else nearest[:1]

    def find_registered_depths(
        self, image: ImageTopic, image_info: Channel | None
    ) -> list[ImageTopic]:
        """Return the depth topics that are equally likely to be registered to `image`."""
        candidates = [
            depth
            for depth in self.image_topics.values()
            if depth.is_depth and depth != image and self.is_registered(depth, image, image_info)
        ]
        for pattern in _PREFERRED_DEPTH_NAMES:
            preferred = [
                depth for depth in candidates if re.search(pattern, depth.channel.topic.lower())
            ]
            candidates = preferred or candidates
        # Drop <topic>/compressedDepth if <topic> itself is a candidate.
        topics = {depth.channel.topic for depth in candidates}
        return [depth for depth in candidates if get_namespace(depth.channel.topic) not in topics]

    def is_registered(
        self, depth: ImageTopic, image: ImageTopic, image_info: Channel | None
    ) -> bool:
        """Return whether frame id, aspect ratio and, if both have them, intrinsics agree."""
        if find_registration_mismatch(depth.frame_id, depth.size, image.frame_id, image.size):
            return False
        depth_infos = self.find_camera_infos(depth)
        if image_info is None or not depth_infos or image_info in depth_infos:
            return True
        depth_intrinsics = self._compute_intrinsics(depth_infos[0])
        image_intrinsics = self._compute_intrinsics(image_info)
        if not (depth_intrinsics.size and image_intrinsics.size):
            return True
        pairwise_differences = np.abs(depth_intrinsics[:, None] - image_intrinsics).max(axis=2)
        has_named_frame = re.search("[A-Za-z]", image.frame_id)
        tolerance = _INTRINSICS_TOLERANCE if has_named_frame else _STRICT_INTRINSICS_TOLERANCE
        return bool(pairwise_differences.min() <= tolerance)

    def _matches_image(self, info: Channel, image: ImageTopic) -> bool:
        sizes = [(camera.width, camera.height) for camera in self._make_camera_models(info)]
        if image.size not in sizes:
            return False
        return is_same_frame(self._camera_infos[info].header.frame_id, image.frame_id)

    def _make_camera_models(self, info: Channel) -> list[CameraModel]:
        """Return those of the raw and the rectified model that are valid."""
        message = self._camera_infos[info]
        if message is None:
            return []
        cameras = []
        for is_rectified in (False, True):
            with suppress(InputError):
                cameras.append(camera_model_from_msg(message, is_rectified))
        return cameras

    def _compute_intrinsics(self, info: Channel) -> np.ndarray:
        """Return (N, 4): fx, fy, cx and cy of each model, independent of the resolution."""
        rows = [
            (
                camera.fx / camera.width,
                camera.fy / camera.height,
                camera.cx / camera.width,
                camera.cy / camera.height,
            )
            for camera in self._make_camera_models(info)
        ]
        return np.reshape(rows, (-1, 4))

    def _probe_image_topic(self, channel: Channel) -> ImageTopic:
        message = self._read_first_message(channel)
        if message is None:
            return ImageTopic(channel)
        is_compressed = channel.message_type == COMPRESSED_IMAGE_TYPE
        encoding = message.format if is_compressed else message.encoding
        topic = ImageTopic(channel, message.header.frame_id, encoding=encoding)
        with suppress(InputError):
            depth = depth_image_from_msg(message)
            return topic._replace(size=(depth.width, depth.height), has_depth_encoding=True)
        if not is_compressed:
            return topic._replace(size=(message.width, message.height))
        with suppress(InputError):
            return topic._replace(size=read_image_size(message.data))
        return topic._replace(has_depth_encoding="compressedDepth" in encoding)

    def _read_first_message(self, channel: Channel) -> Any:
        """Return the first valid message, or None."""
        probe_count = min(_MAX_PROBED_MESSAGES, self._bag.message_counts[channel])
        with closing(self._bag.iter_messages([channel])) as messages:
            for serialized in islice(messages, probe_count):
                with suppress(InputError):
                    return deserialize_message(serialized)
        return None


def get_namespace(topic: str) -> str:
    """Return "/a/b" for "/a/b/c"."""
    namespace, _, _ = topic.rpartition("/")
    return namespace


def _select_nearest_channels(channels: list[Channel], topic: str) -> list[Channel]:
    """Return the channels whose topics have the longest common namespace with `topic`."""
    lengths = {channel: _count_common_names(channel.topic, topic) for channel in channels}
    max_length = max(lengths.values(), default=0)
    return [channel for channel in channels if lengths[channel] == max_length]


def _count_common_names(first_topic: str, second_topic: str) -> int:
    first_names, second_names = (
        first_topic.strip("/").split("/"),
        second_topic.strip("/").split("/"),
    )
    count = 0
    for first_name, second_name in zip(first_names, second_names, strict=False):
        if first_name != second_name:
            break
        count += 1
    return count
