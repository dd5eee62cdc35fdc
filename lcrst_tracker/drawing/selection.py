"""A window for selecting boxes with the mouse. It uses Tk, as OpenCV may be headless."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Collection, Generator, Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..camera.frame import Frame
from ..core.box import Box, validate_roi
from ..core.errors import InputError
from .annotate import copy_as_bgr, draw_box

QUIT_KEY = "q"
ENTER_KEY = "return"
_UNDO_KEY = "backspace"
_ABSENT_KEY = "a"
_SKIP_KEY = "s"
_KEY_ALIASES = {"escape": QUIT_KEY, "kp_enter": ENTER_KEY, "delete": _UNDO_KEY}
_SELECTED_COLOR = (255, 200, 0)  # BGR
_MAX_CLICK_DISTANCE_PX = 3  # on the screen; a drag up to this length is an accidental click
_MIN_DISPLAY_WIDTH_PX = 640
_MAX_SCREEN_FRACTION = 0.85
_POLL_INTERVAL = 0.01  # seconds


class FrameLabel(NamedTuple):
    frame_number: int
    target_id: str
    box: Box | None  # None if the target is absent


class SelectionWindow:
    """Shows an image, scaled to suit the screen, above a status text."""

    def __init__(self, title: str) -> None:
        try:
            import tkinter
        except ImportError:
            raise InputError("a window needs Python's tkinter: install python3-tk") from None
        try:
            self._root = tkinter.Tk(className="lcrst")
        except tkinter.TclError as error:
            raise InputError(f"there is no display to draw boxes on ({error})") from None
        self._root.title(title)
        self._root.resizable(False, False)
        self._photo = tkinter.PhotoImage(master=self._root)
        self._canvas = tkinter.Canvas(self._root, highlightthickness=0, cursor="crosshair")
        self._canvas.create_image(0, 0, anchor="nw", image=self._photo)
        self._drag_rectangle = self._canvas.create_rectangle(0, 0, 0, 0, outline="#00c8ff", width=2)
        self._status = tkinter.Label(self._root, justify="left", padx=6, pady=4, wraplength=600)
        self._canvas.pack(anchor="w")
        self._status.pack(anchor="w")
        self._events: deque[Box | str] = deque()
        self._drag_start: tuple[int, int] | None = None  # screen pixels
        self._image_size = (0, 0)  # width, height
        self._display_size = (0, 0)
        self._canvas.bind("<ButtonPress-1>", self._on_button_press)
        self._canvas.bind("<B1-Motion>", self._on_mouse_move)
        self._canvas.bind("<ButtonRelease-1>", self._on_button_release)
        self._root.bind("<Key>", self._on_key)
        self._root.protocol("WM_DELETE_WINDOW", lambda: self._events.append(QUIT_KEY))

    def __enter__(self) -> SelectionWindow:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._root.destroy()

    @property
    def is_dragging(self) -> bool:
        return self._drag_start is not None

    def show_image(self, image: np.ndarray) -> None:
        """Display this (H, W, 3) BGR image."""
        height, width = image.shape[:2]
        screen_scale = min(
            self._root.winfo_screenwidth() / width, self._root.winfo_screenheight() / height
        )
        scale = min(max(_MIN_DISPLAY_WIDTH_PX / width, 1.0), _MAX_SCREEN_FRACTION * screen_scale)
        display_width, display_height = max(round(width * scale), 1), max(round(height * scale), 1)
        self._image_size = width, height
        self._display_size = display_width, display_height
        interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        scaled_image = cv2.resize(image, self._display_size, interpolation=interpolation)
        _, ppm_data = cv2.imencode(".ppm", scaled_image)
        self._photo.configure(data=ppm_data.tobytes())
        self._canvas.configure(width=display_width, height=display_height)

    def set_status_text(self, text: str) -> None:
        self._status.configure(text=text)

    def poll_event(self) -> Box | str | None:
        """Return the next dragged box in image pixels, or lower-case key name; None if neither."""
        self._root.update()
        return self._events.popleft() if self._events else None

    def prompt_for_boxes(
        self,
        image: np.ndarray,
        prompt: str,
        extra_keys: Collection[str] = (),
        single_box: bool = False,
    ) -> tuple[str, list[Box]]:
        """Collect boxes on `image`, and return the key that ended the selection and the boxes.

        Args:
            extra_keys: end the selection, as do `QUIT_KEY` and, once there is a box, `ENTER_KEY`.
            single_box: each drag replaces the previous box.
        """
        boxes: list[Box] = []
        error_text = ""
        while True:
            canvas = copy_as_bgr(image)
            for box in boxes:
                draw_box(canvas, box, _SELECTED_COLOR)
            self.show_image(canvas)
            self.set_status_text(f"{prompt}\n{error_text}")
            event = self._wait_for_event()
            error_text = ""
            if isinstance(event, Box):
                try:
                    box = validate_roi(event, *self._image_size)
                except InputError as error:
                    error_text = str(error)
                else:
                    boxes = [box] if single_box else [*boxes, box]
            elif event == QUIT_KEY or event in extra_keys or (event == ENTER_KEY and boxes):
                return event, boxes
            elif event == _UNDO_KEY and boxes:
                boxes.pop()

    def _wait_for_event(self) -> Box | str:
        """Tk's own event loop would delay Ctrl-C until the next event, so this polls."""
        while (event := self.poll_event()) is None:
            time.sleep(_POLL_INTERVAL)
        return event

    def _on_key(self, event: Any) -> None:
        key_name = event.keysym.lower()
        self._events.append(_KEY_ALIASES.get(key_name, key_name))

    def _on_button_press(self, event: Any) -> None:
        self._drag_start = event.x, event.y

    def _on_mouse_move(self, event: Any) -> None:
        if self._drag_start:
            self._canvas.coords(self._drag_rectangle, *self._drag_start, event.x, event.y)

    def _on_button_release(self, event: Any) -> None:
        start_x, start_y = self._drag_start or (event.x, event.y)
        self._drag_start = None
        self._canvas.coords(self._drag_rectangle, 0, 0, 0, 0)
        drag_width, drag_height = abs(event.x - start_x), abs(event.y - start_y)
        if max(drag_width, drag_height) <= _MAX_CLICK_DISTANCE_PX or not all(self._display_size):
            return
        image_width, image_height = self._image_size
        display_width, display_height = self._display_size
        scale_x, scale_y = image_width / display_width, image_height / display_height
        box = Box(
            x=min(start_x, event.x) * scale_x,
            y=min(start_y, event.y) * scale_y,
            width=drag_width * scale_x,
            height=drag_height * scale_y,
        )
        self._events.append(box.clip_to_image(image_width, image_height))


