"""One camera in a bag: its image topic, and the camera info, depth, TF and detections for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ...camera.frame import Frame
from ...camera.registration import is_same_frame
from ...core.errors import InputError
from ..messages.camera_info import is_rectified_topic
from ..messages.depth import get_transport_name
from ..messages.header import stamp_to_nanoseconds
from ..messages.images import FrameDecoder
from ..parameter_file import NODE_NAME
from .bag import SUPPORTED_ENCODINGS, Bag, deserialize_message, is_same_topic
from .bag_camera import CameraTopicMatcher, ImageTopic, get_namespace
from .bag_scan import Channel, SerializedMessage
from .base import CAMERA_INFO_TYPE, DETECTIONS_TYPE, TF_TYPE, Entry, RecordedFrame, Role, Source

NO_TOPIC = "none"  # as an auxiliary topic's name: do not use any
_DEPTH_TOPIC = re.compile(r"depth(?!.*/(rgb|color)\b)", re.IGNORECASE)
_IMAGE_LIKE_TYPE = re.compile(r"image|video|theora|ffmpeg|h26[45]", re.IGNORECASE)
_TF_ROLES = {"tf": Role.TF, "tf_static": Role.TF_STATIC}  # by the last part of the topic's name
_OWN_TYPE_PREFIX = "lcrst_tracker/"


class BagSource(Source):
    """Frames have their header stamps, but the time range applies to the record times."""

    def __init__(
        self,
        path: Path,
        files: list[Path],
        *,
        image_topic: str | None = None,
        info_topic: str | None = None,
        depth_topic: str | None = None,
        detections_topic: str | None = None,
    ) -> None:
        super().__init__(path)
        self.files = files
        bag = self._bag = Bag(path, files, self.report_damage)
        self._matcher = CameraTopicMatcher(bag)
        image = self._image = self._select_image(image_topic)
        info = self._select_camera_info(info_topic)
        depth = self._select_depth(info, depth_topic)
        detections = self._select_detections(detections_topic)

        self._roles = {image.channel: Role.IMAGE}
        self._is_depth_registered = True
        if info:
            self._roles[info] = Role.CAMERA_INFO
        if depth:
            self._roles[depth.channel] = Role.DEPTH
            self._is_depth_registered = self._matcher.is_registered(depth, image, info)
            self.depth_transport = get_transport_name(depth.encoding)
        if detections:
            self._roles[detections] = Role.DETECTIONS
        for channel in bag.get_channels(TF_TYPE):
            _, _, name = channel.topic.rpartition("/")
            if name in _TF_ROLES:
                self._roles[channel] = _TF_ROLES[name]

        self.message_types = {role: channel.message_type for channel, role in self._roles.items()}
        self.topics = {role: channel.topic for channel, role in self._roles.items()}
        self.total_frame_count = bag.message_counts[image.channel]
        self.is_rectified = is_rectified_topic(image.channel.topic)
        self._start_time = bag.start_time
        if self.total_frame_count > 1 and bag.end_time > bag.start_time:
            self.frame_rate = (self.total_frame_count - 1) * 1e9 / (bag.end_time - bag.start_time)

    def _select_image(self, topic: str | None) -> ImageTopic:
        self._check_image_type(topic)
        candidates = list(self._matcher.image_topics.values())
        if not topic:
            candidates = [image for image in candidates if image.is_trackable] or candidates
            # Depth may also have been recorded as a false-color image.
            candidates = [
                image for image in candidates if not _DEPTH_TOPIC.search(image.channel.topic)
            ] or candidates
        channel = self._bag.select_channel("image", [image.channel for image in candidates], topic)
        image = self._matcher.image_topics[channel]
        if "compressedDepth" in image.encoding:
            raise InputError(
                f"{self.path}: {channel.topic} is compressed depth, which cannot be tracked"
            )
        return image

    def _check_image_type(self, topic: str | None) -> None:
        """Raise `InputError` if `topic`, or without it the bag's only video, cannot be decoded."""
        supported_channels = self._matcher.image_topics
        for channel in sorted(self._bag.message_counts):
            if channel in supported_channels or not _IMAGE_LIKE_TYPE.search(channel.message_type):
                continue
            is_requested = is_same_topic(channel.topic, topic) if topic else not supported_channels
            if is_requested:
                raise InputError(
                    f"{self.path}: {channel.topic} is a {channel.message_type}, which is not "
                    "supported; record it again as sensor_msgs/Image or CompressedImage, for "
                    "example through image_transport's republish"
                )

    def _select_camera_info(self, topic: str | None) -> Channel | None:
        if topic == NO_TOPIC:
            return None
        all_infos = self._bag.get_channels(CAMERA_INFO_TYPE)
        if topic:
            return self._bag.select_channel("camera info", all_infos, topic)
        candidates = self._matcher.find_camera_infos(self._image) or all_infos
        if len(candidates) > 1:
            self.camera_ambiguity = self._describe_ambiguity(candidates, "camera info", "info")
            return None
        return candidates[0] if candidates else None

    def _select_depth(self, info: Channel | None, topic: str | None) -> ImageTopic | None:
        """Without registered depth, any depth is selected, so that localization reports why."""
        if topic == NO_TOPIC:
            return None
        other_images = {
            channel: image
            for channel, image in self._matcher.image_topics.items()
            if image != self._image
        }
        if topic:
            return other_images[self._bag.select_channel("depth", list(other_images), topic)]
        candidates = self._matcher.find_registered_depths(self._image, info)
        if len(candidates) > 1:
            channels = [depth.channel for depth in candidates]
            self.camera_ambiguity = self._describe_ambiguity(channels, "depth", "depth")
            return None
        candidates = candidates or [
            image for image in other_images.values() if image.is_depth and not image.is_trackable
        ]
        return candidates[0] if candidates else None

    def _select_detections(self, topic: str | None) -> Channel | None:
        if topic == NO_TOPIC:
            return None
        channels = self._bag.get_channels(DETECTIONS_TYPE)
        if topic:
            return self._bag.select_channel("Detection2DArray", channels, topic)
        candidates = [
            channel
            for channel in channels
            if channel.encoding in SUPPORTED_ENCODINGS and not self._is_tracker_output(channel)
        ]
        if len(candidates) > 1:
            self.detections_ambiguity = self._describe_ambiguity(
                candidates, "Detection2DArray", "detections"
            )
            return None
        return candidates[0] if candidates else None

    def _is_tracker_output(self, channel: Channel) -> bool:
        """A renamed tracker node is recognized by this package's message types in its namespace."""
        namespace, _, name = channel.topic.rpartition("/")
        if name not in ("detections", "candidates"):
            return False
        return namespace.split("/")[-1] == NODE_NAME or any(
            other.message_type.startswith(_OWN_TYPE_PREFIX)
            and get_namespace(other.topic) == namespace
            for other in self._bag.message_counts
        )

    def _describe_ambiguity(self, channels: list[Channel], kind: str, option_prefix: str) -> str:
        return (
            f"several {kind} topics may belong to the images; choose one, or {NO_TOPIC}, with "
            f"--{option_prefix}-topic ({option_prefix}_topic:= in a launch):"
            f"{self._bag.format_channels(channels)}"
        )

    def _iter_entries(self, roles: Collection[Role]) -> Iterator[Entry]:
        channels = [channel for channel, role in self._roles.items() if role in roles]
        for serialized in self._bag.iter_messages(channels):
            role = self._roles[serialized.channel]
            yield Entry(role, serialized.record_time, partial(self._read_message, serialized))

    def _read_message(self, serialized: SerializedMessage) -> Any:
        message = deserialize_message(serialized)
        if self._roles[serialized.channel] is Role.DEPTH and not self._is_depth_registered:
            # Localization does not see the depth's intrinsics. With the image's frame_id, it would
            # accept this depth as registered.
            header = message.header
            if is_same_frame(header.frame_id, self._image.frame_id):
                header.frame_id = serialized.channel.topic
        return message

    def _make_frame_reader(self) -> Callable[[Entry], Frame]:
        decoder = FrameDecoder()

        def read_frame(entry: Entry) -> Frame:
            message = entry.read()
            frame = decoder.make_frame(message)
            return RecordedFrame(**vars(frame), message=message, record_time=entry.record_time)

        return read_frame

    def _read_stamp(self, entry: Entry) -> int:
        return stamp_to_nanoseconds(entry.read().header.stamp)
