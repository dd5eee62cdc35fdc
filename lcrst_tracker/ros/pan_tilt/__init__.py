"""The example controller for a pan-tilt head."""
