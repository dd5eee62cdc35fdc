"""Range, 3D position and velocity of tracked targets, and the tracking priors that follow."""
