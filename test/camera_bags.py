"""Synthetic bags with the topics that depth cameras' drivers publish.

A message factory takes a stamp in nanoseconds and returns a message. Unless stated otherwise, the
camera and the target are static, the target is 2 m away, and a wall is 5 m away.
"""

import math
import struct
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from sample_data import FRAME_PERIOD_NS, START_STAMP, render_scene
from scipy.spatial.transform import Rotation

from lcrst_tracker import Box, Detection, RigidTransform
from lcrst_tracker.io.messages.detections import detections_to_msg
from lcrst_tracker.io.messages.header import make_header_msg
from lcrst_tracker.io.messages.images import array_to_image_msg
from lcrst_tracker.io.recordings.outputs import replace_atomically
from lcrst_tracker.simulation.textures import make_object_texture, make_room_texture

IMAGE_WIDTH, IMAGE_HEIGHT = 192, 144
FOCAL_LENGTH = 200.0  # pixels
TARGET_RANGE = 2.0  # meters along the optical axis
_IMAGES, _BOXES = render_scene()
COLOR_IMAGE = _IMAGES[0]
TARGET_BOX = _BOXES[0][0]
TARGET_POSITION = (  # in the optical frame
    (TARGET_BOX.center[0] - IMAGE_WIDTH / 2) * TARGET_RANGE / FOCAL_LENGTH,
    (TARGET_BOX.center[1] - IMAGE_HEIGHT / 2) * TARGET_RANGE / FOCAL_LENGTH,
    TARGET_RANGE,
)
WALL_DEPTH_MM = np.full((IMAGE_HEIGHT, IMAGE_WIDTH), 5000, np.uint16)
DEPTH_MM = WALL_DEPTH_MM.copy()
DEPTH_MM[
    int(TARGET_BOX.y) : int(TARGET_BOX.y + TARGET_BOX.height),
    int(TARGET_BOX.x) : int(TARGET_BOX.x + TARGET_BOX.width),
] = 1000 * TARGET_RANGE


def get_message_type(type_name):
    """Imports rosbags on first use, so that tests can be skipped without it."""
    from lcrst_tracker.io.recordings.bag_types import get_bag_message_type

    return get_bag_message_type(type_name)


def encode_rvl(image):
    """A reference encoder that follows the format's description value by value."""
    pixels = image.ravel().tolist()
    numbers, index, previous_value = [], 0, 0
    while index < len(pixels):
        for is_valid in (False, True):  # a run of zeros, then a run of values
            run_start = index
            while index < len(pixels) and bool(pixels[index]) == is_valid:
                index += 1
            numbers.append(index - run_start)
        for value in pixels[run_start:index]:
            delta = value - previous_value
            numbers.append(2 * delta if delta >= 0 else -2 * delta - 1)  # zigzag encoding
            previous_value = value
    nibbles = ""  # three bits each, least significant first; 8 is the continuation bit
    for number in numbers:
        *leading_digits, last_digit = reversed(f"{number:o}")
        nibbles += "".join(f"{int(digit) + 8:x}" for digit in leading_digits) + last_digit
    words = [
        int(nibbles[start : start + 8].ljust(8, "0"), 16) for start in range(0, len(nibbles), 8)
    ]
    height, width = image.shape
    return struct.pack(f"<II{len(words)}I", width, height, *words)


def encode_png(values):
    _, data = cv2.imencode(".png", values)
    return data.tobytes()


def make_color_factory(frame_id="optical"):
    return lambda stamp: array_to_image_msg(get_message_type, COLOR_IMAGE, stamp, frame_id)


def make_depth_factory(frame_id="optical", encoding="16UC1", values=DEPTH_MM):
    """`values` are millimeters, whatever the encoding."""

    def make_message(stamp):
        samples = (values / 1000).astype(np.float32) if encoding == "32FC1" else values
        message = array_to_image_msg(get_message_type, samples, stamp, frame_id)
        message.encoding = encoding
        return message

    return make_message


