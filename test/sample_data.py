"""Small recordings with ground truth, and images in every encoding, for tests and benchmarks."""

from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np

from lcrst_tracker.io.messages.header import make_header_msg
from lcrst_tracker.io.messages.images import array_to_image_msg
from lcrst_tracker.io.recordings.base import get_plain_message_type
from testbed.scenes import make_multi_target_scene

START_STAMP = 1_700_000_000_123_456_789  # nanoseconds
FRAME_PERIOD_NS = 40_000_000
RECORDING_DELAY_NS = 5_000_000  # from a message's stamp to its time in a bag

UYVY_ENCODINGS = ("uyvy", "yuv422")
SEMI_PLANAR_ENCODINGS = ("nv12", "nv21")
YUV_ENCODINGS = (*UYVY_ENCODINGS, "yuyv", "yuv422_yuy2", *SEMI_PLANAR_ENCODINGS)
GENERIC_ENCODING_LAYOUTS = {
    "8UC1": "mono",
    "8UC3": "bgr",
    "8UC4": "bgra",
    "16UC3": "bgr",
    "16UC4": "bgra",
}


@cache
def render_scene(target_count=1, frame_count=20):
    """Return 192 x 144 BGR images, and for each the list of its ground-truth boxes."""
    scene = make_multi_target_scene(target_count, (192, 144), target_size=40)
    scene_frames = [scene[index] for index in range(frame_count)]
    images = [scene_frame.frame.image for scene_frame in scene_frames]
    return images, [scene_frame.boxes for scene_frame in scene_frames]


def format_roi(box):
    return ",".join(f"{value:.3f}" for value in box)


def write_sequence(directory, frame_count=20):
    """Write a sequence in the OTB format: images, and one-based ground truth."""
    images, frame_boxes = render_scene(1, frame_count)
    (directory / "img").mkdir(parents=True)
    for frame_number, image in enumerate(images, 1):
        cv2.imwrite(str(directory / "img" / f"{frame_number}.png"), image)
    rows = [format_roi(box._replace(x=box.x + 1, y=box.y + 1)) for (box,) in frame_boxes]
    (directory / "groundtruth_rect.txt").write_text("\n".join(rows) + "\n")
    return directory


def write_bag(path, images, storage="MCAP", compression="NONE", topics=("/camera/image_raw",)):
    """Write `images` to each topic, without ROS.

    Args:
        storage: MCAP, SQLITE3 or ROS1.
        compression: NONE; FILE or MESSAGE for ROS 2; BZ2 or LZ4 for ROS 1.
    """
    from rosbags.typesys import Stores, get_typestore

    typestore, type_name = get_typestore(Stores.ROS2_HUMBLE), "sensor_msgs/msg/Image"
    with _create_bag_writer(path, storage, compression) as writer:
        connections = [
            writer.add_connection(topic, type_name, typestore=typestore) for topic in topics
        ]
        for index, image in enumerate(images):
            stamp = START_STAMP + index * FRAME_PERIOD_NS
            message = array_to_image_msg(typestore.types.get, image, stamp, "optical")
            data = typestore.serialize_cdr(message, type_name)
            if storage == "ROS1":
                data = typestore.cdr_to_ros1(data, type_name)
            for connection in connections:
                writer.write(connection, stamp + RECORDING_DELAY_NS, data)
    return path


def encode_samples(encoding, bgr_image):
    """Return the samples that a camera would publish, computed from the encoding's definition."""
    blue, green, red = np.moveaxis(bgr_image.astype(float), 2, 0)
    gray = 0.299 * red + 0.587 * green + 0.114 * blue
    if encoding in ("16UC1", "16SC1"):  # radiometric, in hundredths of a kelvin
        return (29000 + 6 * gray).round().astype(np.uint16 if encoding == "16UC1" else np.int16)
    if encoding == "32FC1":  # degrees Celsius
        return (gray / 10 - 5).astype(np.float32)
    if encoding in YUV_ENCODINGS:
        return _encode_yuv(encoding, gray, blue, red).round().astype(np.uint8)

    channels = {"b": blue, "g": green, "r": red, "a": np.full_like(red, 255)}
    layout = GENERIC_ENCODING_LAYOUTS.get(encoding, encoding.removesuffix("8").removesuffix("16"))
    if layout == "mono":
        samples = gray
    elif layout.startswith("bayer_"):
        samples = np.empty_like(gray)
        for index, channel_name in enumerate(layout.removeprefix("bayer_")):
            row, column = divmod(index, 2)
            samples[row::2, column::2] = channels[channel_name][row::2, column::2]
    else:
        samples = np.dstack([channels[channel_name] for channel_name in layout])
    if "16" in encoding:
        return (samples * (0xFFFF // 0xFF)).round().astype(np.uint16)
    return samples.round().astype(np.uint8)


def make_image_msg(encoding, bgr_image, padding=0, big_endian=False, stamp=0):
    """Return the fields of a `sensor_msgs/Image`, with `padding` bytes after each row."""
    samples = encode_samples(encoding, bgr_image)
    samples = samples.astype(samples.dtype.newbyteorder(">" if big_endian else "<"))
    rows = samples.reshape(len(samples), -1).view(np.uint8)
    padded_rows = np.pad(rows, ((0, 0), (0, padding)), "wrap")
    return SimpleNamespace(
        header=make_header_msg(get_plain_message_type, stamp, "optical"),
        height=bgr_image.shape[0],
        width=bgr_image.shape[1],
        encoding=encoding,
        is_bigendian=int(big_endian),
        step=padded_rows.shape[1],
        data=padded_rows.tobytes(),
    )


def make_compressed_image_msg(format_text, samples, stamp=0):
    """Return the fields of a `sensor_msgs/CompressedImage` in PNG or JPEG."""
    _, data = cv2.imencode(".png" if "png" in format_text else ".jpg", samples)
    return SimpleNamespace(
        header=make_header_msg(get_plain_message_type, stamp, "optical"),
        format=format_text,
        data=data.tobytes(),
    )


def _create_bag_writer(path, storage, compression):
    from rosbags import rosbag1, rosbag2

    if storage == "ROS1":
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 200_000  # bytes, so that a short bag has several chunks
        if compression != "NONE":
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    return writer


def _encode_yuv(encoding, gray, blue, red):
    """Use BT.601 with limited range."""
    y = 16 + gray * 219 / 255
    u = 128 + 224 / 255 * (blue - gray) / 1.772
    v = 128 + 224 / 255 * (red - gray) / 1.402
    u, v = ((plane[:, ::2] + plane[:, 1::2]) / 2 for plane in (u, v))
    chroma = np.dstack((v, u) if encoding == "nv21" else (u, v)).reshape(y.shape)
    if encoding in SEMI_PLANAR_ENCODINGS:
        return np.vstack([y, (chroma[::2] + chroma[1::2]) / 2])
    return np.dstack((chroma, y) if encoding in UYVY_ENCODINGS else (y, chroma))
