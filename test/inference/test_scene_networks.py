"""YOLOX-Nano and OSNet on labelled people, and on other exports and invalid files."""

import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

from lcrst_tracker import InputError
from lcrst_tracker.core.box import Box
from lcrst_tracker.inference.loading import load_osnet, load_yolox
from lcrst_tracker.inference.output_checks import (
    check_nanotrack_output,
    check_osnet_output,
    check_yolox_output,
)
from lcrst_tracker.inference.protobuf import (
    get_bytes,
    parse_message,
    parse_nested_message,
    serialize_message,
)
from lcrst_tracker.inference.runtime import resolve_runtime

UNOCCLUDED_IDS = (2, 4, 5, 7)  # in both frames
FRAME_NUMBERS = (1, 11)
FIXED_BATCH_SIZE = 16


@pytest.fixture(scope="module")
def labelled_frames(data):
    """The image and the true boxes of `UNOCCLUDED_IDS`, for each of `FRAME_NUMBERS`."""
    directory = data / "crowds/mot15_TUD-Stadtmitte"
    rows = np.loadtxt(directory / "everyone.mot", delimiter=",").tolist()
    boxes = {(row[0], row[1]): Box(*row[2:6]) for row in rows}
    capture = cv2.VideoCapture(str(directory / "video.mp4"))
    images = [capture.read()[1] for _ in range(max(FRAME_NUMBERS))]
    capture.release()
    return [
        (images[number - 1], [boxes[number, person_id] for person_id in UNOCCLUDED_IDS])
        for number in FRAME_NUMBERS
    ]


@pytest.fixture(params=["opencv", "onnxruntime"])
def runtime(request):
    if request.param == "onnxruntime":
        pytest.importorskip("onnxruntime")
    return request.param


def detect_objects(data, image, runtime="auto"):
    return load_yolox(str(data / "peers/yolox"), runtime).detect_objects(image)


def extract_embeddings(data, image, boxes, runtime="auto"):
    return load_osnet(str(data / "peers/osnet"), runtime).extract_embeddings(image, boxes)


def assert_people_detected(detections, true_boxes):
    person_boxes = [item.box for item in detections if item.label == "person" and item.score > 0.5]
    for true_box in true_boxes:
        assert max(box.iou(true_box) for box in person_boxes) > 0.6, true_box


def make_reversed_channel_view(image):
    """Return the same BGR pixels, as a view of RGB memory."""
    return np.ascontiguousarray(image[..., ::-1])[..., ::-1]


def fix_batch_size(model_bytes, shape_storage):
    """Rewrite OSNet as an export with `FIXED_BATCH_SIZE`. The field numbers are onnx.proto's."""

    def declare_tensor(name, shape):
        dimensions = [(1, serialize_message([(1, size)])) for size in shape]
        tensor_type = serialize_message([(1, 1), (2, serialize_message(dimensions))])
        return serialize_message([(1, name), (2, serialize_message([(1, tensor_type)]))])

    shape_data = {
        "raw_data": (9, np.array([FIXED_BATCH_SIZE, -1], "<i8").tobytes()),
        "int64_data": (7, bytes([FIXED_BATCH_SIZE]) + b"\xff" * 9 + b"\x01"),  # packed varints
    }[shape_storage]
    model = parse_message(model_bytes)
    graph = []
    for number, value in parse_nested_message(model, 7):
        if number == 1 and get_bytes(node := parse_message(value), 4) == b"Reshape":
            inputs = [(1, get_bytes(node, 1)), (1, b"fixed_shape")]
            graph.append(
                (1, serialize_message([*inputs, (2, get_bytes(node, 2)), (4, b"Reshape")]))
            )
        elif number not in (11, 12):
            graph.append((number, value))
    graph += [
        (5, serialize_message([(1, 2), (2, 7), (8, b"fixed_shape"), shape_data])),
        (11, declare_tensor(b"input", (FIXED_BATCH_SIZE, 3, 256, 128))),
        (11, declare_tensor(b"fc.0.bias", (512,))),  # a weight that is also declared as an input
        (12, declare_tensor(b"features", (FIXED_BATCH_SIZE, 512))),
    ]
    other_fields = [field for field in model if field[0] != 7]
    return serialize_message([*other_fields, (7, serialize_message(graph))])


@pytest.mark.parametrize(
    ("left", "top", "width", "height"),
    [(0, 0, 640, 480), (0, 0, 640, 360), (0, 70, 640, 271), (160, 0, 480, 480), (335, 0, 205, 480)],
)
def test_yolox_finds_people_at_any_aspect_ratio(data, labelled_frames, left, top, width, height):
    image, boxes = labelled_frames[0]
    shifted_boxes = [box._replace(x=box.x - left, y=box.y - top) for box in boxes]
    visible_boxes = [box for box in shifted_boxes if 0 < box.center[0] < width]
    assert len(visible_boxes) >= 2
    detections = detect_objects(data, image[top : top + height, left : left + width])
    assert_people_detected(detections, visible_boxes)


