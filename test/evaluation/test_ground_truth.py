import numpy as np
import pytest

from lcrst_tracker import Box, InputError
from lcrst_tracker.evaluation.ground_truth.alignment import align_ground_truths
from lcrst_tracker.evaluation.ground_truth.reader import read_ground_truth
from lcrst_tracker.evaluation.ground_truth.writer import GroundTruthWriter, prepare_for_append

BOX = Box(100, 50, 20, 30)
MOT_TEXT = "1,7,101,51,20,30,1,1,0.8\n2,7,101,51,20,30,1,1,0.05\n1,8,5,5,9,9,0,7,1"
VOT_MASK = "m99,48,22,40," + ",".join(map(str, [2 * 22 + 1, *[20, 2] * 30]))


@pytest.fixture
def read_text(tmp_path):
    """A function that writes a text to a file and reads it as ground truth."""

    def write_and_read(text, file_name="truth.txt", format_name=None):
        (tmp_path / file_name).write_bytes(text.encode())
        return read_ground_truth(tmp_path / file_name, format_name)

    return write_and_read


def format_in_random_dialect(rng, boxes, has_frame_column):
    delimiter = rng.choice([",", ", ", "\t", " ", "   ", ";", "; "])
    decimal_mark = "," if "," not in delimiter and rng.random() < 0.5 else "."
    quote = '"' if delimiter in ",;\t" and rng.random() < 0.3 else ""
    header, value_rows = ["X", "Y", "Width", "Height"], boxes
    if has_frame_column:
        header = ["frame", *header]
        value_rows = [[number, *box] for number, box in enumerate(boxes, 1)]
    rows = [[f"{value:g}".replace(".", decimal_mark) for value in row] for row in value_rows]
    if rng.random() < 0.5:
        rows.insert(0, header)
    line_end = rng.choice(["", delimiter])
    lines = [delimiter.join(quote + cell + quote for cell in row) + line_end for row in rows]
    for _ in range(rng.integers(3)):
        lines.insert(rng.integers(len(lines) + 1), rng.choice(["", "  ", "# checked"]))
    if rng.random() < 0.3:
        lines.insert(0, "Run 7, in the yard")
    return rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n", "\r"]).join(lines)


def align_truth(truth, frame_count, warnings, stamps_by_frame=None):
    return align_ground_truths([truth], frame_count, lambda: stamps_by_frame, warnings.append)


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("groundtruth_rect.txt", "101,51,20,30\n0,0,0,0"),
        ("person1.txt", "101\t51\t20\t30\r\nNaN,NaN,NaN,NaN\r\n"),
        ("gt.txt", "101,51,120,80\nNaN,NaN,NaN,NaN"),
        ("gt.txt", "101,51,20,30\n-1,-1,-1,-1"),
        ("groundtruth.txt", "110,50,120,60,110,80,100,70\nnan,nan,nan,nan,nan,nan,nan,nan"),
        ("groundtruth_rect.txt", "1,100,50,20,30,0.0\n2,100,50,20,30,1"),
        ("a.csv", "frame,x,y,w,h\n0,100,50,20,30\n1,,,,"),
        (
            "a.csv",
            "Frame;Visible;Height (px);Width (px);Left;Top\n1;TRUE;30;20;100;50\n2;FALSE;3;2;1;5",
        ),
        ("a.csv", "frame,cx,cy,w,h\n2,0,0,0,0\n1,110,65,20,30"),
        ("a.csv", "# frame xmin ymin xmax ymax\n1 100 50 120 80\n2 0 0 0 0"),
    ],
)
def test_each_column_layout_gives_the_same_box_and_absence(read_text, file_name, text):
    assert read_text(text, file_name).boxes_by_target == {"": {1: BOX, 2: None}}