def make_compressed_factory(image_format, data, frame_id="optical"):
    return lambda stamp: get_message_type("sensor_msgs/msg/CompressedImage")(
        header=make_header_msg(get_message_type, stamp, frame_id),
        format=image_format,
        data=np.frombuffer(bytes(data), np.uint8),
    )


def make_info_factory(
    frame_id="optical",
    focal_length=FOCAL_LENGTH,
    rectified_focal_length=None,
    size=(IMAGE_WIDTH, IMAGE_HEIGHT),
    k1=0.0,
):
    width, height = size
    cx, cy = width / 2 - 0.5, height / 2 - 0.5
    rectified = rectified_focal_length or focal_length
    return lambda stamp: get_message_type("sensor_msgs/msg/CameraInfo")(
        header=make_header_msg(get_message_type, stamp, frame_id),
        height=height,
        width=width,
        distortion_model="plumb_bob",
        d=np.array([k1, 0, 0, 0, 0], float),
        k=np.array([focal_length, 0, cx, 0, focal_length, cy, 0, 0, 1]),
        r=np.eye(3).ravel(),
        p=np.array([rectified, 0, cx, 0, 0, rectified, cy, 0, 0, 0, 1, 0]),
        binning_x=0,
        binning_y=0,
        roi=get_message_type("sensor_msgs/msg/RegionOfInterest")(0, 0, 0, 0, False),
    )


def make_tf_message(parent_frame, child_frame, stamp, translation, quaternion=(0, 0, 0, 1)):
    transform = get_message_type("geometry_msgs/msg/Transform")(
        translation=get_message_type("geometry_msgs/msg/Vector3")(*translation),
        rotation=get_message_type("geometry_msgs/msg/Quaternion")(*quaternion),
    )
    stamped = get_message_type("geometry_msgs/msg/TransformStamped")(
        header=make_header_msg(get_message_type, stamp, parent_frame),
        child_frame_id=child_frame,
        transform=transform,
    )
    return get_message_type("tf2_msgs/msg/TFMessage")([stamped])


def make_tf_factory(parent_frame, child_frame, x):
    return lambda stamp: make_tf_message(parent_frame, child_frame, stamp, (x, 0, 0))


def make_detections_message(stamp, detections, frame_id="optical"):
    header = make_header_msg(get_message_type, stamp, frame_id)
    return detections_to_msg(get_message_type, header, detections)


def get_frame_stamps(frame_count):
    return [START_STAMP + index * FRAME_PERIOD_NS for index in range(frame_count)]


def write_messages(path, messages):
    """Write or replace a bag of (topic, record time, message) items, sorted by record time."""
    from lcrst_tracker.io.recordings.bag_writer import BagWriter

    with replace_atomically(path) as temporary_path, closing(BagWriter(temporary_path)) as writer:
        for topic, record_time, message in sorted(messages, key=lambda item: item[1]):
            writer.write_message(topic, record_time, message)
    return path


def make_camera_messages(topics, frame_count=8):
    """Return the items for `write_messages`, given a message factory for each topic."""
    return [
        (topic, stamp, make_message(stamp))
        for stamp in get_frame_stamps(frame_count)
        for topic, make_message in topics.items()
    ]


def write_camera_bag(path, topics, frame_count=8):
    """Write or replace a bag with one message per frame from each topic's factory."""
    return write_messages(path, make_camera_messages(topics, frame_count))


