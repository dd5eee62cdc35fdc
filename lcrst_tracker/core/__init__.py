"""Types that all other packages share. No module here imports NumPy."""
