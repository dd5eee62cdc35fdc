"""`lcrst weights`, against an HTTP server that the tests start on loopback."""

import functools
import hashlib
import os
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from sample_data import format_roi, render_scene

from lcrst_tracker.inference import download

HEAD_FILE = "nanotrack_head.onnx"
OSNET_FILE = "osnet_x0_25_msmt17.onnx"
ALL_NETWORKS = ["nanotrackv3", "osnet", "yolox"]
TIMEOUT = 60  # seconds


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


@contextmanager
def serve_directory(directory, send_head_file=shutil.copyfileobj):
    """Yield the server's URL. `send_head_file(source, output)` sends the body of `HEAD_FILE`."""

    class RequestHandler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            """The server shares its stderr with the command."""

        def copyfile(self, source, output):
            send_file = send_head_file if self.path.endswith(HEAD_FILE) else shutil.copyfileobj
            send_file(source, output)

    handler = functools.partial(RequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        serve = functools.partial(server.serve_forever, poll_interval=0.01)
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def host_directory(data, tmp_path, monkeypatch):
    """The root of a loopback server that replaces each export's host: `<cache name>/<index>/`."""
    directory = tmp_path / "hosts"
    with serve_directory(directory) as url:
        networks = []
        for network in download.NETWORKS:
            last_directory = directory / network.cache_name / str(len(network.exports) - 1)
            copy_files(data / "peers" / network.cache_name, last_directory)
            exports = [
                export._replace(base_url=f"{url}/{network.cache_name}/{index}")
                for index, export in enumerate(network.exports)
            ]
            networks.append(network._replace(exports=tuple(exports)))
        monkeypatch.setattr(download, "NETWORKS", tuple(networks))
        yield directory


def copy_files(source_directory, output_directory):
    output_directory.mkdir(parents=True, exist_ok=True)
    for path in source_directory.glob("*.onnx"):
        shutil.copyfile(path, output_directory / path.name)


def publish_preferred_osnet(host_directory, monkeypatch, content):
    """Serve `content` as OSNet's first export, and make its checksum the expected one."""
    (host_directory / "osnet/0").mkdir()
    (host_directory / "osnet/0" / OSNET_FILE).write_bytes(content)
    *other_networks, osnet = download.NETWORKS
    file = download.WeightFile(OSNET_FILE, len(content), hashlib.sha256(content).hexdigest())
    exports = (osnet.exports[0]._replace(files=(file,)), osnet.exports[1])
    monkeypatch.setattr(download, "NETWORKS", (*other_networks, osnet._replace(exports=exports)))


def keep_only_osnet(monkeypatch):
    monkeypatch.setattr(download, "NETWORKS", download.NETWORKS[-1:])


def list_cache_entries(cache_directory):
    return sorted(path.name for path in cache_directory.glob("lcrst_tracker/*"))


def get_last_line(output):
    return output.splitlines()[-1]


def run_track_command(run_lcrst, *options, expected_status=0):
    _, boxes = render_scene()
    arguments = ["a walk", "--roi", format_roi(boxes[0][0]), "--out", "tracks.csv", "--overwrite"]
    return run_lcrst("track", *arguments, *options, expected_status=expected_status)


def assert_selected_tracker(run_lcrst, expected_name, *options):
    assert f" frames with {expected_name}." in run_track_command(run_lcrst, *options)
    assert f",{expected_name}," in Path("tracks.csv").read_text()


def test_mirror_with_only_nanotrack_makes_lcrst_nano_the_default(run_lcrst, data, cache_directory):
    assert_selected_tracker(run_lcrst, "lcrst")
    with serve_directory(data / "peers/nanotrackv3") as url:
        last_line = get_last_line(run_lcrst("weights", "--from", url))
        assert "Already installed" in run_lcrst("weights", "--from", url)
    assert all(text in last_line for text in ("selects lcrst-nano.", "YOLOX-Nano", "OSNet"))
    assert_selected_tracker(run_lcrst, "lcrst-nano")
    assert_selected_tracker(run_lcrst, "lcrst", "--tracker", "lcrst")


def test_all_networks_are_downloaded_once(run_lcrst, host_directory, cache_directory):
    output = run_lcrst("weights")
    assert output.count("Apache-2.0") == 2
    assert all(text in output for text in ("MIT", "MSMT17", "research", "/osnet/1/"))
    assert get_last_line(output) == "The default tracker, auto, now selects lcrst-reid."
    assert list_cache_entries(cache_directory) == ALL_NETWORKS
    shutil.rmtree(host_directory)
    assert run_lcrst("weights").count(f"Already installed in {cache_directory}") == 3


def test_failed_network_leaves_the_others_installed(run_lcrst, host_directory, cache_directory):
    shutil.rmtree(host_directory / "yolox")
    output = run_lcrst("weights", expected_status=1)
    assert "cannot install YOLOX-Nano" in output
    assert "lcrst-nano. lcrst-reid also needs the detector YOLOX-Nano, which is not" in output
    assert list_cache_entries(cache_directory) == ["nanotrackv3", "osnet"]


def test_first_osnet_export_is_preferred(run_lcrst, host_directory, cache_directory, monkeypatch):
    doc_string_field = b"\x32\x03hub"
    content = (host_directory / "osnet/1" / OSNET_FILE).read_bytes() + doc_string_field
    publish_preferred_osnet(host_directory, monkeypatch, content)
    keep_only_osnet(monkeypatch)
    assert "selects lcrst. NanoTrack v3 is missing" in get_last_line(run_lcrst("weights"))
    assert (cache_directory / "lcrst_tracker/osnet" / OSNET_FILE).read_bytes() == content
    assert "Already installed" in run_lcrst("weights")


@pytest.mark.parametrize("expected_cause", ["SHA-256", "wrong output"])
def test_second_osnet_export_replaces_an_invalid_first(
    run_lcrst, host_directory, cache_directory, monkeypatch, caplog, expected_cause
):
    valid_content = (host_directory / "osnet/1" / OSNET_FILE).read_bytes()
    publish_preferred_osnet(host_directory, monkeypatch, valid_content.replace(b"Relu", b"Tanh"))
    keep_only_osnet(monkeypatch)
    if expected_cause == "SHA-256":
        (host_directory / "osnet/0" / OSNET_FILE).write_bytes(b"<!DOCTYPE html>")
    run_lcrst("weights")
    assert expected_cause in caplog.text
    assert (cache_directory / "lcrst_tracker/osnet" / OSNET_FILE).read_bytes() == valid_content

    shutil.rmtree(cache_directory)
    shutil.rmtree(host_directory / "osnet/1")
    assert expected_cause in run_lcrst("weights", expected_status=1)
    assert list_cache_entries(cache_directory) == []


def test_mirror_may_have_the_second_osnet_export(run_lcrst, data, cache_directory, caplog):
    with serve_directory(data / "peers/osnet") as url:
        run_lcrst("weights", "--from", url)
    assert list_cache_entries(cache_directory) == ["osnet"]
    assert not caplog.text


def test_directory_is_searched_by_checksum(run_lcrst, data, cache_directory):
    assert "lcrst-reid" in get_last_line(run_lcrst("weights", "--from", data / "peers"))
    assert list_cache_entries(cache_directory) == ALL_NETWORKS


def test_search_ignores_names_link_loops_and_fifos(run_lcrst, data, cache_directory):
    directory = Path("usb/.hidden/models")
    directory.mkdir(parents=True)
    content = (data / "peers/osnet" / OSNET_FILE).read_bytes()
    (directory / "renamed.bin").write_bytes(content)
    Path("usb", OSNET_FILE).write_bytes(content[::-1])
    os.mkfifo("usb/yolox_nano.onnx")
    (directory / "parent_link").symlink_to("../..")
    (directory / "circular_link").symlink_to("circular_link")
    (directory / "dangling_link").symlink_to("missing")
    Path("linked").mkdir()
    Path("linked/usb").symlink_to("../usb")
    assert "renamed.bin" in run_lcrst("weights", "--from", "linked")
    assert (cache_directory / "lcrst_tracker/osnet" / OSNET_FILE).read_bytes() == content


def test_search_stops_at_the_entry_limit(run_lcrst, data, cache_directory, monkeypatch, caplog):
    monkeypatch.setattr(download, "MAX_DIRECTORY_ENTRY_COUNT", 2)
    copy_files(data / "peers/osnet", Path("tree/first/second"))
    run_lcrst("weights", "--from", "tree", expected_status=1)
    assert "stopped searching tree after 2 entries" in caplog.text


def test_directory_without_weights_fails_even_if_installed(run_lcrst, data, cache_directory):
    run_lcrst("weights", "--from", data / "peers/nanotrackv3")
    output = run_lcrst("weights", "--from", data / "peers/nanotrackv2", expected_status=1)
    assert "no file under" in output
    assert "No such file" in run_lcrst("weights", "--from", "missing_directory", expected_status=1)
    assert list_cache_entries(cache_directory) == ["nanotrackv3"]


def test_incomplete_network_is_not_installed(run_lcrst, data, cache_directory):
    copy_files(data / "peers/nanotrackv3", Path("usb"))
    Path("usb", HEAD_FILE).unlink()
    assert HEAD_FILE in run_lcrst("weights", "--from", "usb", expected_status=1)
    assert list_cache_entries(cache_directory) == []


def test_unwritable_cache_is_reported(run_lcrst, data, cache_directory):
    cache_directory.touch()
    output = run_lcrst("weights", "--from", data / "peers/osnet", expected_status=1)
    assert "cannot install OSNet" in output


def test_local_directory_repairs_a_corrupt_cache(run_lcrst, data, cache_directory):
    run_lcrst("weights", "--from", data / "peers/nanotrackv3")
    (head_path,) = cache_directory.rglob(HEAD_FILE)
    head_path.write_bytes(head_path.read_bytes()[:5000])
    assert "truncated" in run_track_command(run_lcrst, expected_status=1)
    run_lcrst("weights", "--from", data / "peers/nanotrackv3")
    assert_selected_tracker(run_lcrst, "lcrst-nano")


@pytest.mark.parametrize(
    "send_head_file",
    [
        pytest.param(lambda source, output: output.write(source.read(99_999)), id="truncated"),
        pytest.param(lambda source, output: output.write(source.read()[::-1]), id="wrong checksum"),
    ],
)
def test_invalid_download_writes_nothing(run_lcrst, data, cache_directory, send_head_file):
    with serve_directory(data / "peers/nanotrackv3", send_head_file) as url:
        assert HEAD_FILE in run_lcrst("weights", "--from", url, expected_status=1)
    assert not cache_directory.exists()


def test_file_missing_from_the_server_is_named(run_lcrst, data, cache_directory):
    with serve_directory(data / "peers/nanotrackv2") as url:
        assert "nanotrack_backbone.onnx" in run_lcrst("weights", "--from", url, expected_status=1)


def test_missing_source_directory_is_reported(run_lcrst, cache_directory):
    assert "No such file" in run_lcrst("weights", "--from", "missing_directory", expected_status=1)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_interrupted_download_writes_nothing(lcrst_command, data, cache_directory, signal_number):
    request_received, test_finished = threading.Event(), threading.Event()

    def stall_response(source, output):
        request_received.set()
        test_finished.wait(TIMEOUT)

    with serve_directory(data / "peers/nanotrackv3", stall_response) as url:
        process = subprocess.Popen([*lcrst_command, "weights", "--from", url])
        assert request_received.wait(TIMEOUT)
        process.send_signal(signal_number)
        assert process.wait(TIMEOUT) != 0
        test_finished.set()
    assert not cache_directory.exists()