CAMERA_TOPICS = {  # the first topic of each camera is the image
    "RealSense": {
        "/camera/color/image_raw": make_color_factory(),
        "/camera/color/camera_info": make_info_factory(),
        "/camera/depth/image_rect_raw": make_depth_factory("depth", values=WALL_DEPTH_MM),
        "/camera/depth/camera_info": make_info_factory("depth", 130),
        "/camera/aligned_depth_to_color/image_raw/compressedDepth": make_compressed_factory(
            "16UC1; compressedDepth rvl", bytes(12) + encode_rvl(DEPTH_MM)
        ),
        "/camera/aligned_depth_to_color/camera_info": make_info_factory(),
    },
    "OAK": {
        "/oak/rgb/image_raw": make_color_factory(),
        "/oak/rgb/camera_info": make_info_factory(),
        "/oak/stereo/image_raw/compressed": make_compressed_factory(
            "16UC1; png compressed ", encode_png(DEPTH_MM)
        ),
        "/oak/stereo/camera_info": make_info_factory(),
    },
    "Azure Kinect": {
        "/rgb/image_raw": make_color_factory(),
        "/rgb/camera_info": make_info_factory(),
        "/depth/image_raw": make_depth_factory("depth", "32FC1", WALL_DEPTH_MM),
        "/depth_to_rgb/image_raw": make_depth_factory(encoding="32FC1"),
        "/depth_to_rgb/camera_info": make_info_factory(),
    },
    "ZED": {
        "/zed/rgb/image_rect_color": make_color_factory(),
        "/zed/rgb/camera_info": make_info_factory(
            focal_length=260, rectified_focal_length=FOCAL_LENGTH, k1=-0.2
        ),
        "/zed/confidence/confidence_map": make_depth_factory(
            encoding="32FC1", values=WALL_DEPTH_MM
        ),
        "/zed/depth/depth_registered": make_depth_factory(encoding="32FC1"),
    },
    "Orbbec": {
        "/camera/color/image_raw": make_color_factory(),
        "/camera/color/camera_info": make_info_factory(),
        "/camera/ir/image_raw": make_depth_factory(encoding="mono16", values=WALL_DEPTH_MM),
        "/camera/depth/image_raw": make_depth_factory(values=DEPTH_MM[::2, ::2]),
        "/camera/depth/camera_info": make_info_factory(
            focal_length=FOCAL_LENGTH / 2, size=(96, 72)
        ),
    },
}
REALSENSE_VIEWER_TOPICS = {
    "/device_0/sensor_1/Color_0/image/data": make_color_factory("0"),
    "/device_0/sensor_1/Color_0/info/camera_info": make_info_factory(""),
    "/device_0/sensor_0/Depth_0/image/data": make_depth_factory("0", "mono16", WALL_DEPTH_MM),
    "/device_0/sensor_0/Depth_0/info/camera_info": make_info_factory("", FOCAL_LENGTH - 2),
}

# The moving camera. In odom, the target and the wall are squares that face the x axis.
_CAMERA_MOUNT = (0.1, 0.0, 0.5), (-0.5, 0.5, -0.5, 0.5)  # the optical frame in base_link
_TARGET_SIDE = 0.4  # meters
_TARGET_CENTER = np.array([2.1, 0.0, _TARGET_SIDE / 2])
_WALL_SIDE = 10.0
_WALL_CENTER = np.array([5.1, 0.0, 0.5])
_MESSAGE_INTERVAL_NS = 1_000_000  # between the record times of one frame's messages


class MovingCameraBag(NamedTuple):
    path: Path
    roi: Box  # the target in the first frame
    stamps: list[int]
    boxes: list[Box]  # ground truth for each frame
    camera_poses: list[RigidTransform]  # of the optical frame in odom
    target_position: np.ndarray  # in odom
    target_height: float  # meters


