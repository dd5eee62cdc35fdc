"""Patch extraction, and the feature vectors and feature maps that are computed from patches."""
