"""Real write failures, as on a full disk."""

import resource
from contextlib import contextmanager


@contextmanager
def limit_file_size(max_bytes):
    """Make every write beyond `max_bytes` of a file fail. Python ignores SIGXFSZ."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
