"""Images, depth images, their encodings, and camera geometry."""