def select_boxes(image: np.ndarray, title: str = "lcrst track") -> list[Box]:
    """Return the boxes that the user drags on `image`. Raises `InputError` if they cancel."""
    with SelectionWindow(title) as window:
        key, boxes = window.prompt_for_boxes(
            image, "Drag a box around each target.   Enter: track   Backspace: undo   Q: cancel"
        )
    if key == QUIT_KEY:
        raise InputError("no target was selected")
    return boxes


def label_frames(
    frames: Iterable[tuple[int, Frame]],
    target_ids: Sequence[str],
    existing_labels: Collection[tuple[int, str]] = (),
) -> Generator[FrameLabel, None, None]:
    """Ask the user for each target's box in each frame, and yield those that are not skipped.

    Args:
        frames: (frame number, frame).
        existing_labels: the (frame number, target id) pairs not to ask for.
    """
    with SelectionWindow("lcrst label") as window:
        for frame_number, frame in frames:
            for target_id in target_ids:
                if (frame_number, target_id) in existing_labels:
                    continue
                prompt = (
                    f"Frame {frame_number}: drag a box around target {target_id}.\n"
                    "Enter: accept   A: absent   S: skip   Q: finish"
                )
                key, boxes = window.prompt_for_boxes(
                    frame.image, prompt, extra_keys=(_ABSENT_KEY, _SKIP_KEY), single_box=True
                )
                if key == QUIT_KEY:
                    return
                if key != _SKIP_KEY:
                    yield FrameLabel(
                        frame_number, target_id, boxes[0] if key == ENTER_KEY else None
                    )
