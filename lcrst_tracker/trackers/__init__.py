"""Single-target trackers, their settings, and the components that they share."""
