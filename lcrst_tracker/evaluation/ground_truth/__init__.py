"""Ground-truth files: their formats, and their alignment with the frames of a recording."""