@pytest.mark.parametrize(
    "texts_by_file",
    [
        {"groundtruth.txt": "101,51,20,30\n101,51,20,30", "out_of_view.txt": "0,1"},
        {"groundtruth.txt": "101,51,20,30\n9,9,9,9", "full_occlusion.txt": "\ufeff0, 1\r\n"},
        {"groundtruth.txt": "101,51,20,30\n9,9,9,9", "absence.label": "0\n1\n"},
        {
            "groundtruth.txt": "101,51,20,30\n9,9,9,9",
            "absence.label": "0\n0",
            "cover.label": "8\n0",
        },
        {"groundtruth.txt": "100,50,20,30\n0", "sequence": ""},
        {"groundtruth.txt": "100,50,120,55,110,80\nnan,nan,nan,nan", "sequence": ""},
        {"groundtruth.txt": VOT_MASK + "\nm0,0,0,0,0"},
        {"gt.txt": MOT_TEXT},
        {"gt.txt": MOT_TEXT.replace("101,51", "100,50"), "labels.txt": "person"},
        {"gt.txt": "1,7,101,51,20,30,1,-1,-1,-1\n2,9,1,1,5,5,0,-1,-1,-1"},
        {"gt.txt": "1,7,101,51,20,30,1,1,\n2,9,1,1,5,5,0,1,"},
        {"gt.txt": "1,7,101,51,20,30,1\n2,9,1,1,5,5,0"},
    ],
)
def test_each_dataset_format_gives_the_same_box_and_absence(tmp_path, texts_by_file):
    for file_name, text in texts_by_file.items():
        (tmp_path / file_name).write_bytes(text.encode())
    truth = read_ground_truth(tmp_path / next(iter(texts_by_file)))
    assert list(truth.boxes_by_target.values()) == [{1: BOX, 2: None}]


def test_the_csv_dialect_does_not_change_the_boxes(read_text):
    rng = np.random.default_rng(0)
    for _ in range(300):
        shape = rng.integers(1, 9), 4
        boxes = rng.integers([400, 400, 16, 16], [4000, 4000, 400, 400], shape) / 4
        has_frame_column = rng.random() < 0.5
        text = format_in_random_dialect(rng, boxes, has_frame_column)
        (actual,) = read_text(text).boxes_by_target.values()
        origin = 0 if has_frame_column else 1
        assert np.array_equal(list(actual.values()), boxes - [origin, origin, 0, 0]), text


def test_corrupt_text_gives_valid_boxes_or_an_error_that_names_the_file(read_text):
    rng = np.random.default_rng(1)
    header, body = "frame,id,x,y,w,h\n", "1,a,100,50,20,30\n2,a,101,50,20,30\n3,b,1,2,3,4\n"
    for _ in range(400):
        characters = list(rng.choice([header + body, body]))
        for index in rng.integers(len(characters), size=rng.integers(1, 6)):
            characters[index] = rng.choice([*',;\t \n"#.-e9x\0', "", "nan", "1e999", "9" * 40])
        try:
            truth = read_text("".join(characters))
        except InputError as error:
            assert "truth.txt" in str(error)
            continue
        for boxes in truth.boxes_by_target.values():
            for box in filter(None, boxes.values()):
                assert np.isfinite(box).all() and min(box.width, box.height) > 0


@pytest.mark.parametrize(
    ("text", "expected_cause"),
    [
        ("l01,51,20,30\n101,51,20,30", "line 1: 'l01' is not a number"),
        ("101,51,20\n101,51,20,30", "line 1: too few values for a box: 3"),
        ("101,51,20,30\n\n101,51,20", "line 3: line 1 has 4 values, but this has 3"),
        ("#DIV/0!,51,20,30\n101,51,20,30", "line 1: a row of numbers starts with #"),
        (
            "frame,id,x,y,w,h\n1,cup,1,1,9,9\n2,Cup,1,1,9,9",
            "line 3: the ids 'Cup' and 'cup' differ only in spelling",
        ),
        ("frame,state,x,y,w,h\n1,seen,1,1,9,9", "line 2: unknown state"),
        ("101,51,20,30\n,,,\n101,51,20,30", "line 2: the row is empty"),
        ("101,51,NaN,30", "line 1: the box 101,51,nan,30 has a missing or infinite value"),
        ("101,51,-20,30", "line 1: the box has a negative size"),
        ("10,10,40,40", "line 1: every row can be x,y,w,h or x1,y1,x2,y2"),
        ("1,234;51;20;30", "line 1: '1,234' has decimals or thousands"),
        ("1,7,100,50,20,30", "line 1: '30' is not 0 or 1"),
        ("1,2,3,4,5,6,7", "line 1: 7 columns"),
        ("1,100,50,20,30\n1,200,50,20,30", "line 2: this frame already has another box"),
        ("n,x,y,w,h\n1,100,50,20,30", "unknown first column 'n'"),
        ("# timestamp tx ty tz qx qy qz qw\n1.5 1 2 3 0 0 0 1", "do not define a box"),
        ("0,0,0,0", "never present"),
        ("", "no rows"),
    ],
)
def test_an_ambiguous_file_is_rejected_with_the_line_and_cause(read_text, text, expected_cause):
    with pytest.raises(InputError, match=f"truth.txt.*{expected_cause}"):
        read_text(text)


