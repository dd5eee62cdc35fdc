"""Image messages in every encoding, valid and corrupt."""

import array
import struct
from functools import partial

import cv2
import numpy as np
import pytest
from sample_data import encode_samples, make_compressed_image_msg, make_image_msg, render_scene

from lcrst_tracker import Box, InputError, create_tracker
from lcrst_tracker.camera.encodings import ENCODINGS
from lcrst_tracker.io.messages.images import FrameDecoder, array_to_image_msg, image_msg_to_array
from lcrst_tracker.io.recordings.base import get_plain_message_type

THERMAL_ENCODINGS = {"mono16", "16UC1", "16SC1", "32FC1"}
ENCODINGS_MISSING_IN_OLD_CV_BRIDGE = {"uyvy", "yuyv", "yuv422_yuy2", "nv12", "nv21"}


def make_gradient_image(height=48, width=64):
    """Return three different channels, smooth enough to survive demosaicing and subsampling."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([40 + 3 * x, 220 - 3 * y, 128 + 80 * np.sin((x + y) / 15)]).astype(np.uint8)


def decode_message(message):
    return FrameDecoder().make_frame(message).image


def make_stream_frames(images):
    """Pass the arrays through one decoder, which keeps its value range between them."""
    decoder = FrameDecoder()
    return [
        decoder.make_frame(array_to_image_msg(get_plain_message_type, image, 0, ""))
        for image in images
    ]


@pytest.mark.parametrize(("padding", "big_endian"), [(0, False), (7, True), (3, False)])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_decodes_to_the_original_image(encoding, padding, big_endian):
    original = make_gradient_image()
    image = decode_message(make_image_msg(encoding, original, padding, big_endian))
    expected = original if image.ndim == 3 else cv2.cvtColor(original, cv2.COLOR_BGR2GRAY)
    assert (image.dtype, image.shape) == (np.uint8, expected.shape)
    if encoding in THERMAL_ENCODINGS:
        assert np.corrcoef(image.ravel(), expected.ravel())[0, 1] > 0.999
        assert np.ptp(image) > 200
    else:
        assert np.abs(image.astype(int) - expected).mean() < 2


@pytest.mark.parametrize(
    "encoding", sorted(ENCODINGS.keys() - THERMAL_ENCODINGS - ENCODINGS_MISSING_IN_OLD_CV_BRIDGE)
)
def test_decoding_agrees_with_cv_bridge(encoding):
    cv_bridge = pytest.importorskip("cv_bridge")
    from sensor_msgs.msg import Image

    fields = vars(make_image_msg(encoding, make_gradient_image()))
    fields.update(header=Image().header, data=array.array("B", fields["data"]))
    message = Image(**fields)
    image = decode_message(message)
    bridge = cv_bridge.CvBridge()
    if "UC" in encoding:  # cv_bridge has no color conversion for the generic encodings
        assert np.array_equal(image_msg_to_array(message), bridge.imgmsg_to_cv2(message))
    else:
        expected = bridge.imgmsg_to_cv2(message, "bgr8" if image.ndim == 3 else "mono8")
        assert np.abs(image.astype(int) - expected).max() <= 1


def test_tracking_result_is_independent_of_the_encoding():
    images, frame_boxes = render_scene(target_count=1, frame_count=12)
    (initial_box,) = frame_boxes[0]

    def track_boxes(make_message):
        decoder, tracker = FrameDecoder(), create_tracker()
        first_image, *later_images = (
            decoder.make_frame(make_message(image)).image for image in images
        )
        tracker.init(first_image, initial_box)
        return [tracker.update(image).box for image in later_images]

    message_factories = {
        encoding: partial(make_image_msg, encoding, padding=5, big_endian=True)
        for encoding in ENCODINGS
    } | {name: partial(make_compressed_image_msg, name) for name in ("jpeg", "png")}
    reference_boxes = track_boxes(partial(make_image_msg, "bgr8"))
    mean_ious = {
        name: np.mean(list(map(Box.iou, track_boxes(make_message), reference_boxes)))
        for name, make_message in message_factories.items()
    }
    assert {name: iou for name, iou in mean_ious.items() if iou <= 0.9} == {}


@pytest.mark.parametrize("encoding", ["bgr8", "rgb8", "mono8"])
def test_common_encodings_are_not_copied(encoding):
    message = make_image_msg(encoding, make_gradient_image(), padding=4)
    assert np.shares_memory(decode_message(message), np.frombuffer(message.data, np.uint8))


def test_random_shapes_and_paddings_round_trip():
    rng = np.random.default_rng(0)
    for _ in range(300):
        height, width = rng.integers(1, 40, 2)
        padding = rng.integers(9)
        image = rng.integers(0, 256, (height, width, 3), np.uint8)
        encoding = rng.choice(list(ENCODINGS))
        if ENCODINGS[encoding].chroma_subsampling != (1, 1):
            image = image.repeat(2, axis=0).repeat(2, axis=1)
        message = make_image_msg(encoding, image, padding, big_endian=rng.random() < 0.5)
        assert np.array_equal(image_msg_to_array(message), encode_samples(encoding, image))
        assert decode_message(message).shape[:2] == image.shape[:2]


def test_random_message_fields_give_an_image_or_an_input_error():
    rng = np.random.default_rng(1)
    rejected_count = 0
    for _ in range(1000):
        message = make_image_msg("mono8", make_gradient_image(2, 2))
        message.encoding, message.data = rng.choice(list(ENCODINGS)), rng.bytes(rng.integers(400))
        message.width, message.height, message.step = map(int, rng.integers(0, (7, 7, 40)))
        try:
            assert decode_message(message).shape[:2] == (message.height, message.width)
        except InputError:
            rejected_count += 1
    assert 100 < rejected_count < 900


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"encoding": "bgr24"}, "unknown image encoding 'bgr24'"),
        ({"data": bytes(100)}, "too short: 100 bytes"),
        ({"step": 64}, "step is 64"),
        ({"width": 0}, "empty"),
        ({"width": 50000, "height": 50000}, "too large"),
        ({"encoding": "nv12", "height": 47}, "must be even"),
    ],
)
def test_invalid_image_is_rejected_before_decoding(overrides, expected_message):
    message = make_image_msg("bgr8", make_gradient_image())
    vars(message).update(overrides)
    with pytest.raises(InputError, match=expected_message):
        FrameDecoder().make_frame(message)


def make_frames_with_hot_object():
    """Return two thermal frames without a hot object, then 30 with one in the first ten rows."""
    background = encode_samples("16UC1", make_gradient_image())
    with_hot_object = background.copy()
    with_hot_object[:10, :10] = 60000
    return make_stream_frames([background] * 2 + [with_hot_object] * 30)


def test_hot_object_changes_the_background_levels_only_gradually():
    backgrounds = np.array([frame.image[10:] for frame in make_frames_with_hot_object()], int)
    assert np.array_equal(backgrounds[0], backgrounds[1])
    assert np.abs(np.diff(backgrounds, axis=0)).max() <= 2


def test_frame_decodes_to_the_same_pixels_after_the_value_range_has_changed():
    frames = make_frames_with_hot_object()
    images = [frame.image for frame in frames]
    frames[0].release_image()
    assert np.array_equal(frames[0].image, images[0])


@pytest.mark.parametrize("shutter_value", [0.0, np.nan, 1e6])
def test_closed_shutter_in_the_first_frame_does_not_set_the_value_range(shutter_value):
    samples = encode_samples("32FC1", make_gradient_image())
    samples[0, :3] = np.nan, np.inf, -np.inf
    frames = make_stream_frames([np.full_like(samples, shutter_value), samples])
    _, second_image = (frame.image for frame in frames)
    assert np.ptp(second_image[1:]) > 190


def test_12_bit_color_in_16_bits_uses_the_full_8_bit_range():
    original = make_gradient_image()
    (frame,) = make_stream_frames([original.astype(np.uint16) * 16])
    assert np.abs(frame.image.astype(int) - original).max() <= 1


@pytest.mark.parametrize(
    ("format_text", "stored_encoding"),
    [
        ("jpeg", "bgr8"),
        ("jpg", "bgr8"),
        ("rgb8; jpeg compressed bgr8", "bgr8"),
        ("rgb8; png compressed rgb8", "rgb8"),
        ("bgra8; png compressed bgra8", "bgra8"),
        ("rgb16; png compressed bgr16", "bgr16"),
        ("bayer_grbg8; png compressed ", "bayer_grbg8"),
    ],
)
def test_compressed_formats_decode_to_the_original_image(format_text, stored_encoding):
    original = make_gradient_image()
    message = make_compressed_image_msg(format_text, encode_samples(stored_encoding, original))
    frame = FrameDecoder().make_frame(message)
    assert (frame.width, frame.height) == (64, 48)
    assert np.abs(frame.image.astype(int) - original).mean() < 2


@pytest.mark.parametrize("format_text", ["jpeg", "png"])
def test_oversized_compressed_image_is_rejected_from_its_header(format_text):
    message = make_compressed_image_msg(format_text, make_gradient_image())
    data = message.data = bytearray(message.data)
    if format_text == "png":
        struct.pack_into(">II", data, 16, 60000, 60000)
    else:
        start_of_frame = data.index(b"\xff\xc0")
        struct.pack_into(">HH", data, start_of_frame + 5, 60000, 60000)
    with pytest.raises(InputError, match="too large: 60000 x 60000"):
        FrameDecoder().make_frame(message)


@pytest.mark.parametrize("format_text", ["jpeg", "png"])
def test_truncated_compressed_image_is_rejected_at_any_length(format_text):
    message = make_compressed_image_msg(format_text, make_gradient_image())
    data = message.data
    for length in range(0, len(data) - 20, 37):
        message.data = data[:length]
        with pytest.raises(InputError, match=r"corrupt|neither"):
            decode_message(message)
