"""Third-party trackers behind the `Tracker` interface, for comparison."""