@pytest.mark.parametrize(
    ("format_name", "expected_box"),
    [("otb", (9, 9, 40, 40)), ("tld", (9, 9, 31, 31)), ("xywh", (10, 10, 40, 40))],
)
def test_the_format_name_resolves_four_unnamed_columns(read_text, format_name, expected_box):
    assert read_text("10,10,40,40", format_name=format_name).boxes_by_target[""][1] == expected_box


@pytest.mark.parametrize("format_name", ["mot", "tlp"])
def test_a_format_with_more_columns_than_the_file_is_rejected(read_text, format_name):
    with pytest.raises(InputError, match=r"line 1: .* 6 columns, not 4"):
        read_text("10,10,40,40", format_name=format_name)


def test_a_mask_gives_the_bounding_box_of_its_pixels(read_text):
    rng = np.random.default_rng(0)
    for _ in range(50):
        mask = rng.random((9, 7)) < rng.choice([0.03, 0.3])
        mask[4, 3] = True
        run_boundaries = np.flatnonzero(np.diff(mask.ravel(), prepend=False, append=False))
        run_lengths = ",".join(map(str, np.diff(run_boundaries, prepend=0)))
        top, left = np.argwhere(mask).min(axis=0)
        bottom, right = np.argwhere(mask).max(axis=0) + 1
        box = read_text(f"m10,20,7,9,{run_lengths}").boxes_by_target[""][1]
        assert box == (10 + left, 20 + top, right - left, bottom - top)


def test_a_row_with_an_invalid_box_is_skipped_with_a_warning(read_text):
    truth = read_text("101,51,20,30\n" * 2 + "101,51,20,-9\n101,51,20,30")
    assert truth.boxes_by_target == {"": {1: BOX, 2: BOX, 4: BOX}}
    assert "line 3: the box has a negative size" in truth.warnings[0]


def test_written_ground_truth_reads_back_and_ids_are_not_formulas(tmp_path):
    path = tmp_path / "truth.csv"
    target_ids = ["=1+1", "'tis", 'a "b", c; d; e; f', "007", "-2", "#3", "é"]
    with GroundTruthWriter(path) as writer:
        for target_id in target_ids:
            writer.write_box(1, target_id, BOX)
            writer.write_box(31, target_id, None)
    assert ",=" not in path.read_text(encoding="utf-8")
    expected = {target_id: {1: BOX, 31: None} for target_id in target_ids}
    assert read_ground_truth(path).boxes_by_target == expected


def test_a_file_can_be_appended_to_after_a_spreadsheet_has_saved_it(tmp_path):
    path = tmp_path / "truth.csv"
    path.write_bytes("\ufeffid;frame;x;y;width;height\r\ncup;31;100,0;50;20;30".encode())
    assert prepare_for_append(path) == {(31, "cup")}
    with GroundTruthWriter(path, append=True) as writer:
        writer.write_box(1, "cup", None)
    assert read_ground_truth(path).boxes_by_target == {"cup": {1: None, 31: BOX}}


@pytest.mark.parametrize("stamp", ["1700000000.081", "1700000000080000000"])
def test_a_stamp_matches_the_nearest_frame(read_text, stamp):
    stamps_by_frame = {index + 1: 1700000000 * 10**9 + index * 40_000_000 for index in range(8)}
    truth, warnings = read_text(f"{stamp},100,50,20,30\n1700000009,1,1,9,9"), []
    assert align_truth(truth, 8, warnings, stamps_by_frame) == {3: {"": BOX}}
    assert warnings == ["1 of the 2 stamps in truth.txt match no frame"]


def test_stamps_of_another_clock_are_rejected(read_text):
    truth = read_text("1700000000.081,100,50,20,30")
    with pytest.raises(InputError, match=r"no stamp in truth\.txt"):
        align_truth(truth, 8, [], {1: 0, 2: 40_000_000})


def test_david_starts_at_frame_300_only_in_the_full_release(data):
    truth, warnings = read_ground_truth(data / "short/David/groundtruth_rect.txt"), []
    full_release, trimmed = align_truth(truth, 770, warnings), align_truth(truth, 471, warnings)
    assert full_release[300] == trimmed[1] == {"": (128, 79, 64, 78)}
    assert (min(full_release), warnings) == (300, [])