def test_yolox_finds_people_in_gray(data, labelled_frames):
    image, boxes = labelled_frames[0]
    assert_people_detected(detect_objects(data, cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)), boxes)


def test_yolox_finds_nothing_in_a_uniform_image(data):
    assert detect_objects(data, np.full((480, 640, 3), 114, np.uint8)) == []


def test_reversed_channel_view_gives_the_same_outputs(data, labelled_frames):
    image, boxes = labelled_frames[0]
    view = make_reversed_channel_view(image)
    assert detect_objects(data, view) == detect_objects(data, image)
    expected = extract_embeddings(data, image, boxes)
    np.testing.assert_array_equal(extract_embeddings(data, view, boxes), expected)


def test_osnet_separates_the_same_person_from_others(data, labelled_frames):
    first, second = (extract_embeddings(data, *frame) for frame in labelled_frames)
    np.testing.assert_allclose(np.linalg.norm(first, axis=1), 1, atol=1e-4)
    cosines = first @ second.T
    is_same_person = np.eye(len(UNOCCLUDED_IDS), dtype=bool)
    assert cosines[is_same_person].min() > cosines[~is_same_person].max()
    assert cosines[is_same_person].mean() > cosines[~is_same_person].mean() + 0.2


def test_opencv_and_onnx_runtime_agree(data, labelled_frames):
    pytest.importorskip("onnxruntime")
    image, boxes = labelled_frames[0]
    detections = [detect_objects(data, image, runtime) for runtime in ("opencv", "onnxruntime")]
    for first, second in zip(*detections, strict=True):
        assert first.label == second.label
        assert first.score == pytest.approx(second.score, abs=1e-3)
        assert first.box == pytest.approx(second.box, abs=0.05)
    expected = extract_embeddings(data, image, boxes, "onnxruntime")
    np.testing.assert_allclose(
        extract_embeddings(data, image, boxes, "opencv"), expected, atol=1e-4
    )


@pytest.mark.parametrize("shape_storage", ["raw_data", "int64_data"])
def test_osnet_loads_with_a_fixed_batch_size(
    data, labelled_frames, tmp_path, runtime, shape_storage
):
    model_bytes = (data / "peers/osnet/osnet_x0_25_msmt17.onnx").read_bytes()
    (tmp_path / "osnet.onnx").write_bytes(fix_batch_size(model_bytes, shape_storage))
    embeddings = load_osnet(str(tmp_path), runtime).extract_embeddings(*labelled_frames[0])
    expected = extract_embeddings(data, *labelled_frames[0], runtime)
    np.testing.assert_allclose(embeddings, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("directory_name", "check_output"),
    [
        ("nanotrackv3", check_nanotrack_output),
        ("yolox", check_yolox_output),
        ("osnet", check_osnet_output),
    ],
)
def test_output_check_detects_a_changed_network(data, tmp_path, directory_name, check_output):
    paths = sorted((data / "peers" / directory_name).glob("*.onnx"))
    runtime = resolve_runtime("auto")
    check_output(paths, runtime)
    changed_path = tmp_path / paths[0].name
    add_op_type, mul_op_type = b"\x22\x03Add", b"\x22\x03Mul"
    changed_path.write_bytes(paths[0].read_bytes().replace(add_op_type, mul_op_type))
    with pytest.raises(InputError, match="wrong output"):
        check_output([changed_path, *paths[1:]], runtime)


@pytest.mark.parametrize(("name", "load_network"), [("yolox", load_yolox), ("osnet", load_osnet)])
def test_invalid_file_is_rejected_by_name(data, tmp_path, name, load_network):
    other_network = (data / "peers/nanotrackv3/nanotrack_backbone.onnx").read_bytes()
    for content in (b"", b"<!DOCTYPE html>", other_network[:9999], other_network):
        (tmp_path / f"{name}.onnx").write_bytes(content)
        with pytest.raises(InputError, match=f"{name}.onnx"):
            load_network(str(tmp_path), "auto")


def test_auto_selects_opencv_if_onnx_runtime_cannot_be_imported(tmp_path, pytestconfig):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('built for another NumPy')")
    script = (
        "from lcrst_tracker.inference.runtime import resolve_runtime;"
        "print(resolve_runtime('auto')); resolve_runtime('onnxruntime')"
    )
    search_path = os.pathsep.join([str(tmp_path), str(pytestconfig.rootpath), *sys.path])
    environment = {**os.environ, "PYTHONPATH": search_path}
    command = [sys.executable, "-c", script]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert process.stdout == "opencv\n"
    assert "cannot be imported: built for another NumPy" in process.stderr
