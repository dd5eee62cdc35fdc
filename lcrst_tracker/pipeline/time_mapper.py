"""Maps a camera's stamps, which may be zero, repeat or jump, to a monotonic time."""

from ..camera.frame import Frame
from ..camera.frozen_stream import compute_fingerprint
from ..core.errors import InputError, InvalidFrameError
from ..trackers.base import NOMINAL_PERIOD

NOMINAL_PERIOD_NS = round(NOMINAL_PERIOD * 1e9)
_MAX_PERIOD_NS = 400_000_000  # a longer step between stamps may be a clock jump
# A restarted recording is recognized by any of this many initial frames, as its first may be lost.
_INITIAL_FRAME_COUNT = 3
# This many consecutive frames with earlier stamps prove that the clock has jumped back.
_FRAMES_TO_CONFIRM_LARGE_JUMP = 2
_FRAMES_TO_CONFIRM_SMALL_JUMP = 3  # within `max_reorder`


class MonotonicTimeMapper:
    """All stamps and times are in nanoseconds. The first frame has time 0."""

    def __init__(self) -> None:
        self.last_stamp = 0  # the latest accepted stamp that was not zero
        self._time = 0
        self._period = NOMINAL_PERIOD_NS  # the last regular step
        self._out_of_order_stamps: list[int] = []  # rejected since the last accepted frame
        self._offset_before_jump: int | None = None  # stamp minus time
        self._initial_frames: list[Frame] = []
        self._last_frame: Frame | None = None

    def is_initial_frame(self, frame: Frame) -> bool:
        """Return whether `frame` has the stamp and pixels of a frame that began the stream."""
        initial_frames = [item for item in self._initial_frames if item.stamp == frame.stamp]
        if not initial_frames or self._last_frame is None:
            return False
        try:
            current, initial, previous = (
                compute_fingerprint(item.decode()).tobytes()
                for item in (frame, initial_frames[0], self._last_frame)
            )
        except InputError:
            return False
        # In a static scene, equal pixels would be no evidence of a restart.
        return current == initial and current != previous

    def map_frame(self, frame: Frame, max_reorder: float) -> int:
        """Return the time of the next frame.

        Args:
            max_reorder: seconds; a backward step up to this size may be a reordered frame.

        Raises:
            InvalidFrameError: for a backward step, until further frames confirm a clock jump.
        """
        if self._last_frame is not None:
            self._time += self._compute_time_step(frame.stamp, max_reorder)
        self.last_stamp = frame.stamp or self.last_stamp
        self._out_of_order_stamps = []
        self._last_frame = frame
        if len(self._initial_frames) < _INITIAL_FRAME_COUNT:
            self._initial_frames.append(frame)
        return self._time

    def _compute_time_step(self, stamp: int, max_reorder: float) -> int:
        step = stamp - self.last_stamp
        # A video's first stamp is 0, but a camera's first real stamp after zeros gives no step.
        follows_zero_stamps = self.last_stamp == 0 and self._time > 0
        if stamp == 0 or step == 0 or follows_zero_stamps:
            return NOMINAL_PERIOD_NS
        if 0 < step <= _MAX_PERIOD_NS:
            self._period = step
            return step

        offset = self.last_stamp - self._time
        if abs(step) > _MAX_PERIOD_NS and self._reverts_last_jump(stamp):
            self._offset_before_jump = offset
            return self._period
        if step > 0:
            # If the next stamp shows that this gap was false, no time will have passed.
            self._offset_before_jump = offset - step
            return step
        self._confirm_backward_jump(stamp, max_reorder)
        self._offset_before_jump = offset
        return stamp - self._out_of_order_stamps[0] + self._period

    def _reverts_last_jump(self, stamp: int) -> bool:
        if self._offset_before_jump is None:
            return False
        return abs(stamp - self._offset_before_jump - self._time) < _MAX_PERIOD_NS

    def _confirm_backward_jump(self, stamp: int, max_reorder: float) -> None:
        """Raise `InvalidFrameError` unless `stamp` completes a run of earlier stamps."""
        stamps, max_step = self._out_of_order_stamps, max(_MAX_PERIOD_NS, 2 * self._period)
        if stamps and not 0 < stamp - stamps[-1] <= max_step:
            stamps.clear()
        stamps.append(stamp)
        backward_step = self.last_stamp - stamp
        is_large = backward_step > max_reorder * 1e9
        required_count = (
            _FRAMES_TO_CONFIRM_LARGE_JUMP if is_large else _FRAMES_TO_CONFIRM_SMALL_JUMP
        )
        if len(stamps) < required_count:
            raise InvalidFrameError(
                f"the image is out of order: its stamp {stamp * 1e-9:.3f} is older than "
                f"the previous image's, {self.last_stamp * 1e-9:.3f}",
                stamp,
            )
