"""Fixtures: a ROS test harness, and a virtual screen with a mouse and a keyboard."""

import os
import shutil
import subprocess
import time

import pytest

_TIMEOUT = 60.0  # seconds
_POLL_INTERVAL = 0.05  # seconds


@pytest.fixture
def harness():
    # Imported here, because the import skips without ROS and some tests here do not need it.
    from ros_harness import RosTestHarness

    with RosTestHarness() as harness:
        yield harness


class VirtualScreen:
    """An Xvfb display without a window manager, so windows are at its top-left corner."""

    def __init__(self, display):
        self.env = {"DISPLAY": display}

    def run_xdotool(self, *arguments):
        """Run xdotool on this display and return its output."""
        command = ["xdotool", *map(str, arguments)]
        env = os.environ | self.env
        result = subprocess.run(command, env=env, capture_output=True, timeout=_TIMEOUT)
        return result.stdout.decode()

    def is_window_shown(self, title, width=640):
        """Return whether the window `title` is visible and `width` pixels wide."""
        geometry = self.run_xdotool("search", "--onlyvisible", "--name", title, "getwindowgeometry")
        return f"Geometry: {width}x" in geometry

    def focus_window(self, title, width=640):
        """Wait until the window `title` shows an image `width` pixels wide, and focus it."""
        deadline = time.monotonic() + _TIMEOUT
        while not self.is_window_shown(title, width):
            assert time.monotonic() < deadline, f"no window called {title!r} appeared"
            time.sleep(_POLL_INTERVAL)
        self.run_xdotool("mousemove", 5, 5, "search", "--name", title, "windowfocus", "--sync")

    def press_key(self, key):
        self.run_xdotool("key", key)

    def press_mouse(self, x, y):
        self.run_xdotool("mousemove", x, y, "mousedown", 1)

    def release_mouse(self, x, y):
        self.run_xdotool("mousemove", x, y, "mouseup", 1)

    def drag_mouse(self, start_x, start_y, end_x, end_y):
        self.press_mouse(start_x, start_y)
        self.release_mouse(end_x, end_y)


@pytest.fixture(scope="session")
def screen():
    pytest.importorskip("tkinter")
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x1024x24"]
    command += ["-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield VirtualScreen(f":{server.stdout.readline().strip()}")
        server.terminate()
