"""Videos, image directories and bags: reading them, running a pipeline on them, writing results."""
