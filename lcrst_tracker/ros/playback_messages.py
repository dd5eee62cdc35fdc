"""Converts a recording's messages to the rclpy messages that `lcrst play` publishes."""

from __future__ import annotations

import array
import re
from typing import Any

import numpy as np
from cv_bridge import CvBridge

from ..io.messages.images import FrameDecoder
from ..io.parameter_file import NODE_NAME
from ..io.recordings.base import COMPRESSED_IMAGE_TYPE, RecordedMessage, Role, Source
from .types import get_message_class

_MESSAGE_SEQUENCE_TYPE = re.compile(r"sequence<(?P<package>\w+)/(?P<name>\w+)>")
_PLUMB_BOB_COEFFICIENT_COUNT = 5


class PlaybackConverter:
    """Stamps are left as recorded.

    Args:
        compress_images: encode raw images as JPEG.

    Attributes:
        message_classes: the class that `convert_message` returns for each role of the source.
    """

    def __init__(self, source: Source, compress_images: bool) -> None:
        type_names = dict(source.message_types)
        self._encodes_images = compress_images and type_names[Role.IMAGE] != COMPRESSED_IMAGE_TYPE
        if self._encodes_images:
            type_names[Role.IMAGE] = COMPRESSED_IMAGE_TYPE
        self.message_classes = {role: get_message_class(name) for role, name in type_names.items()}
        self._is_rectified = source.is_rectified
        self._decoder = FrameDecoder()
        self._bridge = CvBridge()
        self._static_transforms: dict[str, Any] = {}  # by child frame

    def convert_message(self, item: RecordedMessage) -> Any:
        if item.role is Role.IMAGE and self._encodes_images:
            image = self._decoder.make_frame(item.message).image
            message = self._bridge.cv2_to_compressed_imgmsg(image)
            _copy_fields(item.message.header, message.header)
            return message
        message = _copy_fields(item.message, self.message_classes[item.role]())
        if item.role is Role.CAMERA_INFO and self._is_rectified and message.p[0]:
            # The playback topic's name may not say `rect`, so make K and D equivalent to P.
            message.k[:] = message.p.reshape(3, 4)[:, :3].ravel()
            message.d = [0.0] * _PLUMB_BOB_COEFFICIENT_COUNT
            message.distortion_model = "plumb_bob"
        elif item.role is Role.TF:
            # Omit the target frames of a tracker node that ran during the recording.
            message.transforms = [
                transform
                for transform in message.transforms
                if f"{NODE_NAME}/" not in transform.child_frame_id
            ]
        elif item.role is Role.TF_STATIC:
            # A late subscriber receives only the last message, which must have every transform.
            for transform in message.transforms:
                self._static_transforms[transform.child_frame_id] = transform
            message.transforms = list(self._static_transforms.values())
        return message


def _copy_fields(recorded: Any, message: Any) -> Any:
    """Fill a default-constructed rclpy `message` from a `recorded` one, and return it."""
    for name, field_type in message.get_fields_and_field_types().items():
        value, field = getattr(recorded, name), getattr(message, name)
        if isinstance(field, array.array):  # assignment would copy one element at a time
            field.frombytes(np.ascontiguousarray(value, field.typecode).view(np.uint8).data)
        elif isinstance(field, np.ndarray):
            field[:] = np.ravel(value)
        elif hasattr(field, "get_fields_and_field_types"):
            _copy_fields(value, field)
        elif match := _MESSAGE_SEQUENCE_TYPE.fullmatch(field_type):
            element_class = get_message_class(f"{match['package']}/msg/{match['name']}")
            field.extend(_copy_fields(element, element_class()) for element in value)
        else:
            setattr(message, name, type(field)(value))
    return message
