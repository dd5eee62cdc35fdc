"""Writes detections, and optionally the images, as a ROS 2 bag."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rosbags.rosbag2 import StoragePlugin, Writer

from ...pipeline.results import FrameResult
from ..messages.detections import tracks_to_detections_msg
from ..messages.header import make_header_msg
from ..messages.images import array_to_image_msg
from .bag_types import get_bag_message_type, load_typestore
from .base import RecordedFrame

DETECTIONS_TOPIC = "/lcrst_tracker/detections"


class BagWriter:
    """Writes MCAP, which contains the message definitions that Foxglove needs.

    Args:
        path: the bag's directory, which must not exist.
        image_topic: if not empty, `write_result` also writes each image to this topic.
    """

    def __init__(self, path: Path, image_topic: str = "") -> None:
        # Version 9 changed the QoS format, which Humble cannot read.
        self._writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()
        self._image_topic = image_topic
        self._connections: dict[str, Any] = {}  # by topic

    def write_result(self, frame_number: int, result: FrameResult) -> None:
        """Write the tracked targets. The image's stamp is their stamp and their record time."""
        frame = result.frame
        if self._image_topic:
            if isinstance(frame, RecordedFrame):
                image_message = frame.message
            else:
                image_message = array_to_image_msg(
                    get_bag_message_type, frame.image, frame.stamp, frame.frame_id
                )
            self.write_message(self._image_topic, frame.stamp, image_message)
        header = make_header_msg(get_bag_message_type, frame.stamp, frame.frame_id)
        detections = tracks_to_detections_msg(get_bag_message_type, header, result.tracks)
        self.write_message(DETECTIONS_TOPIC, frame.stamp, detections)

    def write_message(self, topic: str, record_time: int, message: Any) -> None:
        """Write a message of a `get_bag_message_type` class. `record_time` is in nanoseconds."""
        message_type, typestore = message.__msgtype__, load_typestore()
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, message_type, typestore=typestore
            )
        data = typestore.serialize_cdr(message, message_type)
        self._writer.write(self._connections[topic], record_time, data)

    def close(self) -> None:
        self._writer.close()
