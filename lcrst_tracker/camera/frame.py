"""One image from a camera, a file or a bag."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..core.errors import InputError
from ..core.limits import check_image_size


@dataclass(eq=False)
class Frame:
    """An image and its header. The pixels are decoded on first access."""

    decode: Callable[[], np.ndarray]  # returns uint8 (H, W) or BGR (H, W, 3); may raise InputError
    width: int
    height: int
    nbytes: int  # memory that `decode` references, such as the message's buffer
    stamp: int = 0  # nanoseconds
    frame_id: str = ""
    _image: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def from_image(cls, image: np.ndarray, stamp: int = 0, frame_id: str = "") -> Frame:
        """Wrap a decoded `image` without copying it. `stamp` is in nanoseconds."""
        return cls(lambda: image, image.shape[1], image.shape[0], image.nbytes, stamp, frame_id)

    @property
    def image(self) -> np.ndarray:
        """The pixels. They may be a read-only view of the message's buffer."""
        image = self._image
        if image is None:
            image = self._image = self.decode()
        return image

    @property
    def seconds(self) -> float:
        """The stamp in seconds."""
        return self.stamp * 1e-9

    def release_image(self) -> None:
        """Drop the decoded pixels, so that the frame uses only `nbytes` of memory."""
        self._image = None


def validate_image(image: np.ndarray) -> tuple[int, int]:
    """Return (width, height), or raise `InputError` for an unsupported type, shape or size."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"an image is a NumPy array, not {type(image).__name__}")
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)):
        raise InputError(
            f"an image is uint8, (H, W) gray or (H, W, 3) BGR, not {image.dtype} {image.shape}"
        )
    height, width = image.shape[:2]
    check_image_size(width, height)
    return width, height
