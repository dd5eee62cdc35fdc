"""Thread limits for the package's executables."""

import os


def use_one_thread() -> None:
    """Limit BLAS and OpenCV to one thread, unless the environment already sets a limit.

    The arrays are too small to gain from more threads, and idle workers spin on the robot's other
    cores. The libraries read these variables when they load, so call this before importing NumPy.
    """
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")
