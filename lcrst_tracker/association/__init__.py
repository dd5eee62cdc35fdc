"""Assignment of boxes to targets: between targets, and between targets and detections."""
