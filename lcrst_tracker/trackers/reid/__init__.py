"""The long-term tracker, overruled by a detector and re-identification when it tracks a person."""
