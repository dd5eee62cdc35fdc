"""Detection of an image or depth stream that repeats its last frame."""

import numpy as np

from ..core.stream_status import StreamStatus

_SAMPLES_PER_SIDE = 48
# Two different frames have at least this fraction of equal bytes only if the sensor has no noise.
_NOISELESS_EQUAL_FRACTION = 0.9
# A driver that publishes faster than its sensor runs may repeat each frame up to this many times.
_MAX_DRIVER_REPEAT_COUNT = 3


def compute_fingerprint(values: np.ndarray) -> np.ndarray:
    """Return the bytes of a sparse grid of an (H, W) or (H, W, C) image, as a uint8 vector."""
    row_stride, column_stride = (max(side // _SAMPLES_PER_SIDE, 1) for side in values.shape[:2])
    # The transposed copy is about four times as fast, because its inner loop is not the channels.
    return np.frombuffer(values[::row_stride, ::column_stride].T.tobytes(), np.uint8)


class FrozenStreamDetector:
    """Tells a frozen sensor from a noiseless source and from a driver that repeats every frame."""

    def __init__(self) -> None:
        self._previous_fingerprint = np.zeros(0, np.uint8)
        self._previous_stamp = 0
        self._repeat_count = 0  # of the current frame
        self._previous_repeat_count = 0  # of the last frame that a driver may have repeated
        self._allowed_repeat_count = 0
        self._has_noise_evidence = False
        self._has_noiseless_evidence = False

    def classify_frame(self, values: np.ndarray, stamp: int) -> StreamStatus:
        """Compare the next (H, W) or (H, W, C) frame, with its `stamp`, to the previous one."""
        fingerprint, previous_fingerprint = compute_fingerprint(values), self._previous_fingerprint
        has_new_stamp = stamp != self._previous_stamp
        self._previous_fingerprint, self._previous_stamp = fingerprint, stamp
        if len(fingerprint) != len(previous_fingerprint):
            return StreamStatus.LIVE
        equal_count = int(np.count_nonzero(fingerprint == previous_fingerprint))
        if equal_count < len(fingerprint):
            self._record_changed_frame(equal_fraction=equal_count / len(fingerprint))
            return StreamStatus.LIVE

        self._repeat_count += 1
        if self._repeat_count <= self._allowed_repeat_count:
            return StreamStatus.LIVE
        if has_new_stamp and not self._has_noise_evidence:
            self._has_noiseless_evidence = True
        if self._has_noise_evidence and not self._has_noiseless_evidence:
            return StreamStatus.FROZEN
        return StreamStatus.STATIC

    def _record_changed_frame(self, equal_fraction: float) -> None:
        if 0 < self._repeat_count <= _MAX_DRIVER_REPEAT_COUNT:
            # One run of repeats may be a short freeze, so it takes two to allow that many.
            confirmed_count = min(self._repeat_count, self._previous_repeat_count)
            self._allowed_repeat_count = max(self._allowed_repeat_count, confirmed_count)
            self._previous_repeat_count = self._repeat_count
        self._repeat_count = 0
        if equal_fraction < _NOISELESS_EQUAL_FRACTION:
            self._has_noise_evidence = True
        else:
            self._has_noiseless_evidence = True
