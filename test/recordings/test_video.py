"""Video sources, with the ffmpeg executable as the oracle."""

import shutil
import struct
import subprocess

import numpy as np
import pytest
from sample_data import render_scene

from lcrst_tracker.io.recordings.source import open_source

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
IMAGES = np.array(render_scene(frame_count=60)[0])


def run_ffmpeg(arguments, stdin_data=b"", executable="ffmpeg"):
    command = [executable, "-v", "quiet", *arguments.split()]
    return subprocess.run(command, input=stdin_data, capture_output=True, check=True).stdout


@pytest.fixture
def clip_path(tmp_path, monkeypatch):
    """`IMAGES` as clip.mp4 in the working directory, with a keyframe every 10 frames."""
    monkeypatch.chdir(tmp_path)
    input_options = "-f rawvideo -pix_fmt bgr24 -s 192x144 -r 30 -i -"
    run_ffmpeg(f"{input_options} -pix_fmt yuv420p -g 10 clip.mp4", IMAGES.tobytes())
    return tmp_path / "clip.mp4"


def read_and_compare_with_ffmpeg(file_name):
    """Assert that the pixels equal ffmpeg's; return the frames by number, and the warnings."""
    source = open_source(file_name)
    frames = dict(source.iter_frames())
    pixels = np.array([frame.image for frame in frames.values()]).ravel()
    expected_data = run_ffmpeg(f"-i {file_name} -vsync 0 -f rawvideo -pix_fmt bgr24 -")
    assert np.abs(pixels.astype(int) - np.frombuffer(expected_data, np.uint8)).mean() < 2
    return frames, source.warnings


@pytest.mark.parametrize(
    "matrix", [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, -1), (-1, 0, 0, 1), (0, 1, 1, 0)]
)
def test_display_matrix_is_applied(clip_path, matrix):
    data = bytearray(clip_path.read_bytes())
    a, b, c, d = np.multiply(matrix, 2**16)  # 16.16 fixed point
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)
    clip_path.write_bytes(data)
    frames, _ = read_and_compare_with_ffmpeg("clip.mp4")
    assert frames[1].width == (192 if a else 144)


def test_frames_after_a_damaged_packet_keep_their_numbers(clip_path):
    probe_output = run_ffmpeg("-show_entries packet=pos -of csv=p=0 clip.mp4", executable="ffprobe")
    packet_offset = int(probe_output.split()[28].strip(b","))
    data = bytearray(clip_path.read_bytes())
    data[packet_offset : packet_offset + 16] = bytes(16)
    clip_path.write_bytes(data)
    frames, warnings = read_and_compare_with_ffmpeg("clip.mp4")
    assert 45 < len(frames) < 60
    assert "cannot be decoded" in warnings[0]
    for frame_number in range(41, 61):
        differences = np.abs(IMAGES.astype(int) - frames[frame_number].image).sum(axis=(1, 2, 3))
        assert differences.argmin() == frame_number - 1


@pytest.mark.usefixtures("clip_path")
def test_many_audio_packets_between_frames_do_not_end_the_video():
    run_ffmpeg("-f lavfi -i anullsrc=r=8000:cl=mono:d=2,asetnsamples=1 -c:a pcm_u8 audio.nut")
    run_ffmpeg("-i clip.mp4 -c:v mjpeg -vf setpts=PTS*30 -r 1 -frames:v 3 video.nut")
    run_ffmpeg("-i video.nut -i audio.nut -c copy muxed.mkv")
    frames, warnings = read_and_compare_with_ffmpeg("muxed.mkv")
    assert (list(frames), warnings) == ([1, 2, 3], [])


@pytest.mark.usefixtures("clip_path")
def test_video_trimmed_by_an_edit_list_gives_no_warning():
    run_ffmpeg("-ss 0.6 -i clip.mp4 -c copy trimmed.mp4")
    frames, warnings = read_and_compare_with_ffmpeg("trimmed.mp4")
    assert (list(frames), warnings) == (list(range(1, 43)), [])