def write_moving_camera_bag(path, frame_count=30, *, with_detections=False):
    """Write an RGB-D bag of a robot that drives toward a target on the floor while it yaws.

    TF is odom -> base_link -> optical. Each image is recorded after its TF, camera info and depth,
    and before its detections, whose class is "box".
    """
    rng = np.random.default_rng(0)
    target_texture, wall_texture = make_object_texture(0), make_room_texture(0, (480, 480))
    base_from_optical = RigidTransform.from_quaternion(*_CAMERA_MOUNT)
    stamps = get_frame_stamps(frame_count)
    static_tf = make_tf_message("base_link", "optical", START_STAMP, *_CAMERA_MOUNT)
    messages = [("/tf_static", START_STAMP, static_tf)]
    boxes, camera_poses = [], []
    for stamp in stamps:
        base_pose = _compute_base_pose((stamp - START_STAMP) * 1e-9)
        camera_pose = RigidTransform.from_quaternion(*base_pose).compose(base_from_optical)
        image = np.zeros((IMAGE_HEIGHT, IMAGE_WIDTH, 3), np.uint8)
        depth = np.zeros((IMAGE_HEIGHT, IMAGE_WIDTH))
        _render_square(image, depth, camera_pose, wall_texture, _WALL_CENTER, _WALL_SIDE)
        box = _render_square(
            image, depth, camera_pose, target_texture, _TARGET_CENTER, _TARGET_SIDE
        )
        image = np.clip(image + rng.normal(0, 2, image.shape), 0, 255).astype(np.uint8)
        depth_mm = (1000 * depth + rng.normal(0, 3, depth.shape)).round().astype(np.uint16)
        frame_messages = {
            "/tf": make_tf_message("odom", "base_link", stamp, *base_pose),
            "/camera/color/camera_info": make_info_factory()(stamp),
            "/camera/aligned_depth_to_color/image_raw": make_depth_factory(values=depth_mm)(stamp),
            "/camera/color/image_raw": array_to_image_msg(
                get_message_type, image, stamp, "optical"
            ),
        }
        if with_detections:
            detections = [Detection(box, label="box", score=0.9)]
            frame_messages["/detector/detections"] = make_detections_message(stamp, detections)
        for index, (topic, message) in enumerate(frame_messages.items(), start=1):
            messages.append((topic, stamp + index * _MESSAGE_INTERVAL_NS, message))
        boxes.append(box)
        camera_poses.append(camera_pose)
    write_messages(path, messages)
    roi = Box(*(round(value, 1) for value in boxes[0]))  # survives formatting as text
    return MovingCameraBag(path, roi, stamps, boxes, camera_poses, _TARGET_CENTER, _TARGET_SIDE)


def _compute_base_pose(seconds):
    """Return the translation and the quaternion of base_link in odom."""
    translation = 0.3 * math.sin(seconds), 0.1 * math.sin(2 * seconds), 0.0
    return translation, Rotation.from_euler("z", 0.15 * math.sin(5 * seconds)).as_quat()


def _render_square(image, depth, camera_pose, texture, center, side):
    """Draw a textured square into `image` and `depth` (meters), and return its bounding box."""
    rows, columns = np.mgrid[:IMAGE_HEIGHT, :IMAGE_WIDTH] + 0.5
    optical_rays = np.dstack(
        [
            (columns - IMAGE_WIDTH / 2) / FOCAL_LENGTH,
            (rows - IMAGE_HEIGHT / 2) / FOCAL_LENGTH,
            np.ones_like(rows),
        ]
    )
    rays = optical_rays @ camera_pose.rotation.T
    z = (center[0] - camera_pose.translation[0]) / rays[..., 0]
    offsets = (camera_pose.translation + z[..., None] * rays - center) / side
    u, v = 0.5 - offsets[..., 1], 0.5 - offsets[..., 2]  # texture coordinates, from 0 to 1
    is_inside = (u >= 0) & (u < 1) & (v >= 0) & (v < 1)
    texture_height, texture_width = texture.shape[:2]
    colors = cv2.remap(
        np.ascontiguousarray(texture[..., :3]),
        (u * texture_width - 0.5).astype(np.float32),
        (v * texture_height - 0.5).astype(np.float32),
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    image[is_inside], depth[is_inside] = colors[is_inside], z[is_inside]

    corners = center + side / 2 * np.array([(0, -1, -1), (0, -1, 1), (0, 1, -1), (0, 1, 1)])
    points = (corners - camera_pose.translation) @ camera_pose.rotation
    pixels = points[:, :2] / points[:, 2:] * FOCAL_LENGTH + (IMAGE_WIDTH / 2, IMAGE_HEIGHT / 2)
    return Box(*pixels.min(axis=0).tolist(), *np.ptp(pixels, axis=0).tolist())
